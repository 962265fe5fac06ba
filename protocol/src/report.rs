//! What a client hears about its query and about the pool.

use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{ByteCount, FunctionUse, Offer, QueryId, Rate, StageId, Unit};

/// One step of a statement's life. `Accepted` comes first, and `Done` or `Failed` last.
#[derive(Clone, Debug)]
pub enum QueryEvent {
    Accepted(QueryId),
    Progress(Progress),
    /// A whole Arrow IPC stream with the next rows. A result has at least one, which may hold no
    /// rows, and is complete before its first is sent. Statements such as `DROP` have none.
    Rows(Bytes),
    Done(QueryReport),
    /// One line that names the cause.
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct Progress {
    pub stages_done: u32,
    /// Of the stages now running, from 0 to 1.
    pub fraction: f64,
    /// Why no work is being done, if none is.
    pub waiting: Option<String>,
}

/// How a query ran. Times are seconds since it began.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct QueryReport {
    pub seconds: f64,
    pub stages: Vec<StageReport>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct StageReport {
    pub id: StageId,
    /// The tables that it reads.
    pub tables: Vec<String>,
    /// Its axes in words, or why it has none.
    pub axes: String,
    /// All of its atoms.
    #[serde(default)]
    pub space: Unit,
    #[serde(default)]
    pub state: StageState,
    pub start: f64,
    pub end: f64,
    pub rows: u64,
    pub bytes: ByteCount,
    /// Over the attempts that were committed.
    pub functions: Vec<FunctionUse>,
    /// Empty when the coordinator ran the stage itself.
    pub attempts: Vec<AttemptReport>,
}

/// The report that a client gets with its result has only stages that are done.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum StageState {
    Running,
    #[default]
    Done,
    /// It failed, or its query ended first.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct AttemptReport {
    /// The agent's name.
    pub agent: String,
    pub unit: Unit,
    /// The unit's share of its stage's work, from 0 to 1.
    pub share: f64,
    pub origin: Origin,
    pub outcome: Outcome,
    /// `None` if it never left the agent's queue.
    pub start: Option<f64>,
    pub end: f64,
    pub file_bytes: ByteCount,
    /// Over the coordinator's link, in and out.
    pub moved_bytes: ByteCount,
    /// Its time at its agent's price.
    pub cost: f64,
}

/// How an agent came by a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// From its own region.
    Allocated,
    /// From the unstarted work of another agent.
    Stolen,
    /// After another attempt at it was late, lost or failed.
    Reassigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Committed,
    /// Another attempt won, or the stage ended first.
    Cancelled,
    /// Its agent left.
    Lost,
    Failed,
    /// It has not ended, so its `end` is the time of the report.
    Running,
}

/// The pool at one moment.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct PoolStatus {
    pub agents: Vec<AgentStatus>,
    pub resting: Vec<RestingAgent>,
    pub queries: Vec<QueryStatus>,
    /// Held in the spool, in memory and on disk.
    pub spool: ByteCount,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct AgentStatus {
    pub name: String,
    pub threads: u32,
    pub memory: ByteCount,
    pub rate: Rate,
    /// Running and queued.
    pub attempts: u32,
    /// It is late or silent, and gets no region until it shows progress.
    pub stalled: bool,
    /// Why it is stalled.
    pub reason: Option<String>,
    /// The bytes of files that it has asked the coordinator for since it joined.
    pub relayed: ByteCount,
    pub offer: Offer,
}

/// An agent that is connected, but does not work for now.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct RestingAgent {
    pub name: String,
    pub reason: String,
    /// What it offers when it works.
    pub offer: Offer,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct QueryStatus {
    pub id: QueryId,
    pub client: String,
    pub seconds: f64,
    pub waiting: Option<String>,
}

impl QueryReport {
    pub fn attempts(&self) -> impl Iterator<Item = &AttemptReport> {
        self.stages.iter().flat_map(|stage| &stage.attempts)
    }

    /// The part of the agents' time that went to attempts that were not committed.
    pub fn wasted_share(&self) -> f64 {
        let seconds = |committed: bool| {
            let attempts = self.attempts().filter(|attempt| (attempt.outcome == Outcome::Committed) == committed);
            attempts.fold(0.0, |total, attempt| total + attempt.seconds())
        };
        seconds(false) / (seconds(false) + seconds(true)).max(f64::MIN_POSITIVE)
    }
}

impl StageReport {
    /// On a clock that began so many seconds earlier.
    pub fn later(mut self, seconds: f64) -> Self {
        (self.start, self.end) = (self.start + seconds, self.end + seconds);
        for attempt in &mut self.attempts {
            (attempt.start, attempt.end) = (attempt.start.map(|start| start + seconds), attempt.end + seconds);
        }
        self
    }
}

impl AttemptReport {
    /// Whether it ended without being committed.
    pub fn is_wasted(&self) -> bool {
        !matches!(self.outcome, Outcome::Committed | Outcome::Running)
    }

    /// How long it had a thread.
    pub fn seconds(&self) -> f64 {
        self.start.map_or(0.0, |start| self.end - start)
    }
}
