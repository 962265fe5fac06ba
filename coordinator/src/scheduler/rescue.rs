//! Frees the work of attempts that would hold their stage up.
//!
//! Nothing is freed while its column has other work to hand out: until then a late attempt costs
//! nothing, and may yet finish.

use gleaner_protocol::{AgentId, AttemptId, Origin, Outcome, StageId};

use super::{
    Scheduler,
    agent::Agent,
    attempt::{Attempt, STRIKES, depth},
    dispatch::Offer,
    stage::{Stage, work},
};

/// Bounds one review. The attempts that would finish last go first, and the next review is soon.
const MOST_CONSIDERED: usize = 8;
/// Moving a queued unit must save more than the messages cost.
const LEAST_GAIN_SECONDS: f64 = 0.005;
/// How many times sooner another agent must finish a queued unit, and one that is running on time.
const QUEUED_MARGIN: f64 = 1.2;
const RUNNING_MARGIN: f64 = 1.5;
/// A busy helper may overrun too, and then the unit would only be passed from queue to queue.
const WAIT_MARGIN: f64 = 1.5;
/// However near its estimated end, an attempt may well need this part of its estimate again.
const DOUBT: f64 = 0.4;
/// An agent that has been too slow to get any work for this long is measured again.
const TRIAL_AFTER_SECONDS: f64 = 2.0;
/// A trial's build is thrown away, so it may be at most this part of the column's work.
const TRIAL_ENTRY_SHARE: f64 = 0.02;

impl Scheduler {
    pub(super) fn rescue(&mut self) {
        for (holder, attempt) in self.laggards() {
            let Some(held) = self.attempt(attempt) else { continue };
            if self.is_exposed(held) && self.is_worth_freeing(holder, held) {
                self.free(holder, attempt);
                self.forecast(holder);
                self.feed_all();
            }
        }
        if self.policy.reassignment {
            self.give_trial();
        }
    }

    fn laggards(&self) -> Vec<(AgentId, AttemptId)> {
        let held = self.agents.iter().flat_map(|(&id, agent)| agent.attempts.iter().map(move |held| (id, held)));
        let mut laggards: Vec<_> =
            held.filter(|&(id, held)| self.is_exposed(held) && self.may_free(&self.agents[&id], held)).collect();
        laggards.sort_by(|a, b| b.1.outlook.finish.total_cmp(&a.1.outlook.finish));
        // Each stage gets its own allowance, so one that nobody can help does not hide the others.
        let mut chosen: Vec<(AgentId, &Attempt)> = Vec::new();
        for (id, held) in laggards {
            if chosen.iter().filter(|(_, other)| other.stage == held.stage).count() < MOST_CONSIDERED {
                chosen.push((id, held));
            }
        }
        chosen.into_iter().map(|(id, held)| (id, held.id)).collect()
    }

    /// Whether its column has nothing else left that another agent may take.
    fn is_exposed(&self, held: &Attempt) -> bool {
        let regions = &self.stages[&held.stage].columns[held.column].regions;
        !held.spare && regions.iter().all(|region| !self.policy.stealing && region.owner.is_some())
    }

    fn may_free(&self, holder: &Agent, held: &Attempt) -> bool {
        match held.started {
            None => self.policy.stealing || (self.policy.reassignment && holder.stalled),
            Some(_) => self.policy.reassignment && !(holder.silent && self.may_be_fatal(held)),
        }
    }

    /// A lost connection is noticed long after the silence. Without this, a unit that kills its
    /// agent would be passed round the whole pool before the first of them counted against it.
    fn may_be_fatal(&self, held: &Attempt) -> bool {
        let silent = self.agents.values().filter(|agent| agent.silent).flat_map(|agent| &agent.attempts);
        let suspects = silent.filter(|other| other.confirmed && other.stage == held.stage).map(|other| &other.unit);
        depth(suspects.chain(&self.stages[&held.stage].strikes), &held.unit) >= STRIKES
    }

    fn is_worth_freeing(&self, holder: AgentId, held: &Attempt) -> bool {
        let stage = &self.stages[&held.stage];
        let work = stage.unit_work(held.column, &held.unit.rows);
        let helpers = self.agents.iter().filter(|&(&id, agent)| id != holder && self.could_help(id, agent, held));
        let redo = |(&id, agent): (&AgentId, &Agent)| {
            let wait = (agent.next_free - self.now) * WAIT_MARGIN + stage.wait_to_enter(id, agent, held.column);
            wait + stage.stream_seconds(agent, work)
        };
        let redone = helpers.map(redo).fold(f64::INFINITY, f64::min);
        let left = held.outlook.finish - self.now;
        match held.started {
            None => redone * QUEUED_MARGIN + LEAST_GAIN_SECONDS < left,
            Some(_) if held.outlook.late => redone < left,
            // It is on time, but its agent is so slow that a small error would outlast a whole copy.
            Some(started) => {
                let expected = held.expected_seconds(stage, &self.agents[&holder]);
                let left = (started + expected - self.now).max(expected * DOUBT);
                redone * RUNNING_MARGIN + 2.0 * LEAST_GAIN_SECONDS < left
            }
        }
    }

    fn could_help(&self, id: AgentId, agent: &Agent, held: &Attempt) -> bool {
        let stage = &self.stages[&held.stage];
        let is_member = stage.seat_in(id, held.column).is_some();
        agent.can_work_in(held.stage, held.column)
            && stage.allows(id, agent)
            && (is_member || self.has_memory_for(held.stage, stage, held.column, agent))
    }

    /// A queued attempt is cancelled. A running one goes on as a spare, and may still win.
    fn free(&mut self, holder: AgentId, id: AttemptId) {
        let Some(agent) = self.agents.get_mut(&holder) else { return };
        let Some(held) = agent.attempts.iter_mut().find(|held| held.id == id) else { return };
        if held.started.is_none() {
            self.abandon(id, Outcome::Cancelled, Origin::Stolen);
        } else if let Some(stage) = self.stages.get_mut(&held.stage) {
            tracing::debug!(stage = %held.stage, attempt = %id, agent = %holder, "reassigning");
            held.spare = true;
            stage.spares += 1;
            stage.columns[held.column].give_back(held.unit.rows.clone(), Origin::Reassigned);
            stage.columns[held.column].disown(holder);
        }
    }

    /// An agent that gets no work is never seen to recover. So once in a stage, one such agent
    /// runs a spare attempt at the atom that will be needed last, and nobody waits for it.
    fn give_trial(&mut self) {
        let overdue = |agent: &Agent| {
            agent.attempts.is_empty() && !agent.stalled && self.now - agent.speed.measured_at > TRIAL_AFTER_SECONDS
        };
        let candidates = self.agents.iter().filter(|(_, agent)| overdue(agent) && agent.speed.is_depressed());
        let Some((&id, agent)) = candidates.min_by(|a, b| a.1.speed.measured_at.total_cmp(&b.1.speed.measured_at))
        else {
            return;
        };
        let mut open = self.stages.iter().filter(|(_, stage)| !stage.trial_given && stage.allows(id, agent));
        let trial = open.find_map(|(&key, stage)| Some((key, self.trial(key, stage, id, agent)?)));
        let Some((stage, offer)) = trial else { return };
        self.stages.entry(stage).and_modify(|stage| stage.trial_given = true);
        self.agents.entry(id).and_modify(|agent| agent.speed.measured_at = self.now);
        self.launch(stage, id, offer);
    }

    fn trial(&self, key: StageId, stage: &Stage, id: AgentId, agent: &Agent) -> Option<Offer> {
        let column = stage.seats.get(&id).map_or(0, |seat| seat.column);
        let region = stage.columns.get(column)?.regions.iter().max_by_key(|region| region.rows.len())?;
        let rows = region.rows.end - 1..region.rows.end;
        let offer = Offer { column, rows, origin: Origin::Stolen, spare: true };
        let cheap = stage.entry(column, work) <= stage.stream(column, work) * TRIAL_ENTRY_SHARE;
        (cheap && self.has_memory_for(key, stage, column, agent)).then_some(offer)
    }
}
