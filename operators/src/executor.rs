//! Obeys a coordinator: queues attempts, runs a fixed number at once, and reports on them.

use std::{
    collections::{HashMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use futures::{FutureExt, Stream, StreamExt};
use gleaner_protocol::{AttemptId, Exchange, Failure, FromAgent, HEARTBEAT, QueryId, StageId, ToAgent, UnitSpec};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::{AbortHandle, JoinSet},
    time::{MissedTickBehavior, interval},
};
use tracing::Instrument;

use crate::{PreparedStage, Worker, classify, function::Calls, run_unit};

type Prepared = Result<Arc<PreparedStage>, Failure>;

pub struct Executor {
    worker: Arc<Worker>,
    exchange: Arc<dyn Exchange>,
    compute: Handle,
    threads: Arc<Semaphore>,
    stages: HashMap<StageId, (QueryId, Prepared)>,
    queue: VecDeque<(AttemptId, StageId, UnitSpec)>,
    running: HashMap<AttemptId, (StageId, AbortHandle, Calls)>,
    tasks: JoinSet<()>,
    /// As the coordinator last heard of them.
    gpu_faults: Vec<String>,
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.worker.exports.end_all();
        self.running.clear();
        self.worker.functions.release();
    }
}

impl Executor {
    /// Units run on `compute`, so that a busy machine still answers on the caller's runtime.
    pub fn new(worker: Arc<Worker>, exchange: Arc<dyn Exchange>, compute: Handle, threads: usize) -> Self {
        Self {
            gpu_faults: worker.gpus.faults(),
            worker,
            exchange,
            compute,
            threads: Arc::new(Semaphore::new(threads)),
            stages: HashMap::new(),
            queue: VecDeque::new(),
            running: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }

    /// Runs until the orders end. Dropping the future cancels every attempt.
    pub async fn obey(mut self, orders: impl Stream<Item = ToAgent>) {
        let mut orders = std::pin::pin!(orders);
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // Orders come first, so that an agent that wakes from a freeze starts nothing stale.
            tokio::select! {
                biased;
                order = orders.next() => match order {
                    Some(order) => self.handle(order),
                    None => return,
                },
                Some(_) = self.tasks.join_next() => self.tidy(),
                Ok(thread) = self.threads.clone().acquire_owned(), if !self.queue.is_empty() => self.start(thread),
                _ = heartbeat.tick(), if !self.tasks.is_empty() => self.exchange.tell(FromAgent::Heartbeat),
            }
        }
    }

    fn tidy(&mut self) {
        self.running.retain(|_, (_, task, _)| !task.is_finished());
        let faults = self.worker.gpus.faults();
        if faults != self.gpu_faults {
            self.gpu_faults = faults;
            self.exchange.tell(FromAgent::Notes(self.worker.gpus.notes()));
        }
    }

    fn handle(&mut self, order: ToAgent) {
        match order {
            ToAgent::Stage(spec) => {
                let (id, query) = (spec.id, spec.query);
                let prepared = PreparedStage::shipped(spec).map(Arc::new).map_err(|error| classify(&error));
                self.stages.insert(id, (query, prepared));
            }
            ToAgent::Run { attempt, stage, unit } => self.queue.push_back((attempt, stage, unit)),
            ToAgent::Ask { id, export, question } => {
                let (answer, exchange) = (self.worker.exports.clone().answer(export, question), self.exchange.clone());
                let tell = async move {
                    exchange.tell(FromAgent::Answer(id, answer.await.map_err(|error| classify(&error).to_string())));
                };
                self.tasks.spawn_on(tell, &self.compute);
            }
            ToAgent::Cancel(cancelled) => self.cancel(|attempt, _| attempt == cancelled),
            ToAgent::Forget(over) => {
                self.cancel(|_, stage| stage == over);
                // Freeing large hash tables takes long enough to delay heartbeats.
                let prepared = self.stages.remove(&over);
                self.tasks.spawn_on(async move { drop(prepared) }, &self.compute);
            }
        }
    }

    fn cancel(&mut self, doomed: impl Fn(AttemptId, StageId) -> bool) {
        self.queue.retain(|&(attempt, stage, _)| !doomed(attempt, stage));
        for (_, (_, task, _)) in self.running.extract_if(|&attempt, (stage, ..)| doomed(attempt, *stage)) {
            task.abort();
        }
        // An agent that was taken for frozen shows in this way that it is back.
        self.exchange.tell(FromAgent::Heartbeat);
    }

    fn start(&mut self, thread: OwnedSemaphorePermit) {
        let Some((attempt, stage, unit)) = self.queue.pop_front() else { return };
        let Some((query, prepared)) = self.stages.get(&stage).cloned() else { return };
        let (worker, exchange) = (self.worker.clone(), self.exchange.clone());
        let span = tracing::info_span!("unit", %query, %stage, unit = %unit.unit, %attempt);
        exchange.tell(FromAgent::Started(attempt));
        let task = async move {
            let work = async {
                let prepared = prepared?;
                let mut upload = exchange.upload(attempt).await?;
                let usage = run_unit(&worker, &prepared, &unit, exchange.clone(), upload.as_mut()).await;
                drop(thread);
                let usage = Calls::report(usage.map_err(|error| classify(&error)), prepared.slices(&unit))?;
                tracing::debug!(?usage, "finished");
                upload.finish(usage).await
            };
            let panicked = |_| Err(Failure::Query("an internal error stopped a unit; the agent's log has it".into()));
            if let Err(failure) = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked) {
                tracing::info!(%failure, "failed");
                exchange.tell(FromAgent::Failed(attempt, failure));
            }
        };
        let calls = Calls::new(&self.worker.functions, self.exchange.clone());
        let task = self.tasks.spawn_on(calls.allow(task.instrument(span)), &self.compute);
        self.running.insert(attempt, (stage, task, calls));
    }
}
