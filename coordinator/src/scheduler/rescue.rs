//! Frees the work of attempts that would hold their stage up.
//!
//! Nothing is freed while its column has other work to hand out: until then a late attempt costs
//! nothing, and may yet finish.

use gleaner_protocol::{AgentId, AttemptId, Origin, Outcome, StageId};

use super::{
    Scheduler,
    agent::Agent,
    attempt::{Attempt, STRIKES, depth},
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

impl Scheduler {
    pub(super) fn rescue(&mut self) {
        for (holder, attempt) in self.laggards() {
            let Some(held) = self.attempt(attempt) else { continue };
            if self.is_exposed(held) && self.is_worth_freeing(holder, held) {
                let (key, column, is_first) = (held.stage, held.column, held.may_load);
                self.free(holder, attempt);
                if is_first {
                    self.free_first_atoms(holder, key, column);
                }
                self.forecast(holder);
                self.feed_all();
            }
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
            let seconds = stage.unit_seconds(agent, work);
            let is_copy = held.started.is_some() && !self.agents[&holder].silent;
            let too_dear = is_copy && !stage.can_spare(agent, stage.wait_to_enter(id, agent, held.column) + seconds);
            // A guess is reason enough for a race, but not for taking a unit from a healthy agent.
            let untried = held.started.is_none() && stage.is_new_to(agent) && !self.agents[&holder].stalled;
            let extra = stage.uncached(id, &held.unit.rows) + stage.uncached_entry(id, held.column);
            let extra = extra - if held.started.is_none() { stage.uncached(holder, &held.unit.rows) } else { 0.0 };
            (!too_dear && !untried).then(|| wait + seconds + self.hurdle(extra))
        };
        let redone = helpers.filter_map(redo).fold(f64::INFINITY, f64::min);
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
            && stage.allows(agent)
            && (is_member || self.has_memory_for(held.stage, stage, held.column, agent))
    }

    /// An agent's first atoms at a speciality lie side by side, and a GPU should get them as one unit.
    fn free_first_atoms(&mut self, holder: AgentId, key: StageId, column: usize) {
        let agent = &self.agents[&holder];
        let alike = agent
            .attempts
            .iter()
            .filter(|held| held.may_load && !held.spare && (held.stage, held.column) == (key, column));
        let worth = alike.filter(|held| self.may_free(agent, held) && self.is_worth_freeing(holder, held));
        for id in worth.map(|held| held.id).collect::<Vec<_>>() {
            self.free(holder, id);
        }
        self.stages.entry(key).and_modify(|stage| stage.columns[column].join_neighbours());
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
}
