//! An attempt that an agent holds.

use std::time::Duration;

use gleaner_protocol::{AgentId, AttemptReport, Origin, Outcome, StageId, Unit, Usage};
use gleaner_shared_fs::spool::Object;

use crate::planner::Stage;

pub(super) struct Attempt {
    pub(super) agent: AgentId,
    pub(super) agent_name: String,
    /// For a second.
    pub(super) price: f64,
    pub(super) stage: StageId,
    pub(super) unit: Unit,
    pub(super) origin: Origin,
    pub(super) started: Option<Duration>,
    pub(super) output: Option<(Object, Usage)>,
}

impl Attempt {
    /// With times on the pool's clock.
    pub(super) fn report(&self, stage: &Stage, outcome: Outcome, now: Duration) -> AttemptReport {
        let output = self.output.as_ref();
        AttemptReport {
            agent: self.agent_name.clone(),
            share: stage.share(&self.unit),
            unit: self.unit.clone(),
            origin: self.origin,
            outcome,
            start: self.started.map(|started| started.as_secs_f64()),
            end: now.as_secs_f64(),
            file_bytes: output.map(|(_, usage)| usage.file_bytes).unwrap_or_default(),
            moved_bytes: output.map(|(object, usage)| usage.fetched_bytes + object.size()).unwrap_or_default(),
            cost: self.started.map_or(0.0, |started| now.saturating_sub(started).as_secs_f64() * self.price),
        }
    }
}
