//! What a client asks about queries: to run, detach, follow, fetch or cancel one.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use gleaner_protocol::{
    ByteCount, QueryEvent, QueryId, QueryReport,
    transport::{self, BatchUse, MOST_SQL_BYTES, QueryRecord, QueryState, Reply, Sender},
};

use super::{Error, Known, Result, Session, refuse};
use crate::{
    server::{
        batches::Asked,
        engine::PROGRESS_EVERY,
        members::MOST_QUERIES,
        runs::{Run, Stop},
    },
    store::Job,
};

const MOST_STATEMENTS: usize = 1000;

impl Session {
    async fn begin(&self, known: &Known, job: &Job, detached: bool) -> Result<Run> {
        if job.statements.iter().map(String::len).sum::<usize>() > MOST_SQL_BYTES {
            return refuse(format!("a query may have at most {} of SQL", ByteCount::from(MOST_SQL_BYTES)));
        }
        if job.statements.is_empty() && !detached {
            return refuse("a batch has at least one statement");
        }
        if detached && !(1..=MOST_STATEMENTS).contains(&job.statements.len()) {
            return refuse(format!("a detached query has 1 to {MOST_STATEMENTS} statements"));
        }
        if job.budget.is_some_and(|budget| !(0.0..f64::INFINITY).contains(&budget)) {
            return refuse("a budget is a number, and not below zero");
        }
        let Ok(place) = known.member.queries.clone().try_acquire_owned() else {
            return Err(Error::Busy(format!("this client is already running {MOST_QUERIES} queries")));
        };
        let (peer, sql, kept) = (known.peer.id, job.statements.join(";\n"), detached.then(|| job.clone()));
        let id = self.shared.store.call(move |store| store.begin_query(peer, &sql, kept.as_ref())).await?;
        Ok(self.shared.runs.start(id, (&known.peer, known.member.clone()), job.budget, Some(place)))
    }

    /// With `batch`, the statements are one. Each answer but the last is followed by its own `Done`.
    pub(super) async fn query(&self, known: &Known, job: Job, batch: Option<BatchUse>, sender: &mut Sender) -> Result {
        let run = self.begin(known, &job, false).await?;
        let asked = match batch {
            Some(wanted) => Asked::batch(job.statements, wanted),
            None => job.statements.into_iter().map(Asked::Sql).collect(),
        };
        let (left, mut done) = (sender.abandoned(), None);
        let leaving = async {
            left.await;
            run.cancel();
            std::future::pending().await
        };
        let answering = async {
            for asked in asked {
                if let Some(report) = done.take() {
                    _ = sender.send(&Reply::Done(report)).await;
                }
                done = Some(run.statement(asked, |events| tell(events, sender)).await?);
            }
            Ok(())
        };
        let ended = tokio::select! { ended = answering => ended, never = leaving => never };
        run.record(&ended, false).await;
        match ended {
            Ok(()) => sender.send(&Reply::Done(done.unwrap_or_default())).await?,
            Err(Stop::Failed(why)) => sender.send(&Reply::Failed(why)).await?,
            Err(Stop::Cancelled) => sender.cancel(),
            // The connection is about to close, which says why.
            Err(Stop::Revoked | Stop::Shutdown) => {
                drop(run);
                sender.abandoned().await;
                return Ok(());
            }
        }
        sender.finish().await;
        Ok(())
    }

    pub(super) async fn detach(&self, known: &Known, job: Job) -> Result<Reply> {
        let run = self.begin(known, &job, true).await?;
        let id = run.id;
        self.shared.runs.detach(run, job, 0, Duration::ZERO);
        Ok(Reply::Accepted(id))
    }

    pub(super) async fn history(&self, known: &Known, last: QueryId, count: u32) -> Result<Vec<QueryRecord>> {
        let viewer = known.peer.clone();
        Ok(self.shared.store.call(move |store| store.queries(&viewer, last, count)).await?)
    }

    /// Another's query is refused in the same words as one that never was.
    async fn find(&self, known: &Known, id: QueryId) -> Result<QueryRecord> {
        let found = self.history(known, id, 1).await?.pop().filter(|record| record.id == id);
        found.map_or_else(|| refuse(format!("this client has no query {id}")), Ok)
    }

    pub(super) async fn follow(&self, known: &Known, id: QueryId, sender: &mut Sender) -> Result<Reply> {
        self.find(known, id).await?;
        if let Some(handle) = self.shared.runs.handle(id) {
            while tokio::time::timeout(PROGRESS_EVERY, handle.ended.cancelled()).await.is_err() {
                sender.send(&Reply::Progress(self.shared.engine.progress(id).unwrap_or_default())).await?;
            }
        }
        self.find(known, id).await.map(Reply::Ended)
    }

    pub(super) async fn cancel(&self, known: &Known, id: QueryId) -> Result<Reply> {
        self.find(known, id).await?;
        if let Some(handle) = self.shared.runs.handle(id) {
            tracing::info!(%id, by = known.peer.name, "cancelling a query");
            handle.cancel.cancel();
            handle.ended.cancelled().await;
        }
        self.find(known, id).await.map(Reply::Ended)
    }

    async fn check_kept(&self, known: &Known, id: QueryId) -> Result {
        match self.find(known, id).await? {
            QueryRecord { kept: Some(_), .. } => Ok(()),
            QueryRecord { detached: false, .. } => {
                refuse(format!("query {id} was not detached, so it has no kept result"))
            }
            QueryRecord { state: QueryState::Done, .. } => {
                refuse(format!("the result of query {id} is no longer kept"))
            }
            QueryRecord { state, .. } => refuse(format!("query {id} has no result: its state is {}", state.name())),
        }
    }

    pub(super) async fn kept(&self, known: &Known, id: QueryId, statement: u32, sender: &mut Sender) -> Result<Reply> {
        self.check_kept(known, id).await?;
        let unread = |cause| Error::Refused(format!("cannot read the result of query {id}: {cause}"));
        let mut result = self.shared.runs.kept.open(id, statement).await.map_err(unread)?;
        while let Some(rows) = result.next().await.map_err(unread)? {
            send_rows(sender, rows).await?;
        }
        result.report().await.map(Reply::Done).map_err(unread)
    }

    pub(super) async fn discard(&self, known: &Known, id: QueryId) -> Result<Reply> {
        self.check_kept(known, id).await?;
        self.shared.store.call(move |store| store.discard_result(id)).await?;
        self.shared.runs.tidy().await?;
        Ok(Reply::Ready)
    }
}

/// A client that can no longer be told has left, which stops the query if it can be stopped.
async fn tell(
    mut events: BoxStream<'static, QueryEvent>,
    sender: &mut Sender,
) -> std::result::Result<QueryReport, Stop> {
    loop {
        match events.next().await.ok_or(Stop::Cancelled)? {
            QueryEvent::Accepted(id) => _ = sender.send(&Reply::Accepted(id)).await,
            QueryEvent::Progress(progress) => _ = sender.send(&Reply::Progress(progress)).await,
            QueryEvent::Rows(rows) => {
                Sender::check_size(&rows).map_err(|oversized| Stop::Failed(oversized.to_string()))?;
                _ = send_rows(sender, rows).await;
            }
            QueryEvent::Failed(why) => return Err(Stop::Failed(why)),
            QueryEvent::Done(report) => return Ok(report),
        }
    }
}

async fn send_rows(sender: &mut Sender, rows: bytes::Bytes) -> transport::Result<()> {
    sender.send(&Reply::Rows).await?;
    sender.send_bytes(rows).await
}
