//! Measures agents that are thought too slow to get work, and so would never be seen to be faster.

use gleaner_protocol::{AgentId, Origin, StageId};

use super::{
    Scheduler,
    agent::Agent,
    dispatch::Offer,
    stage::{Stage, transfer, work},
};

/// An agent that has been too slow to get any work for this long is measured again.
const TRIAL_AFTER_SECONDS: f64 = 2.0;
/// A trial's build is thrown away, so it may be at most this part of the column's work.
const TRIAL_ENTRY_SHARE: f64 = 0.02;
/// A speciality is worth a trial if the stage has this long to go, beyond a few times the fetching
/// of its build, or if it has gone this long with no unit finished.
const WORTH_TRYING_SECONDS: f64 = 0.1;
const FETCHES: f64 = 4.0;

impl Scheduler {
    pub(super) fn give_trials(&mut self) {
        if self.policy.reassignment {
            self.retry_depressed();
            while let Some((stage, agent, offer)) = self.untried() {
                self.launch(stage, agent, offer);
            }
        }
    }

    /// Once in a stage, one such agent runs a spare attempt at the atom that will be needed last,
    /// and nobody waits for it.
    fn retry_depressed(&mut self) {
        let overdue = |agent: &Agent| {
            agent.attempts.is_empty() && !agent.stalled && self.now - agent.speed.measured_at > TRIAL_AFTER_SECONDS
        };
        let candidates = self.agents.values().filter(|agent| overdue(agent) && agent.speed.is_depressed());
        let Some(agent) = candidates.min_by(|a, b| a.speed.measured_at.total_cmp(&b.speed.measured_at)) else { return };
        let is_open = |stage: &Stage| !stage.trial_given && stage.paces.is_none() && stage.purse.is_none();
        let mut open = self.stages.iter().filter(|(_, stage)| is_open(stage) && stage.allows(agent));
        let trial = open.find_map(|(&key, stage)| {
            let offer = self.trial(key, stage, agent)?;
            let cheap = stage.entry(offer.column, work) <= stage.stream(offer.column, work) * TRIAL_ENTRY_SHARE;
            cheap.then_some((key, Offer { spare: true, ..offer }))
        });
        let (Some((stage, offer)), id) = (trial, agent.id) else { return };
        self.stages.entry(stage).and_modify(|stage| stage.trial_given = true);
        self.agents.entry(id).and_modify(|agent| agent.speed.measured_at = self.now);
        self.launch(stage, id, offer);
    }

    /// Rates at a speciality may be far out, so each agent gets an atom. It is not a spare, which
    /// would be cancelled in the middle of loading: it is rescued only at the stage's end.
    fn untried(&self) -> Option<(StageId, AgentId, Offer)> {
        self.stages.iter().find_map(|(&key, stage)| {
            let paces = stage.paces.as_ref()?;
            let is_idle = |agent: &&Agent| !agent.stalled && agent.has_free_thread() && !paces.has_tried(agent.id);
            self.agents.values().filter(is_idle).filter(|agent| stage.allows(agent)).find_map(|agent| {
                let offer = self.trial(key, stage, agent)?;
                let bytes = stage.entry(offer.column, transfer) + stage.uncached_entry(agent.id, offer.column);
                let horizon = stage.columns[offer.column].horizon.time;
                let length = if stage.is_learnt() { horizon - self.now } else { self.now - stage.began };
                let is_long = length > WORTH_TRYING_SECONDS + FETCHES * bytes / self.link.bytes_per_second();
                (is_long && (bytes == 0.0 || !self.link.is_busy(self.now))).then_some((key, agent.id, offer))
            })
        })
    }

    fn trial(&self, key: StageId, stage: &Stage, agent: &Agent) -> Option<Offer> {
        let column = stage.seats.get(&agent.id).map_or(0, |seat| seat.column);
        let region = stage.columns.get(column)?.regions.iter().max_by_key(|region| region.rows.len())?;
        let rows = region.rows.end - 1..region.rows.end;
        let offer = Offer { column, rows, origin: Origin::Stolen, spare: false };
        self.has_memory_for(key, stage, column, agent).then_some(offer)
    }
}
