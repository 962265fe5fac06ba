//! What goes into the scheduler and what comes out.

use std::ops::Range;

use gleaner_protocol::{
    Ability, AgentId, AgentProfile, AttemptId, ByteCount, ClientId, Failure, Origin, Outcome, Rate, StageId, Unit,
    Usage,
};

/// A stage's space and its estimated costs. Work is in seconds of a reference core; an estimate
/// may be several times off for a whole stage, but is alike for all of its units.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// Each row atom's share of the axis. Never empty; sums to 1.
    pub rows: Vec<f64>,
    /// Each column atom's share of the axis. Never empty; sums to 1.
    pub columns: Vec<f64>,
    pub kind: WorkKind,
    /// Paid once by each agent for each column that it works in, whatever the column's width.
    pub setup: Cost,
    /// Paid once by each agent for each column that it works in, times the column's width.
    pub build: Cost,
    /// Paid by each unit, times its height.
    pub probe: Cost,
    /// Paid by each unit, times its height and its width.
    pub area: Cost,
    pub needs: Needs,
}

/// Which agents may run a stage, and which suit it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// Only an agent with all of these runs it.
    pub abilities: Vec<Ability>,
    /// An agent with any of these runs it only while no other can.
    pub avoids: Vec<Ability>,
    /// Only an agent with at least this much runs it.
    pub memory: ByteCount,
    /// Names what most of its work is, if that is neither scanning nor hashing: a function, or a
    /// kind of join with no equality. Agents have a rate for each such name.
    pub speciality: Option<String>,
    /// A first guess at the rate that a GPU adds to its agent for this work; 0 if it can use none.
    pub gpu_rate: f64,
    /// The most that it may cost, at the agents' prices.
    pub budget: Option<f64>,
}

impl Needs {
    pub fn admits(&self, abilities: &[Ability], memory: ByteCount) -> bool {
        memory >= self.memory && self.abilities.iter().all(|ability| abilities.contains(ability))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub work: f64,
    /// Over the coordinator's link, in and out.
    pub transfer: ByteCount,
    /// Held on the agent: for `setup` and `build` while it stays in the column, and otherwise
    /// while the unit runs.
    pub memory: ByteCount,
}

/// Agents have a rate for each kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkKind {
    Scan,
    Join,
}

/// What of a stage's files would cross the coordinator's link, and for whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reads {
    /// The agents that read through the relay. Any other sees every file.
    pub relayed: Vec<AgentId>,
    pub chunks: Vec<Chunk>,
}

/// What a stage reads of one split.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    pub readers: Readers,
    pub bytes: ByteCount,
    /// How much of it is cached, and where.
    pub cached: Vec<(AgentId, ByteCount)>,
}

/// The units that read a chunk: all, or those with any of some atoms.
#[derive(Clone, Debug, PartialEq)]
pub enum Readers {
    All,
    Rows(Range<u32>),
    Columns(Range<u32>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    AgentJoined(AgentId, AgentProfile),
    /// Its connection is gone. `orderly` says that it closed the connection itself, so none of
    /// its units can have killed it.
    AgentLeft {
        agent: AgentId,
        orderly: bool,
    },
    Heartbeat(AgentId),
    StageSubmitted {
        stage: StageId,
        client: ClientId,
        shape: Box<Shape>,
        reads: Reads,
        /// It will be withdrawn once it has enough rows, so its whole cost need not fit its budget.
        may_stop_early: bool,
    },
    /// Its query is over or has enough rows. No `StageDone` or `StageFailed` follows.
    StageWithdrawn(StageId),
    /// May come after the attempt's `Finished`, or never.
    Started(AttemptId),
    /// All of the attempt's output, `output` bytes, is with the coordinator.
    Finished {
        attempt: AttemptId,
        usage: Usage,
        output: ByteCount,
    },
    Failed(AttemptId, Failure),
    /// The time from `Scheduler::next_deadline` has come.
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Run {
        agent: AgentId,
        attempt: AttemptId,
        stage: StageId,
        unit: Unit,
        origin: Origin,
    },
    /// Follows each `Run` exactly once, and before the stage's `StageDone` or `StageFailed`.
    /// `Committed` makes the attempt's output part of the stage's; `Cancelled` is passed on to the
    /// agent. Later events about the attempt are ignored.
    End {
        attempt: AttemptId,
        outcome: Outcome,
    },
    /// Every atom is committed.
    StageDone(StageId),
    StageFailed(StageId, String),
}

/// The switches exist to measure what each mechanism is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// Off, all agents get equal regions.
    pub lp: bool,
    /// Off, an agent's unstarted work stays its own until it leaves or stalls.
    pub stealing: bool,
    /// Off, a running attempt is never duplicated. A lost agent's work is still redone.
    pub reassignment: bool,
    /// Of the coordinator's link, until it is seen to carry more.
    pub link_bytes_per_second: f64,
}

impl Default for Policy {
    fn default() -> Self {
        Self { lp: true, stealing: true, reassignment: true, link_bytes_per_second: 125e6 }
    }
}

/// What allocation would do with a stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Preview {
    pub seconds: f64,
    /// At the agents' prices. If it is above the budget, it is the least that they could do it for.
    pub cost: f64,
    pub columns: u32,
    /// Each chosen agent's part of the space, in the order of their ids. They sum to 1, unless
    /// no agent meets the stage's needs.
    pub shares: Vec<(AgentId, f64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentView {
    pub id: AgentId,
    pub rate: Rate,
    /// Running and queued.
    pub attempts: u32,
    /// Why it gets no work until it shows progress, if that is so.
    pub stall: Option<&'static str>,
}
