//! What a coordinator remembers of a query.

use rkyv::{Archive, Deserialize, Serialize};

use crate::{ByteCount, QueryId};

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct QueryRecord {
    pub id: QueryId,
    pub client: String,
    /// Cut short if it is long.
    pub sql: String,
    pub detached: bool,
    /// In seconds since 1970.
    pub began: f64,
    /// `None` until it ends, and if a crash ended it.
    pub seconds: Option<f64>,
    pub state: QueryState,
    /// Why it failed or was cancelled.
    pub why: Option<String>,
    /// How many of a detached query's statements have finished.
    pub statements_done: u32,
    /// The size of its result, for as long as that can be fetched.
    pub kept: Option<ByteCount>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum QueryState {
    Running,
    Done,
    Failed,
    Cancelled,
}

impl QueryState {
    pub const ALL: [Self; 4] = [Self::Running, Self::Done, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
