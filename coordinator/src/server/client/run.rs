//! Starts a client's query, to be listened to or left.

use std::time::Duration;

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{
    ByteCount, Progress, QueryEvent, QueryId, QueryReport,
    transport::{BatchUse, MOST_SQL_BYTES, Sender},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{Client, Refusal, Result};
use crate::{
    server::{
        batches::Asked,
        runs::{Run, Stop},
    },
    store::Job,
};

const MOST_STATEMENTS: usize = 1000;
/// How long a shutdown leaves a client to hear how its query ended.
const LAST_WORD: Duration = Duration::from_secs(1);

pub enum Told {
    Accepted,
    Progress(Progress),
    /// A piece, which `spool::decode` reads. A result has at least one, and `DROP` and its like have none.
    Rows(Bytes),
    /// Of one statement. After the last, the history has the query as done.
    Done(QueryReport),
}

/// What a query tells its client, no faster than it is taken. Dropping `events` cancels the query.
pub struct Answering {
    pub id: QueryId,
    /// Ends only after its last `Done`, or an error.
    pub events: BoxStream<'static, std::result::Result<Told, Stop>>,
}

impl Client {
    /// With `batch`, the statements share what work they can.
    pub async fn run(&self, job: Job, batch: Option<BatchUse>) -> Result<Answering> {
        if job.statements.is_empty() {
            return Err(Refusal::Invalid("a batch has at least one statement".into()));
        }
        self.begin(job, false, move |run, job| {
            let asked = match batch {
                Some(wanted) => Asked::batch(job.statements, wanted),
                None => job.statements.into_iter().map(|sql| Asked::Sql(sql, job.parameters.clone())).collect(),
            };
            answer(run, asked)
        })
        .await
    }

    pub async fn detach(&self, job: Job) -> Result<QueryId> {
        if !(1..=MOST_STATEMENTS).contains(&job.statements.len()) {
            return Err(Refusal::Invalid(format!("a detached query has 1 to {MOST_STATEMENTS} statements")));
        }
        let runs = self.shared.runs.clone();
        self.begin(job, true, move |run, job| {
            let id = run.id;
            runs.detach(run, job, 0, Duration::ZERO);
            id
        })
        .await
    }

    async fn begin<T: Send + 'static>(
        &self,
        job: Job,
        detached: bool,
        go_on: impl FnOnce(Run, Job) -> T + Send + 'static,
    ) -> Result<T> {
        check_size(job.statements.iter().map(String::len).sum())?;
        if job.budget.is_some_and(|budget| !(0.0..f64::INFINITY).contains(&budget)) {
            return Err(Refusal::Invalid("a budget is a number, and not below zero".into()));
        }
        let (place, Self { shared, peer, member }) = (self.place()?, self.clone());
        // In a task, so that a caller who leaves meanwhile leaves no entry in the history without its run.
        let begun = tokio::spawn(async move {
            let (by, sql, kept) = (peer.id, job.statements.join(";\n"), detached.then(|| job.clone()));
            let id = shared.store.call(move |store| store.begin_query(by, &sql, kept.as_ref())).await?;
            Ok(go_on(shared.runs.start(id, (&peer, member), job.budget, Some(place)), job))
        });
        begun.await.map_err(Refusal::broken)?
    }
}

pub(super) fn check_size(sql_bytes: usize) -> Result<()> {
    if sql_bytes > MOST_SQL_BYTES {
        return Err(Refusal::Invalid(format!("a query may have at most {} of SQL", ByteCount::from(MOST_SQL_BYTES))));
    }
    Ok(())
}

/// The query has a task of its own, so that it can be stopped while its client is not listening.
fn answer(run: Run, asked: Vec<Asked>) -> Answering {
    let ((teller, mut told), (ender, end)) = (mpsc::channel(1), oneshot::channel());
    let (id, left) = (run.id, CancellationToken::new());
    let listening = left.clone().drop_guard();
    tokio::spawn(async move {
        let leaving = async {
            left.cancelled().await;
            run.cancel();
            std::future::pending().await
        };
        let ended = tokio::select! { ended = statements(&run, asked, teller) => ended, never = leaving => never };
        run.record(ended.as_ref().err(), false).await;
        let _awaited = run.into_hold();
        _ = ender.send(ended);
        _ = timeout(LAST_WORD, left.cancelled()).await;
    });
    let last = async { end.await.unwrap_or(Err(Stop::Shutdown)).map(Told::Done) };
    let events = stream::poll_fn(move |context| told.poll_recv(context)).map(Ok).chain(stream::once(last));
    Answering { id, events: events.inspect(move |_| _ = &listening).boxed() }
}

async fn statements(
    run: &Run,
    asked: Vec<Asked>,
    teller: mpsc::Sender<Told>,
) -> std::result::Result<QueryReport, Stop> {
    let mut done = None;
    for asked in asked {
        done = Some(run.statement(asked, |events| tell(done, events, &teller)).await?);
    }
    Ok(done.unwrap_or_default())
}

async fn tell(
    before: Option<QueryReport>,
    mut events: BoxStream<'static, QueryEvent>,
    teller: &mpsc::Sender<Told>,
) -> std::result::Result<QueryReport, Stop> {
    if let Some(report) = before {
        _ = teller.send(Told::Done(report)).await;
    }
    loop {
        let told = match events.next().await.ok_or(Stop::Cancelled)? {
            QueryEvent::Accepted(_) => Told::Accepted,
            QueryEvent::Progress(progress) => Told::Progress(progress),
            QueryEvent::Rows(rows) => {
                Sender::check_size(&rows).map_err(|oversized| Stop::Failed(oversized.to_string()))?;
                Told::Rows(rows)
            }
            QueryEvent::Failed(why) => return Err(Stop::Failed(why)),
            QueryEvent::Done(report) => return Ok(report),
        };
        if teller.send(told).await.is_err() {
            // The client has left, which stops the query if it can be stopped.
            tokio::task::yield_now().await;
        }
    }
}
