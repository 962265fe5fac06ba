//! Keeps what was learnt of an agent, by its name, for when it comes back.

use std::collections::BTreeMap;

use gleaner_protocol::Ability;
use serde::{Deserialize, Serialize};

use super::{
    Scheduler,
    agent::Agent,
    pace::{MOST_SKILL, MOST_SKILLS},
    rates::AFFINITY,
};

/// Load passes, and a new calibration shows what is left of it.
const LEAST_FACTOR: f64 = 0.5;
const MOST_NAMES: usize = 10_000;

/// Each is a multiple of the first guess, so it outlasts a change of threads or of calibration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rates {
    factor: f64,
    join_affinity: f64,
    had_gpu: bool,
    specialities: BTreeMap<String, f64>,
}

impl Rates {
    fn of(agent: &Agent) -> Self {
        Self {
            factor: agent.speed.factor,
            join_affinity: agent.speed.join_affinity,
            had_gpu: agent.has(&Ability::Gpu),
            specialities: agent.skills.clone(),
        }
    }

    fn give_to(&self, agent: &mut Agent) {
        let within = |value: f64, least: f64, most: f64| if value > 0.0 { value.clamp(least, most) } else { 1.0 };
        agent.speed.factor = within(self.factor, LEAST_FACTOR, 1.0);
        agent.speed.join_affinity = within(self.join_affinity, AFFINITY.0, AFFINITY.1);
        if self.had_gpu == agent.has(&Ability::Gpu) {
            let skills = self.specialities.iter().take(MOST_SKILLS);
            agent.skills =
                skills.map(|(name, &skill)| (name.clone(), within(skill, 1.0 / MOST_SKILL, MOST_SKILL))).collect();
        }
    }
}

impl Scheduler {
    /// Of each agent, here or gone, by name.
    pub fn rates(&self) -> BTreeMap<String, Rates> {
        let here = self.agents.values().map(|agent| (agent.name.clone(), Rates::of(agent)));
        self.recalled.clone().into_iter().chain(here).collect()
    }

    /// For agents that join from now on.
    pub fn seed_rates(&mut self, rates: impl IntoIterator<Item = (String, Rates)>) {
        for (name, rates) in rates {
            if self.recalled.len() >= MOST_NAMES {
                self.recalled.pop_first();
            }
            self.recalled.insert(name, rates);
        }
    }

    /// Its last connection may not yet be known to be dead.
    pub(super) fn recall(&mut self, agent: &mut Agent) {
        let earlier = self.agents.values().rfind(|other| other.name == agent.name).map(Rates::of);
        if let Some(rates) = self.recalled.remove(&agent.name).filter(|_| earlier.is_none()).or(earlier) {
            rates.give_to(agent);
        }
    }

    pub(super) fn remember(&mut self, mut agent: Agent) {
        for stage in self.stages.values() {
            stage.paces.iter().for_each(|paces| paces.teach(&mut agent, &stage.shape.needs));
        }
        self.seed_rates([(agent.name.clone(), Rates::of(&agent))]);
    }
}
