//! The latest queries, and how far each detached one has got.

use std::{collections::HashSet, time::Duration};

use gleaner_protocol::{
    ByteCount, QueryId,
    transport::{QueryRecord, QueryState, Role},
};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Peer, Result, Store, members, word};
use crate::sql::Parameters;

const MOST_QUERIES: u32 = 10_000;
/// Of a query's SQL, and of its error.
const MOST_CHARACTERS: u32 = 4000;
/// A query that is running at this many crashes may be their cause.
const MOST_CRASHES: u32 = 5;

/// What a detached query needs to start again. Stored as JSON, which the catalog's version covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub statements: Vec<String>,
    pub budget: Option<f64>,
    /// For each of the statements.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
}

impl Job {
    pub fn new(statements: Vec<String>, budget: Option<f64>) -> Self {
        Self { statements, budget, parameters: Parameters::default() }
    }
}

pub struct Unfinished {
    pub id: QueryId,
    pub peer: Peer,
    pub job: Job,
    pub statements_done: u32,
}

impl Store {
    /// Only a detached query, which has a job, waits for the disk.
    pub fn begin_query(&self, peer: i64, sql: &str, job: Option<&Job>) -> Result<QueryId> {
        let job = job.map(serde_json::to_string).transpose()?;
        let insert = |connection: &Connection| {
            let insert = "INSERT INTO queries (identity, sql, job, detached, began)
                VALUES (?1, substr(?2, 1, ?3), ?4, ?4 IS NOT NULL, unixepoch('subsec'))";
            connection.prepare_cached(insert)?.insert(params![peer, sql, MOST_CHARACTERS, job])
        };
        Ok(QueryId(if job.is_some() { insert(&self.0.lock())? } else { self.unsynced(insert)? } as u64))
    }

    /// From now until the statement is done, a crash leaves it unknown whether it took effect.
    pub fn begin_effect(&self, id: QueryId) -> Result<()> {
        self.0.lock().execute("UPDATE queries SET writing = 1 WHERE id = ?", [id.0])?;
        Ok(())
    }

    pub fn end_statement(&self, id: QueryId, kept: ByteCount) -> Result<()> {
        let sql = "UPDATE queries SET writing = 0, done = done + 1, kept = ifnull(kept, 0) + ? WHERE id = ?";
        self.0.lock().execute(sql, [kept.0, id.0])?;
        Ok(())
    }

    pub fn end_query(&self, id: QueryId, state: QueryState, why: Option<&str>, detached: bool) -> Result<()> {
        let update = |connection: &Connection| {
            let sql = "UPDATE queries SET state = ?1, why = substr(?2, 1, ?3), ended = unixepoch('subsec'), job = NULL,
                kept = iif(?1 = 'done', kept, NULL) WHERE id = ?4";
            connection.prepare_cached(sql)?.execute(params![state.name(), why, MOST_CHARACTERS, id.0]).map(drop)
        };
        if detached { Ok(update(&self.0.lock())?) } else { self.unsynced(update) }
    }

    /// Notes that an orderly shutdown, and no crash, is what interrupted a detached query.
    pub fn suspend_query(&self, id: QueryId) -> Result<()> {
        self.0.lock().execute("UPDATE queries SET crashes = -1 WHERE id = ?", [id.0])?;
        Ok(())
    }

    /// At start-up: fails the interrupted queries that must not start again, and gives the others.
    pub fn recover_queries(&self) -> Result<Vec<Unfinished>> {
        let sql = "UPDATE queries SET state = 'failed', job = NULL, kept = NULL, why = CASE
                WHEN writing THEN 'the coordinator stopped while statement ' || (done + 1)
                    || ' was putting its write in place; it was not run again, so check whether it took effect'
                WHEN detached THEN 'the coordinator crashed ' || ?1 || ' times while it ran'
                ELSE 'the coordinator stopped' END
            WHERE state = 'running' AND (writing OR NOT detached OR crashes + 1 >= ?1)";
        self.0.lock().execute(sql, [MOST_CRASHES])?;
        self.0.lock().execute("UPDATE queries SET crashes = crashes + 1 WHERE state = 'running'", [])?;
        let sql = "SELECT i.id, name, role, revoked, FALSE, q.id, job, done
            FROM queries q JOIN identities i ON i.id = identity WHERE state = 'running' ORDER BY q.id";
        self.rows(sql, [], |row| {
            let job = word(row, 6, |json| serde_json::from_str(json).ok())?;
            Ok(Unfinished { id: QueryId(row.get(5)?), peer: members::peer(row)?, job, statements_done: row.get(7)? })
        })
    }

    /// The latest queries up to `last` that `viewer` may see, newest first: its own, or all for an admin.
    pub fn queries(&self, viewer: &Peer, last: QueryId, count: u32) -> Result<Vec<QueryRecord>> {
        let sql =
            "SELECT q.id, name, sql, detached, began, ended - began, state, why, done, iif(state = 'done', kept, NULL)
            FROM queries q JOIN identities i ON i.id = identity
            WHERE q.id <= ? AND (identity = ? OR ?) ORDER BY q.id DESC LIMIT ?";
        self.rows(sql, params![last.0.min(i64::MAX as u64), viewer.id, viewer.role == Role::Admin, count], |row| {
            Ok(QueryRecord {
                id: QueryId(row.get(0)?),
                client: row.get(1)?,
                sql: row.get(2)?,
                detached: row.get(3)?,
                began: row.get(4)?,
                seconds: row.get(5)?,
                state: word(row, 6, |name| QueryState::ALL.into_iter().find(|state| state.name() == name))?,
                why: row.get(7)?,
                statements_done: row.get(8)?,
                kept: row.get::<_, Option<u64>>(9)?.map(ByteCount),
            })
        })
    }

    pub fn discard_result(&self, id: QueryId) -> Result<()> {
        self.0.lock().execute("UPDATE queries SET kept = NULL WHERE id = ? AND state = 'done'", [id.0])?;
        Ok(())
    }

    /// Lets go of results older than `life` and of old queries, and gives those whose results stay.
    /// The newest query always stays, so no id is used twice.
    pub fn forget_old_queries(&self, life: Duration) -> Result<HashSet<QueryId>> {
        let connection = self.0.lock();
        let sql = "UPDATE queries SET kept = NULL WHERE detached AND kept NOT NULL AND ended < unixepoch('subsec') - ?";
        connection.execute(sql, [life.as_secs_f64()])?;
        let sql = "DELETE FROM queries
            WHERE id <= (SELECT max(id) FROM queries) - ? AND state != 'running' AND kept IS NULL";
        connection.execute(sql, [MOST_QUERIES])?;
        drop(connection);
        let sql = "SELECT id FROM queries WHERE detached AND (state = 'running' OR kept NOT NULL)";
        Ok(self.rows(sql, [], |row| row.get(0).map(QueryId))?.into_iter().collect())
    }
}
