//! Keeps an agent connected.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use gleaner_operators::{Executor, Worker};
use gleaner_protocol::{
    AgentProfile, ByteCount, ToAgent,
    transport::{Error, Link, Request, Result},
};
use tokio::{runtime::Handle, sync::mpsc};

use crate::{Enrolment, calibrate, exchange::Remote};

const RETRY_AFTER: Duration = Duration::from_millis(500);

pub struct Agent {
    pub enrolment: Enrolment,
    pub worker: Arc<Worker>,
    pub threads: usize,
    pub memory: ByteCount,
    /// Runs the units, with `threads` threads.
    pub compute: Handle,
}

impl Agent {
    /// Works until `stop` ends or the coordinator turns it away. A machine that has never been
    /// enrolled gives up if no coordinator answers; one that has keeps trying.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let mut connected = None;
        let ended = tokio::select! {
            refusal = self.stay_connected(&mut connected) => refusal,
            () = stop => Ok(()),
        };
        if let Some(link) = connected {
            link.close().await;
        }
        ended
    }

    async fn stay_connected(&self, connected: &mut Option<Link>) -> Result<()> {
        let mut identity = self.enrolment.identity().await?;
        let mut renewed = false;
        let mut last_told = String::new();
        loop {
            let broke = match Link::open(&identity).await {
                Ok(link) => {
                    last_told.clear();
                    self.work(connected.insert(link)).await
                }
                Err(error) => error,
            };
            match broke {
                // A machine that was revoked may have been given a new token since.
                Error::Refused(_) if !std::mem::replace(&mut renewed, true) => {
                    identity = self.enrolment.renew().await?
                }
                _ if broke.is_passing() => {}
                _ => return Err(broke),
            }
            if let Some(link) = connected.take() {
                link.close().await;
            }
            if std::mem::replace(&mut last_told, broke.to_string()) != last_told {
                tracing::warn!("{broke}; trying again");
            }
            tokio::time::sleep(RETRY_AFTER).await;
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
        sender.prioritise();

        let (news, mut untold) = mpsc::unbounded_channel();
        let exchange = Arc::new(Remote { link: link.clone(), news });
        let executor = Executor::new(self.worker.clone(), exchange, self.compute.clone(), threads);
        let mut broke = Error::Lost("the coordinator stopped giving orders".into());
        let orders =
            stream::unfold(receiver, async |mut receiver| Some((receiver.receive::<ToAgent>().await, receiver)));
        let orders =
            orders.scan(&mut broke, |broke, order| std::future::ready(order.map_err(|error| **broke = error).ok()));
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
