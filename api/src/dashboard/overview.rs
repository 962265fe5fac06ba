//! The machines and the queries, which the page asks for every second.

use axum::Json;
use gleaner_protocol::{
    AgentStatus, QueryId, QueryStatus, RestingAgent,
    transport::{QueryRecord, QueryState, Role},
};
use serde::Serialize;

use crate::http::{Caller, Problem};

const LATEST_QUERIES: u32 = 50;
/// Of those that began before the latest and are still running.
const MOST_OLDER: usize = 200;
const MOST_SQL_CHARACTERS: usize = 160;

#[derive(Serialize)]
pub(super) struct Overview {
    working: Vec<AgentStatus>,
    resting: Vec<RestingAgent>,
    /// Running ones first.
    queries: Vec<Listed>,
}

#[derive(Serialize)]
pub(super) struct Listed {
    #[serde(flatten)]
    record: QueryRecord,
    waiting: Option<String>,
}

impl Listed {
    pub(super) fn new(mut record: QueryRecord, running: &[QueryStatus]) -> Self {
        let status = running.iter().find(|status| status.id == record.id && record.seconds.is_none());
        record.seconds = record.seconds.or(status.map(|status| status.seconds));
        Self { waiting: status.and_then(|status| status.waiting.clone()), record }
    }
}

pub(super) async fn pool(Caller(client): Caller) -> Result<Json<Overview>, Problem> {
    let (status, mut records) = (client.status(), client.history(QueryId(u64::MAX), LATEST_QUERIES).await?);
    let oldest = records.get(LATEST_QUERIES as usize - 1).map(|record| record.id);
    let may_be_own = |query: &&QueryStatus| client.role() == Role::Admin || query.client == client.name();
    for older in status.queries.iter().rev().filter(may_be_own).filter(|query| Some(query.id) < oldest).take(MOST_OLDER)
    {
        records.extend(client.find(older.id).await.ok());
    }
    records.sort_by_key(|record| record.state != QueryState::Running);
    let brief = |record: QueryRecord| {
        let sql = record.sql.trim_start().chars().take(MOST_SQL_CHARACTERS).collect();
        Listed::new(QueryRecord { sql, why: None, ..record }, &status.queries)
    };
    let queries = records.into_iter().map(brief).collect();
    Ok(Json(Overview { working: status.agents, resting: status.resting, queries }))
}
