//! The reports of the queries that are running, and of the latest that have ended.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use gleaner_protocol::{QueryId, QueryReport, StageReport, transport::QueryRecord};
use parking_lot::Mutex;

use super::Pool;
use crate::server::{Client, Refusal, company::as_seen_by, query::Query};

const MOST_KEPT_BYTES: usize = 8 << 20;
/// About what each takes in memory.
const STATEMENT_BYTES: usize = 2048;
const STAGE_BYTES: usize = 512;
const ATTEMPT_BYTES: usize = 160;

#[derive(Default)]
pub(super) struct Recent(Mutex<Statements>);

#[derive(Default)]
struct Statements {
    running: Vec<Arc<Query>>,
    ended: VecDeque<Ended>,
    kept_bytes: usize,
}

struct Ended {
    query: Arc<Query>,
    at: Duration,
    bytes: usize,
}

/// Dropping it says that the statement has ended.
pub(in crate::server) struct Shown<'a>(&'a Pool, Arc<Query>);

impl Pool {
    pub(in crate::server) fn show(&self, query: Arc<Query>) -> Shown<'_> {
        self.recent.0.lock().running.push(query.clone());
        Shown(self, query)
    }

    /// Over all of the query's statements.
    fn report(&self, id: QueryId) -> Option<QueryReport> {
        let statements: Vec<_> = {
            let Statements { running, ended, .. } = &*self.recent.0.lock();
            let ended = ended.iter().map(|ended| (&ended.query, ended.at));
            let all = ended.chain(running.iter().map(|query| (query, self.now())));
            all.filter(|(query, _)| query.id == id).map(|(query, end)| (query.clone(), end)).collect()
        };
        let (began, end) = (statements.first()?.0.began, statements.last()?.1);
        let mut stages = Vec::new();
        for (query, _) in &statements {
            let lead = query.began.saturating_sub(began).as_secs_f64();
            stages.extend(self.stages_of(query).into_iter().map(|stage| stage.later(lead)));
        }
        // A stage that ends meanwhile is seen twice.
        stages.sort_by_key(|stage| stage.id);
        stages.dedup_by_key(|stage| stage.id);
        Some(QueryReport { seconds: end.saturating_sub(began).as_secs_f64(), stages })
    }

    /// Finished or not, and with those that run for it while it is merged with others.
    fn stages_of(&self, query: &Query) -> Vec<StageReport> {
        let drafts = query.drafts.lock().clone();
        let mut stages = query.reports.lock().clone();
        stages.extend(drafts.values().map(|draft| self.so_far(draft)));
        let party = query.party.lock().upgrade();
        if let Some(party) = party {
            stages.extend(self.stages_of(&party).into_iter().map(|stage| as_seen_by(query, &party, stage)));
        }
        stages
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        let Self(pool, query) = self;
        let stage_bytes = |attempts| STAGE_BYTES + attempts * ATTEMPT_BYTES;
        let done: usize = query.reports.lock().iter().map(|stage| stage_bytes(stage.attempts.len())).sum();
        let stopped: usize = query.drafts.lock().values().map(|draft| stage_bytes(draft.attempts())).sum();
        let bytes = STATEMENT_BYTES + done + stopped;
        let Statements { running, ended, kept_bytes } = &mut *pool.recent.0.lock();
        running.retain(|other| !Arc::ptr_eq(other, query));
        *kept_bytes += bytes;
        while *kept_bytes > MOST_KEPT_BYTES
            && let Some(oldest) = ended.pop_front()
        {
            *kept_bytes -= oldest.bytes;
        }
        ended.push_back(Ended { query: query.clone(), at: pool.now(), bytes });
    }
}

impl Client {
    /// A query's entry in the history, and how it has run so far, if that is still kept.
    pub async fn watch(&self, id: QueryId) -> Result<(QueryRecord, Option<QueryReport>), Refusal> {
        Ok((self.find(id).await?, self.shared.engine.pool.report(id)))
    }
}
