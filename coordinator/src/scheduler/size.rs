//! Cuts a unit of the right size from a region.

use gleaner_protocol::{AgentId, Origin};

use super::{
    Scheduler,
    agent::Agent,
    column::Region,
    dispatch::Offer,
    stage::{LEAST_WORK, Stage, memory, work},
};

/// A frozen agent costs about one unit, so each region is cut into this many.
const UNITS_PER_REGION: f64 = 16.0;
/// Below this, a unit's overhead and the re-reading at its edges show.
const SHORTEST_SECONDS: f64 = 0.015;
/// The same toward the end of a stage, where finishing together matters more.
const SHORTEST_TAIL_SECONDS: f64 = 0.004;
/// A new query waits for the units that are running and queued.
const LONGEST_SECONDS: f64 = 0.2;
/// The same while clients compete, or while the estimate may be several times too low.
pub(super) const LONGEST_WARY_SECONDS: f64 = 0.05;
/// A unit takes at most this part of the time left, so that errors can still be evened out.
const TAIL_SHARE: f64 = 0.4;
/// A GPU's units take this many times their fixed cost, up to so long.
const GPU_OVERHEADS: f64 = 10.0;
const LONGEST_GPU_SECONDS: f64 = 2.0;

impl Scheduler {
    pub(super) fn cut(&self, stage: &Stage, column: usize, region: &Region, id: AgentId, agent: &Agent) -> Offer {
        let horizon = &stage.columns[column].horizon;
        let column_work = stage.stream(column, work).max(LEAST_WORK);
        let relay_seconds = stage.uncached(id, &region.rows) / self.link.bytes_per_second();
        let column_seconds = stage.stream_seconds(agent, column_work) + relay_seconds / stage.rows.share(&region.rows);
        let ready = agent.next_free + stage.wait_to_enter(id, agent, column);
        // The horizon counts only the column's members, and this agent may be about to become one.
        let end = horizon.time.min(ready + column_seconds * horizon.height / f64::from(agent.threads));
        let wary = self.fairness.is_contended(self.now) || !stage.is_learnt();
        let longest = if wary { LONGEST_WARY_SECONDS } else { LONGEST_SECONDS };
        let usual = ((end - stage.began) / UNITS_PER_REGION).clamp(SHORTEST_SECONDS, longest);
        let least = stage.least_seconds(agent).min(LONGEST_GPU_SECONDS);
        let usual = usual.max((least * GPU_OVERHEADS).min(LONGEST_GPU_SECONDS));
        let left = end - ready;
        let seconds = usual.min((left * TAIL_SHARE).max(left.min(SHORTEST_TAIL_SECONDS.max(2.0 * least))));

        let spare_bytes = (agent.memory.0 as f64 - stage.entry(column, memory)) / f64::from(agent.threads);
        let trusted_work = stage.paces.as_ref().map_or(f64::INFINITY, |paces| paces.most_work(agent));
        let mut height = (seconds / column_seconds).min(trusted_work.min(stage.allowance(id)) / column_work);
        if stage.stream(column, memory) > 0.0 {
            height = height.min(spare_bytes / stage.stream(column, memory));
        }
        let stolen = region.owner.is_some_and(|owner| owner != id);
        let rows = stage.rows.cut(&region.rows, stolen, height, stage.columns[column].most_rows);
        Offer { column, rows, origin: if stolen { Origin::Stolen } else { region.origin }, spare: false }
    }
}
