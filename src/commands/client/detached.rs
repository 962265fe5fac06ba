//! `sql --detach`, `follow`, `fetch` and `cancel`.

use std::{io::Write, time::Duration};

use anyhow::{Result, bail};
use gleaner_protocol::{
    Progress, QueryId,
    transport::{self, Error, Link, QueryRecord, QueryState, Reply, Request},
};

use super::results::{Results, interruptible};
use crate::{
    args::ResultArgs,
    client::{ask, connect, events},
    home::Home,
    process::Interrupted,
    progress::ProgressView,
};

/// A mistake that shows this soon is told now, rather than found in the morning.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(super) async fn begin(statements: Vec<String>, budget: Option<f64>) -> Result<()> {
    let link = connect(&Home::find()?).await?;
    let Reply::Accepted(id) = link.ask(&Request::Detach { statements, budget }).await? else {
        return Err(Error::unexpected().into());
    };
    let early = tokio::time::timeout(FIRST_LOOK, watch(&link, id, drop)).await;
    link.close().await;
    if let Ok(Ok(record)) = early {
        check(&record)?;
    }
    Ok(writeln!(std::io::stdout(), "{id}")?)
}

pub(super) async fn follow(id: QueryId) -> Result<()> {
    let (link, record) = wait(id).await?;
    link.close().await;
    check(&record)?;
    eprintln!("query {id} is done");
    Ok(())
}

pub(super) async fn fetch(id: QueryId, args: ResultArgs) -> Result<()> {
    let mut results = Results::open(args)?;
    let (link, record) = wait(id).await?;
    let fetching = async {
        check(&record)?;
        // The coordinator says why a query has no result.
        for statement in 0..record.statements_done.max(1) {
            results.write(events(&link, &Request::Kept(id, statement))).await?;
        }
        Ok(())
    };
    let ended = fetching.await;
    link.close().await;
    results.end(ended)
}

pub(super) async fn cancel(id: QueryId) -> Result<()> {
    let Reply::Ended(record) = ask(Request::Cancel(id)).await? else { return Err(Error::unexpected().into()) };
    match record.state {
        QueryState::Cancelled => eprintln!("query {id} is cancelled"),
        QueryState::Running => bail!("the coordinator is stopping; cancel query {id} when it is back"),
        state => bail!("query {id} has already ended: its state is {}", state.name()),
    }
    Ok(())
}

fn check(record: &QueryRecord) -> Result<()> {
    let why = record.why.as_ref().map_or(String::new(), |why| format!(": {why}"));
    match record.state {
        QueryState::Running | QueryState::Done => Ok(()),
        QueryState::Failed => bail!("query {} failed{why}", record.id),
        QueryState::Cancelled => bail!("query {} was cancelled{why}", record.id),
    }
}

/// Until the query has ended, through any restarts of the coordinator.
async fn wait(id: QueryId) -> Result<(Link, QueryRecord)> {
    let home = Home::find()?;
    let (mut link, mut view) = (Ok(connect(&home).await?), ProgressView::default());
    let waiting = async {
        loop {
            let watched = async {
                let link = link?;
                let record = watch(&link, id, |progress| view.show(progress)).await?;
                anyhow::Ok((link, record))
            };
            match watched.await {
                Ok((link, record)) if record.state != QueryState::Running => return Ok((link, record)),
                Err(error) if !error.downcast_ref().is_some_and(Error::is_passing) => return Err(error),
                _ => view.show(Progress { waiting: Some("waiting for the coordinator".into()), ..Progress::default() }),
            }
            tokio::time::sleep(RETRY_AFTER).await;
            link = connect(&home).await;
        }
    };
    match interruptible(waiting).await {
        Err(error) if error.is::<Interrupted>() => Err(error.context(format!("query {id} goes on"))),
        ended => ended,
    }
}

async fn watch(link: &Link, id: QueryId, mut show: impl FnMut(Progress)) -> transport::Result<QueryRecord> {
    let (_, mut receiver) = link.request(&Request::Follow(id)).await?;
    loop {
        match receiver.reply().await? {
            Reply::Progress(progress) => show(progress),
            Reply::Ended(record) => return Ok(record),
            _ => return Err(Error::unexpected()),
        }
    }
}
