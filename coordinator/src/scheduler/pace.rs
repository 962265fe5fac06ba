//! Learns how long a speciality takes.
//!
//! Its estimate may be a thousand times off, and so may a GPU's rate. So within a stage an agent
//! goes by nothing but its own units, once it has finished one. The agents' paces are compared only
//! to guess at those that have not, and to give each a rate for the next stage.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_protocol::{Ability, AgentId};

use super::{Needs, agent::Agent, rates::trust};

/// A pace follows about this much of each thread's latest running time.
const MEMORY_SECONDS: f64 = 0.3;
/// A unit has at most this many times the work of the largest that its agent has finished.
const GROWTH: f64 = 8.0;
/// How much a GPU's rate says about the estimate, beside a calibrated one.
const GPU_SAY: f64 = 1e-3;
pub(super) const MOST_SKILL: f64 = 1e5;
pub(super) const MOST_SKILLS: usize = 256;

pub(super) struct Paces {
    speciality: String,
    /// True work over estimated work.
    scale: f64,
    /// What it is at least, going by the CPU agents that were outrun before they finished anything.
    least_scale: f64,
    paces: BTreeMap<AgentId, Pace>,
    /// Those that have been sent a unit.
    tried: BTreeSet<AgentId>,
}

/// One agent's finished units.
pub(super) struct Pace {
    /// Both less what has been forgotten.
    work: f64,
    seconds: f64,
    largest_work: f64,
    shortest_seconds: f64,
    /// What one of its threads was thought to do before the stage.
    expected_rate: f64,
    on_gpu: bool,
}

impl Pace {
    pub(super) fn least_seconds(&self) -> f64 {
        if self.on_gpu { self.shortest_seconds } else { 0.0 }
    }
}

fn uses_gpu(agent: &Agent, needs: &Needs) -> bool {
    needs.gpu_rate > 0.0 && agent.has(&Ability::Gpu)
}

fn first_guess(agent: &Agent, needs: &Needs) -> f64 {
    agent.speed.calibrated + if uses_gpu(agent, needs) { needs.gpu_rate.min(1e9) } else { 0.0 }
}

/// Of all the agent's threads.
pub(super) fn special_rate(agent: &Agent, speciality: &str, needs: &Needs) -> f64 {
    first_guess(agent, needs) * agent.skills.get(speciality).unwrap_or(&1.0)
}

impl Paces {
    pub(super) fn new(speciality: String) -> Self {
        Self { speciality, scale: 1.0, least_scale: 0.0, paces: BTreeMap::new(), tried: BTreeSet::new() }
    }

    pub(super) fn is_learnt(&self) -> bool {
        !self.paces.is_empty()
    }

    pub(super) fn of(&self, agent: &Agent) -> Option<&Pace> {
        self.paces.get(&agent.id)
    }

    pub(super) fn note_try(&mut self, agent: AgentId) {
        self.tried.insert(agent);
    }

    pub(super) fn has_tried(&self, agent: AgentId) -> bool {
        self.tried.contains(&agent)
    }

    fn thread_rate(&self, agent: &Agent, needs: &Needs) -> f64 {
        special_rate(agent, &self.speciality, needs) / f64::from(agent.threads)
    }

    /// On one of the agent's threads.
    pub(super) fn seconds_per_work(&self, agent: &Agent, needs: &Needs) -> f64 {
        self.of(agent).map_or_else(|| self.scale / self.thread_rate(agent, needs), |pace| pace.seconds / pace.work)
    }

    /// For the agent's next unit. With none, that is one atom.
    pub(super) fn most_work(&self, agent: &Agent) -> f64 {
        self.of(agent).map_or(0.0, |pace| pace.largest_work * GROWTH)
    }

    pub(super) fn learn(&mut self, agent: &Agent, needs: &Needs, work: f64, seconds: f64) {
        let (expected_rate, on_gpu) = (self.thread_rate(agent, needs), uses_gpu(agent, needs));
        let first =
            Pace { work: 0.0, seconds: 0.0, largest_work: 0.0, shortest_seconds: seconds, expected_rate, on_gpu };
        let pace = self.paces.entry(agent.id).or_insert(first);
        let kept = (-seconds / (MEMORY_SECONDS.max(seconds) * f64::from(agent.threads))).exp();
        (pace.work, pace.seconds) = (pace.work * kept + work, pace.seconds * kept + seconds);
        (pace.largest_work, pace.shortest_seconds) = (pace.largest_work.max(work), pace.shortest_seconds.min(seconds));

        let (sum, says) = self.paces.values().fold((0.0, 0.0), |(sum, says), pace| {
            let say = if pace.on_gpu { GPU_SAY } else { 1.0 };
            (sum + say * (pace.expected_rate * pace.seconds / pace.work).ln(), says + say)
        });
        self.scale = (sum / says).exp();
    }

    /// Without this, a GPU so fast that no CPU ever finishes an atom would keep its first guess.
    pub(super) fn learn_from_defeat(&mut self, agent: &Agent, needs: &Needs, work: f64, seconds: f64) {
        if !uses_gpu(agent, needs) {
            self.least_scale = self.least_scale.max(self.thread_rate(agent, needs) * seconds / work);
        }
    }

    /// Keeps the agent's rate for later stages. One that ran alone is as it was thought to be.
    pub(super) fn teach(&self, agent: &mut Agent, needs: &Needs) {
        let Some(pace) = self.of(agent) else { return };
        let only_gpus = self.paces.values().all(|pace| pace.on_gpu);
        let scale = if only_gpus { self.scale.max(self.least_scale) } else { self.scale };
        let measured = scale * pace.work / pace.seconds * f64::from(agent.threads) / first_guess(agent, needs);
        let skill = agent.skills.entry(self.speciality.clone()).or_insert(1.0);
        *skill = (*skill * (measured / *skill).powf(trust(pace.seconds))).clamp(1.0 / MOST_SKILL, MOST_SKILL);
        if agent.skills.len() > MOST_SKILLS {
            let dullest = agent.skills.iter().min_by(|a, b| a.1.ln().abs().total_cmp(&b.1.ln().abs()));
            if let Some(dullest) = dullest.map(|(name, _)| name.clone()) {
                agent.skills.remove(&dullest);
            }
        }
    }
}
