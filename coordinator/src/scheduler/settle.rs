//! Ends attempts and stages: commits, failures and lost agents.

use gleaner_protocol::{AgentId, AttemptId, ByteCount, Failure, Origin, Outcome, StageId, Usage};

use super::{
    Command, Scheduler,
    attempt::{Attempt, STRIKES, depth},
    axis::without,
};

/// Keeps an agent that cannot reach the spool from failing unit after unit as fast as it can.
const LINK_REST_SECONDS: f64 = 0.1;

impl Scheduler {
    pub(super) fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.agents.get(self.holders.get(&id)?)?.attempts.iter().find(|attempt| attempt.id == id)
    }

    fn attempts_where(&self, wanted: impl Fn(AgentId, &Attempt) -> bool) -> Vec<AttemptId> {
        let held = self.agents.iter().flat_map(|(&id, agent)| agent.attempts.iter().map(move |held| (id, held)));
        held.filter(|&(id, held)| wanted(id, held)).map(|(_, held)| held.id).collect()
    }

    /// The only way that an attempt ends. The caller answers for its atoms.
    fn end(&mut self, id: AttemptId, outcome: Outcome) -> Option<(AgentId, Attempt)> {
        let holder = self.holders.remove(&id)?;
        let attempt = self.agents.get_mut(&holder)?.remove(id, self.now)?;
        self.commands.push_back(Command::End { attempt: id, outcome });
        let stage = self.stages.get_mut(&attempt.stage)?;
        stage.pay(self.agents.get(&holder)?, &attempt, self.now);
        stage.attempts -= 1;
        stage.spares -= usize::from(attempt.spare);
        if let Some(seat) = stage.seats.get_mut(&holder).filter(|seat| seat.column == attempt.column) {
            seat.entering = seat.entering.saturating_sub(u32::from(attempt.enters));
        }
        Some((holder, attempt))
    }

    /// Ends an attempt that did not commit, and gives its atoms back.
    pub(super) fn abandon(&mut self, id: AttemptId, outcome: Outcome, origin: Origin) -> Option<(AgentId, Attempt)> {
        let (holder, attempt) = self.end(id, outcome)?;
        if !attempt.spare {
            self.stages.get_mut(&attempt.stage)?.columns[attempt.column].give_back(attempt.unit.rows.clone(), origin);
        }
        Some((holder, attempt))
    }

    pub(super) fn cancel_where(&mut self, wanted: impl Fn(AgentId, &Attempt) -> bool) {
        for id in self.attempts_where(wanted) {
            self.abandon(id, Outcome::Cancelled, Origin::Reassigned);
        }
    }

    pub(super) fn finish(&mut self, id: AttemptId, usage: &Usage, output: ByteCount) {
        let Some(winner) = self.attempt(id) else { return };
        let (stage_id, unit) = (winner.stage, winner.unit.clone());
        let raced = self.stages.get(&stage_id).is_some_and(|stage| stage.spares > 0);
        let losers =
            if raced { self.attempts_where(|_, held| held.id != id && held.overlaps(stage_id, &unit)) } else { vec![] };
        // A spare's few atoms are not worth throwing away a larger attempt that is going well.
        let larger = |held: &Attempt| !held.spare && !held.outlook.late && held.unit.rows.len() > unit.rows.len();
        let commits = !losers.iter().filter_map(|&loser| self.attempt(loser)).any(larger);
        let outcome = if commits { Outcome::Committed } else { Outcome::Cancelled };
        let Some((holder, winner)) = self.end(id, outcome) else { return };
        self.learn_from_finish(holder, &winner, usage, output);
        if !commits {
            return;
        }
        for loser in losers {
            self.defeat(loser, &winner);
        }
        let Some(stage) = self.stages.get_mut(&stage_id) else { return };
        let column = &mut stage.columns[winner.column];
        if winner.spare {
            column.take(&unit.rows);
        }
        stage.committed += column.width * stage.rows.share(&unit.rows);
        if stage.is_done() {
            self.close(stage_id, Some(Command::StageDone(stage_id)));
        }
    }

    fn defeat(&mut self, id: AttemptId, winner: &Attempt) {
        let Some((holder, loser)) = self.end(id, Outcome::Cancelled) else { return };
        self.learn_from_defeat(holder, &loser);
        if let Some(agent) = self.agents.get_mut(&holder).filter(|_| loser.outlook.late) {
            // It may be frozen. If not, it answers the cancellation with a heartbeat at once.
            (agent.silent, agent.stalled) = (true, true);
        }
        if let Some(stage) = self.stages.get_mut(&loser.stage).filter(|_| !loser.spare) {
            for rest in without(&loser.unit.rows, &winner.unit.rows) {
                stage.columns[loser.column].give_back(rest, Origin::Reassigned);
            }
        }
    }

    pub(super) fn fail(&mut self, id: AttemptId, failure: Failure) {
        let Some((holder, attempt)) = self.abandon(id, Outcome::Failed, Origin::Reassigned) else { return };
        let key = attempt.stage;
        let (Some(stage), Some(agent)) = (self.stages.get_mut(&key), self.agents.get_mut(&holder)) else { return };
        let rows = attempt.unit.rows.len() as u32;
        match failure {
            Failure::Query(message) => self.close(key, Some(Command::StageFailed(key, message))),
            Failure::Link(_) => agent.resting_until = self.now + LINK_REST_SECONDS,
            Failure::Machine(message) => {
                stage.barred.insert(holder);
                self.rule_out(key, message);
            }
            Failure::Memory(_) if rows > 1 => {
                let column = &mut stage.columns[attempt.column];
                column.most_rows = column.most_rows.min(rows / 2);
            }
            Failure::Memory(_) if attempt.unit.columns.len() > 1 => {
                self.cancel_where(|_, held| held.stage == key && held.column == attempt.column);
                self.stages.entry(key).and_modify(|stage| stage.halve(attempt.column));
            }
            Failure::Memory(message) => {
                stage.too_little_memory = stage.too_little_memory.max(Some(agent.memory));
                self.rule_out(key, message);
            }
        }
    }

    pub(super) fn lose_agent(&mut self, id: AgentId, orderly: bool) {
        let mut fatal = Vec::new();
        for attempt in self.attempts_where(|holder, _| holder == id) {
            let Some((_, lost)) = self.abandon(attempt, Outcome::Lost, Origin::Reassigned) else { continue };
            // A unit sent to an agent that was already gone cannot be what killed it.
            let Some(stage) = self.stages.get_mut(&lost.stage).filter(|_| lost.confirmed && !orderly) else { continue };
            stage.strikes.push(lost.unit.clone());
            if depth(stage.strikes.iter(), &lost.unit) >= STRIKES {
                fatal.push(lost);
            }
        }
        if let Some(agent) = self.agents.remove(&id) {
            self.remember(agent);
        }
        for Attempt { stage, unit, .. } in fatal {
            let message = format!("{STRIKES} agents were lost while they ran unit {unit} of stage {stage}");
            self.close(stage, Some(Command::StageFailed(stage, message)));
        }
        for stage in self.stages.values_mut() {
            stage.unseat(id);
            stage.barred.remove(&id);
        }
    }

    /// Ends a stage's attempts and forgets it. `verdict` is the last word on it.
    pub(super) fn close(&mut self, key: StageId, verdict: Option<Command>) {
        if self.stages.get(&key).is_some_and(|stage| stage.attempts > 0) {
            self.cancel_where(|_, held| held.stage == key);
        }
        let Some(stage) = self.stages.remove(&key) else { return };
        self.fairness.dismiss(key, self.now);
        self.learn_from_stage(&stage);
        self.commands.extend(verdict);
    }
}
