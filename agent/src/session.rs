//! Works for a coordinator.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use gleaner_operators::{Executor, Worker};
use gleaner_protocol::{
    AgentProfile, ByteCount, ToAgent,
    transport::{Error, Link, Request, Result},
};
use tokio::{runtime::Handle, sync::mpsc, time::timeout};

use crate::{Board, Enrolment, calibrate, connection::keep_connected, exchange::Remote, system::logind};

/// Longer than the gaps between the stages of a query, and between the statements of a script.
const LULL: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    pub enrolment: &'a Enrolment,
    pub board: &'a Board,
    pub worker: Arc<Worker>,
    pub threads: usize,
    pub memory: ByteCount,
    /// Runs the units, with `threads` threads.
    pub compute: Handle,
    /// Gives free memory back to the system.
    pub tidy: &'a dyn Fn(),
}

impl Session<'_> {
    /// Works until `end` or until the coordinator turns it away.
    pub async fn run(&self, end: impl Future<Output = ()>) -> Result<()> {
        let work = async |link: &Link| {
            let broke = self.work(link).await;
            self.board.update(|condition| condition.busy = false);
            broke
        };
        tokio::select! {
            ended = keep_connected(self.enrolment, self.board, end, work) => ended,
            never = self.stay_awake_while_busy() => never,
        }
    }

    async fn stay_awake_while_busy(&self) -> Result<()> {
        loop {
            self.board.until_busy(true).await;
            let (locks, refusal) = logind::keep_awake().await;
            self.board.update(|condition| condition.may_suspend = refusal);
            loop {
                self.board.until_busy(false).await;
                if timeout(LULL, self.board.until_busy(true)).await.is_err() {
                    break;
                }
            }
            drop(locks);
            (self.tidy)();
        }
    }

    /// Obeys the coordinator until the connection breaks.
    async fn work(&self, link: &Link) -> Error {
        let (name, threads) = (self.enrolment.name.clone(), self.threads);
        let rate = calibrate(threads);
        let joined = async {
            let profile =
                AgentProfile { name, threads: threads as u32, memory: self.memory, rate, offer: self.worker.offer() };
            let (sender, mut receiver) = link.request(&Request::Work(profile)).await?;
            receiver.reply().await?;
            Ok((sender, receiver))
        };
        let (mut sender, receiver) = match joined.await {
            Ok(streams) => streams,
            Err(error) => return error,
        };
        tracing::info!(threads, rate = format_args!("{:.2}", rate.0), "joined the pool");
        self.board.connected();
        sender.prioritise();

        let (news, mut untold) = mpsc::unbounded_channel();
        let exchange = Arc::new(Remote { link: link.clone(), news });
        let executor = Executor::new(self.worker.clone(), exchange, self.compute.clone(), threads);
        let mut broke = Error::Lost("the coordinator stopped giving orders".into());
        let orders =
            stream::unfold(receiver, async |mut receiver| Some((receiver.receive::<ToAgent>().await, receiver)));
        let orders =
            orders.scan(&mut broke, |broke, order| std::future::ready(order.map_err(|error| **broke = error).ok()));
        let mut stages = HashSet::new();
        let orders = orders.inspect(|order| {
            match order {
                ToAgent::Stage(spec) => stages.insert(spec.id),
                ToAgent::Forget(stage) => stages.remove(stage),
                _ => return,
            };
            self.board.update(|condition| condition.busy = !stages.is_empty());
        });
        let telling = async {
            while let Some(news) = untold.recv().await {
                // A broken connection also ends the orders, which tells why.
                _ = sender.send(&news).await;
            }
        };
        tokio::select! {
            () = executor.obey(orders) => {}
            () = telling => {}
        }
        broke
    }
}
