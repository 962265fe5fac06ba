//! Who may run a stage.

use std::collections::BTreeMap;

use gleaner_protocol::{AgentId, StageId};

use super::{Command, Scheduler, agent::Agent, stage::Stage};

impl Stage {
    /// It meets the needs, and has not failed for a reason of its own.
    fn admits(&self, agent: &Agent) -> bool {
        agent.meets(&self.shape.needs)
            && !self.barred.contains(&agent.id)
            && self.too_little_memory.is_none_or(|memory| agent.memory > memory)
    }

    fn avoids(&self, agent: &Agent) -> bool {
        self.shape.needs.avoids.iter().any(|ability| agent.has(ability))
    }

    /// Whether the agent may run it, price aside.
    pub(super) fn wants(&self, agent: &Agent) -> bool {
        self.admits(agent) && !(self.is_choosy && self.avoids(agent))
    }

    /// Whether the agent may be given a unit now.
    pub(super) fn allows(&self, agent: &Agent) -> bool {
        self.wants(agent) && self.allowance(agent.id) > 0.0
    }

    pub(super) fn choose_among(&mut self, agents: &BTreeMap<AgentId, Agent>) {
        let was_choosy = self.is_choosy;
        self.is_choosy = agents.values().any(|agent| self.admits(agent) && !self.avoids(agent));
        if self.is_choosy && !was_choosy {
            for agent in agents.values() {
                if self.avoids(agent) {
                    self.disown(agent.id);
                }
            }
        }
    }

    /// Leaves the agent's regions to the others.
    pub(super) fn disown(&mut self, agent: AgentId) {
        if let Some(seat) = self.seats.get(&agent) {
            self.columns[seat.column].disown(agent);
        }
    }
}

impl Scheduler {
    /// Takes a stage away from the agents that it no longer admits.
    pub(super) fn rule_out(&mut self, key: StageId, message: String) {
        let Some(stage) = self.stages.get_mut(&key) else { return };
        stage.refusal = Some(message);
        let out: Vec<AgentId> =
            self.agents.values().filter(|agent| !stage.admits(agent)).map(|agent| agent.id).collect();
        for &agent in &out {
            stage.unseat(agent);
        }
        self.cancel_where(|agent, held| held.stage == key && out.binary_search(&agent).is_ok());
    }

    /// A stage fails if every agent that meets its needs has refused it. With no such agent, it waits.
    pub(super) fn screen(&mut self) {
        self.stages.values_mut().for_each(|stage| stage.choose_among(&self.agents));
        let refused = |(&key, stage): (&StageId, &Stage)| {
            let message = stage.refusal.as_ref()?;
            let mut eligible = self.agents.values().filter(|agent| agent.meets(&stage.shape.needs)).peekable();
            eligible.peek()?;
            eligible.all(|agent| !stage.admits(agent)).then(|| (key, message.clone()))
        };
        for (key, message) in self.stages.iter().filter_map(refused).collect::<Vec<_>>() {
            self.close(key, Some(Command::StageFailed(key, message)));
        }
    }
}
