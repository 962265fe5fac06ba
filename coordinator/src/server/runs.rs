//! A query's life beyond the engine: its entry in the history, and being stopped or started again.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::BoxStream};
use gleaner_protocol::{
    ClientId, QueryEvent, QueryId,
    transport::{QueryState, Role},
};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Asker, Engine, batches::Asked, kept::Kept, members::Member};
use crate::store::{self, Job, Peer};

pub(super) struct Runs {
    pub(super) engine: Arc<Engine>,
    pub(super) kept: Kept,
    pub(super) totals: Mutex<Totals>,
    live: Mutex<HashMap<QueryId, Handle>>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

/// Others' hold on a query that is running.
#[derive(Clone)]
pub(super) struct Handle {
    pub(super) cancel: CancellationToken,
    pub(super) ended: CancellationToken,
}

/// Why a query did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Failed(String),
    #[error("the query was cancelled")]
    Cancelled,
    #[error("its client was revoked")]
    Revoked,
    #[error("the coordinator stopped")]
    Shutdown,
}

/// For each way to end, how many queries have since the coordinator started, and the time that they took.
pub type Totals = HashMap<QueryState, (u64, Duration)>;

/// A query that is running. Shutdown waits until it is dropped.
pub(super) struct Run {
    pub(super) id: QueryId,
    runs: Arc<Runs>,
    asker: Asker,
    member: Arc<Member>,
    handle: Handle,
    began: Instant,
    _place: Option<OwnedSemaphorePermit>,
    hold: TaskTrackerToken,
}

impl Runs {
    pub(super) fn new(engine: Arc<Engine>, kept: Kept) -> Arc<Self> {
        Arc::new(Self {
            engine,
            kept,
            totals: Mutex::default(),
            live: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub(super) fn start(
        self: &Arc<Self>,
        id: QueryId,
        (peer, member): (&Peer, Arc<Member>),
        budget: Option<f64>,
        place: Option<OwnedSemaphorePermit>,
    ) -> Run {
        let (client, name, is_admin) = (ClientId(peer.id as u64), peer.name.clone(), peer.role == Role::Admin);
        let handle = Handle { cancel: member.revoked.child_token(), ended: CancellationToken::new() };
        self.live.lock().insert(id, handle.clone());
        let asker = Asker { client, name, is_admin, budget };
        Run {
            id,
            runs: self.clone(),
            asker,
            member,
            handle,
            began: Instant::now(),
            _place: place,
            hold: self.tasks.token(),
        }
    }

    pub(super) fn handle(&self, id: QueryId) -> Option<Handle> {
        self.live.lock().get(&id).cloned()
    }

    /// Runs the statements from `first` on, after `delay`, whoever stays or leaves.
    pub(super) fn detach(&self, run: Run, job: Job, first: u32, delay: Duration) {
        self.tasks.spawn(async move {
            _ = tokio::time::timeout(delay, run.stopped()).await;
            let ended = run.script(&job, first).await;
            run.record(ended.as_ref().err(), true).await;
            if ended.is_err() {
                _ = run.runs.tidy().await;
            }
        });
    }

    pub(super) async fn tidy(self: &Arc<Self>) -> Result<(), store::Error> {
        let runs = self.clone();
        self.engine.store.call(move |store| runs.kept.tidy(store)).await
    }

    /// Stops every query, and waits for those that are putting a write or a result in place.
    pub(super) async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Run {
    pub(super) fn cancel(&self) {
        self.handle.cancel.cancel();
    }

    /// Ends the run, but keeps a shutdown waiting.
    pub(super) fn into_hold(self) -> TaskTrackerToken {
        self.hold.clone()
    }

    async fn stopped(&self) -> Stop {
        tokio::select! {
            biased;
            () = self.handle.cancel.cancelled() => if self.member.revoked.is_cancelled() { Stop::Revoked } else { Stop::Cancelled },
            () = self.runs.stopping.cancelled() => Stop::Shutdown,
        }
    }

    /// Has `take` see a statement's events to their end, unless the query is stopped first. A write
    /// that has begun to take effect is not stopped, so its history is true.
    pub(super) async fn statement<T, F: Future<Output = Result<T, Stop>>>(
        &self,
        asked: Asked,
        take: impl FnOnce(BoxStream<'static, QueryEvent>) -> F,
    ) -> Result<T, Stop> {
        if self.handle.cancel.is_cancelled() || self.runs.stopping.is_cancelled() {
            return Err(self.stopped().await);
        }
        let engine = &self.runs.engine;
        let mut taking = std::pin::pin!(take(engine.query_as(self.id, asked, self.asker.clone())));
        tokio::select! {
            biased;
            taken = &mut taking => taken,
            stop = self.stopped() => if engine.withdraw(self.id) { Err(stop) } else { taking.await },
        }
    }

    async fn script(&self, job: &Job, first: u32) -> Result<(), Stop> {
        for (index, sql) in (0..).zip(&job.statements).skip(first as usize) {
            match self.keep(index, Asked::Sql(sql.clone(), job.parameters.clone())).await {
                Err(Stop::Failed(why)) if job.statements.len() > 1 => {
                    return Err(Stop::Failed(format!("statement {}: {why}", index + 1)));
                }
                kept => kept?,
            }
        }
        Ok(())
    }

    async fn keep(&self, index: u32, asked: Asked) -> Result<(), Stop> {
        let id = self.id;
        let mut file = self.runs.kept.create(id, index).await.map_err(unkept)?;
        let save = |mut events: BoxStream<'static, QueryEvent>| async move {
            loop {
                match events.next().await.ok_or(Stop::Cancelled)? {
                    QueryEvent::Rows(piece) => file.put(&piece).await.map_err(unkept)?,
                    QueryEvent::Done(report) => return Ok((file, report)),
                    QueryEvent::Failed(why) => return Err(Stop::Failed(why)),
                    QueryEvent::Accepted(_) | QueryEvent::Progress(_) => {}
                }
            }
        };
        let (file, report) = self.statement(asked, save).await?;
        let size = file.finish(&report).await.map_err(unkept)?;
        self.runs.engine.store.call(move |store| store.end_statement(id, size)).await.map_err(unkept)
    }

    pub(super) async fn record(&self, stop: Option<&Stop>, detached: bool) {
        let end = match stop {
            None => Some((QueryState::Done, None)),
            Some(Stop::Cancelled) => Some((QueryState::Cancelled, None)),
            Some(stop @ Stop::Revoked) => Some((QueryState::Cancelled, Some(stop.to_string()))),
            Some(Stop::Shutdown) if detached => None,
            Some(stop) => Some((QueryState::Failed, Some(stop.to_string()))),
        };
        if let Some((state, _)) = end {
            let mut totals = self.runs.totals.lock();
            let (count, time) = totals.entry(state).or_default();
            (*count, *time) = (*count + 1, *time + self.began.elapsed());
        }
        let id = self.id;
        let recorded = self.runs.engine.store.call(move |store| match end {
            Some((state, why)) => store.end_query(id, state, why.as_deref(), detached),
            None => store.suspend_query(id),
        });
        if let Err(cause) = recorded.await {
            tracing::error!(%id, %cause, "cannot record the end of a query");
        }
        self.handle.ended.cancel();
    }
}

fn unkept(cause: impl std::error::Error) -> Stop {
    Stop::Failed(format!("its result cannot be kept: {cause}"))
}

impl Drop for Run {
    fn drop(&mut self) {
        self.runs.live.lock().remove(&self.id);
        self.handle.ended.cancel();
    }
}
