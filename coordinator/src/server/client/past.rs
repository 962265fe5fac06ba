//! A client's queries that have begun: to list, follow, cancel or fetch them.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use gleaner_protocol::{
    Progress, QueryId,
    transport::{QueryRecord, QueryState},
};
use tokio::time::timeout;

use super::{Answering, Client, Refusal, Result, Told};
use crate::server::{Stop, engine::PROGRESS_EVERY};

impl Client {
    /// The latest up to `last`, newest first: its own, or everyone's to an admin.
    pub async fn history(&self, last: QueryId, count: u32) -> Result<Vec<QueryRecord>> {
        let viewer = self.peer.clone();
        Ok(self.shared.store.call(move |store| store.queries(&viewer, last, count)).await?)
    }

    /// Another's query is refused in the same words as one that never was.
    pub async fn find(&self, id: QueryId) -> Result<QueryRecord> {
        let found = self.history(id, 1).await?.pop().filter(|record| record.id == id);
        found.ok_or_else(|| Refusal::Missing(format!("this client has no query {id}")))
    }

    /// How far the query has got, at once and then now and again, until it ends.
    pub async fn follow(&self, id: QueryId) -> Result<impl Stream<Item = Progress> + Send + Unpin + use<>> {
        self.find(id).await?;
        let (engine, ended) = (self.shared.engine.clone(), self.shared.runs.handle(id).map(|handle| handle.ended));
        let moments = stream::unfold((ended, Default::default()), async |(ended, pause)| {
            timeout(pause, ended.as_ref()?.cancelled()).await.is_err().then_some(((), (ended, PROGRESS_EVERY)))
        });
        Ok(moments.map(move |()| engine.progress(id).unwrap_or_default()).boxed())
    }

    /// Gives the query as it ended, which may have been before.
    pub async fn cancel(&self, id: QueryId) -> Result<QueryRecord> {
        self.find(id).await?;
        if let Some(handle) = self.shared.runs.handle(id) {
            tracing::info!(%id, by = self.name(), "cancelling a query");
            handle.cancel.cancel();
            handle.ended.cancelled().await;
        }
        self.find(id).await
    }

    /// What one statement of a detached query gave.
    pub async fn fetch(&self, id: QueryId, statement: u32) -> Result<Answering> {
        if statement >= self.with_result(id).await?.statements_done {
            return Err(Refusal::Missing(format!("query {id} has no statement {}", u64::from(statement) + 1)));
        }
        let unread = move |cause| format!("cannot read the result of query {id}: {cause}");
        let result = self.shared.runs.kept.open(id, statement).await.map_err(unread).map_err(Refusal::Broken)?;
        let events = stream::try_unfold(Some(result), async |result| {
            let Some(mut result) = result else { return Ok(None) };
            Ok(Some(match result.next().await? {
                Some(rows) => (Told::Rows(rows), Some(result)),
                None => (Told::Done(result.report().await?), None),
            }))
        });
        let revoked = self.member.revoked.clone();
        let unless_revoked = move |told| if revoked.is_cancelled() { Err(Stop::Revoked) } else { told };
        Ok(Answering {
            id,
            events: events.map_err(move |cause| Stop::Failed(unread(cause))).map(unless_revoked).boxed(),
        })
    }

    pub async fn discard(&self, id: QueryId) -> Result<()> {
        self.with_result(id).await?;
        self.shared.store.call(move |store| store.discard_result(id)).await?;
        Ok(self.shared.runs.tidy().await?)
    }

    async fn with_result(&self, id: QueryId) -> Result<QueryRecord> {
        Err(Refusal::Untimely(match self.find(id).await? {
            record @ QueryRecord { kept: Some(_), .. } => return Ok(record),
            QueryRecord { detached: false, .. } => format!("query {id} was not detached, so it has no kept result"),
            QueryRecord { state: QueryState::Done, .. } => format!("the result of query {id} is no longer kept"),
            QueryRecord { state, .. } => format!("query {id} has no result: its state is {}", state.name()),
        }))
    }
}
