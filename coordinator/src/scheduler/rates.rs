//! Learns how long work takes: `seconds = estimated work * stage's scale / agent's rate`.
//!
//! A finished unit cannot tell a wrong estimate from a slow agent, but two agents in one stage
//! can. So a stage's first units set its scale, and an agent's rate moves only as far as other
//! agents have vouched for that scale. What is common to all agents and stages, such as the whole
//! pool slowing down, ends up in the bias, which is the next stage's first guess at its scale.

use gleaner_protocol::{AgentId, ByteCount, Rate, Usage};

use super::{Scheduler, WorkKind, attempt::Attempt, stage::Stage};

/// A rate follows about this much of its agent's latest running time: several periods of a CPU
/// quota, yet a small part of a query.
const RATE_MEMORY_SECONDS: f64 = 0.15;
/// A scale follows about this much of each agent's latest running time.
const SCALE_MEMORY_SECONDS: f64 = 1.0;
/// So much running time counts as half-way to trustworthy.
const EVIDENCE_SECONDS: f64 = 0.02;
/// Load slows every kind of work alike, so only this power of a change is put down to the kind.
const KIND_GAIN: f64 = 0.05;
pub(super) const AFFINITY: (f64, f64) = (0.7, 1.4);
const BIAS_GAIN: f64 = 0.25;

/// An agent's rates, relative to the other agents'.
pub(super) struct Speed {
    pub(super) calibrated: f64,
    /// Its rate over its calibrated rate.
    pub(super) factor: f64,
    /// How much better it is at joins, and worse at scans, than `factor` says.
    pub(super) join_affinity: f64,
    pub(super) measured_at: f64,
}

impl Speed {
    pub(super) fn new(rate: Rate, now: f64) -> Self {
        let calibrated = if rate.0 > 0.0 { rate.0.clamp(1e-4, 1e6) } else { 1.0 };
        Self { calibrated, factor: 1.0, join_affinity: 1.0, measured_at: now }
    }

    pub(super) fn overall(&self) -> f64 {
        self.calibrated * self.factor
    }

    pub(super) fn rate(&self, kind: WorkKind) -> f64 {
        match kind {
            WorkKind::Join => self.overall() * self.join_affinity,
            WorkKind::Scan => self.overall() / self.join_affinity,
        }
    }

    /// Whether it has been seen to do far worse than it can.
    pub(super) fn is_depressed(&self) -> bool {
        self.factor < 0.5
    }

    fn change(&mut self, kind: WorkKind, by: f64) {
        self.factor = (self.factor * by).clamp(1e-3, 1e3);
        let gain = if kind == WorkKind::Join { KIND_GAIN } else { -KIND_GAIN };
        self.join_affinity = (self.join_affinity * by.powf(gain)).clamp(AFFINITY.0, AFFINITY.1);
    }
}

/// True work over estimated work, for one stage.
pub(super) struct Scale {
    value: f64,
    /// The estimated work behind `value`, less what has been forgotten.
    weight: f64,
    evidence_seconds: f64,
}

impl Scale {
    pub(super) fn new(guess: f64) -> Self {
        Self { value: guess, weight: 0.0, evidence_seconds: 0.0 }
    }

    pub(super) fn value(&self) -> f64 {
        self.value
    }

    pub(super) fn is_learnt(&self) -> bool {
        self.weight > 0.0
    }

    fn learn(&mut self, estimated_work: f64, seconds: f64, rate: f64, agents: usize) {
        let kept = self.weight * (-seconds / (SCALE_MEMORY_SECONDS * agents.max(1) as f64)).exp();
        self.weight = kept + estimated_work;
        self.value = ((self.value * kept + seconds * rate) / self.weight).max(1e-9);
        self.evidence_seconds += seconds;
    }
}

/// The usual scale of each kind of work.
pub(super) struct Bias([f64; 2]);

impl Default for Bias {
    fn default() -> Self {
        Self([1.0; 2])
    }
}

impl Bias {
    pub(super) fn of(&self, kind: WorkKind) -> f64 {
        self.0[kind as usize]
    }

    pub(super) fn overall(&self) -> f64 {
        (self.0[0] * self.0[1]).sqrt()
    }
}

pub(super) fn trust(evidence_seconds: f64) -> f64 {
    evidence_seconds / (evidence_seconds + EVIDENCE_SECONDS)
}

impl Scheduler {
    /// Time is taken at the coordinator where that is longer, because a throttled agent also
    /// stands still between units.
    pub(super) fn learn_from_finish(&mut self, id: AgentId, attempt: &Attempt, usage: &Usage, output: ByteCount) {
        let seconds = usage.wall.as_secs_f64().max(self.now - attempt.started.unwrap_or(self.now));
        let streaming = (seconds - usage.build.as_secs_f64()).max(1e-5);
        let (Some(stage), Some(agent)) = (self.stages.get(&attempt.stage), self.agents.get(&id)) else { return };
        let work = stage.unit_work(attempt.column, &attempt.unit.rows);
        let expected = stage.stream_seconds(agent, work);
        let paid_seconds = streaming;
        // An overrun is the link's, as far as the relay can explain it.
        let streaming = (streaming - attempt.relay_seconds).max(streaming.min(expected));
        self.learn_rate(id, attempt, streaming, expected);
        let (Some(stage), Some(agent)) = (self.stages.get_mut(&attempt.stage), self.agents.get(&id)) else { return };
        let (rate, agents) = (agent.thread_rate(stage.shape.kind), stage.seats.len());
        match &mut stage.paces {
            Some(paces) => paces.learn(agent, &stage.shape.needs, work, streaming),
            None => stage.stream_scale.learn(work, streaming, rate, agents),
        }
        stage.purse.iter_mut().for_each(|purse| purse.learn(agent, work, paid_seconds));
        // Loading is paid once, and would make every further column look as dear.
        if attempt.enters && !attempt.may_load {
            stage.entry_scale.learn(stage.entry_work(attempt.column), usage.build.as_secs_f64(), rate, agents);
        }
        if let Some(seat) = stage.seats.get_mut(&id) {
            seat.evidence_seconds += streaming;
            seat.built |= seat.column == attempt.column;
        }
        stage.moved += usage.fetched_bytes + output;
        self.link.witness(stage.moved, self.now - stage.began);
    }

    /// An attempt that lost a race would have taken at least as long as it had run. Without this,
    /// an agent too slow to finish anything would keep its old rate.
    pub(super) fn learn_from_defeat(&mut self, id: AgentId, attempt: &Attempt) {
        let (Some(stage), Some(agent)) = (self.stages.get_mut(&attempt.stage), self.agents.get(&id)) else { return };
        let Some(started) = attempt.started.filter(|_| !agent.silent) else { return };
        let (expected, elapsed) = (attempt.expected_seconds(stage, agent), self.now - started);
        let work = stage.unit_work(attempt.column, &attempt.unit.rows);
        match &mut stage.paces {
            Some(paces) => paces.learn_from_defeat(agent, &stage.shape.needs, work, elapsed),
            None if elapsed > expected => self.learn_rate(id, attempt, elapsed, expected),
            None => {}
        }
    }

    fn learn_rate(&mut self, id: AgentId, attempt: &Attempt, seconds: f64, expected: f64) {
        let (Some(stage), Some(agent)) = (self.stages.get(&attempt.stage), self.agents.get_mut(&id)) else { return };
        if stage.paces.is_some() {
            return;
        }
        let own = stage.seats.get(&id).map_or(0.0, |seat| seat.evidence_seconds);
        let vouched = trust((stage.stream_scale.evidence_seconds - own).max(0.0));
        // Weighing by time keeps the average true when short units run either flat out or not at all.
        let gain = vouched * (1.0 - (-seconds / (RATE_MEMORY_SECONDS * f64::from(agent.threads))).exp());
        let by = 1.0 - gain + gain * expected / seconds;
        agent.speed.change(stage.shape.kind, by.min(8.0));
        agent.speed.measured_at = self.now;
    }

    pub(super) fn learn_from_stage(&mut self, stage: &Stage) {
        if let Some(paces) = &stage.paces {
            return self.agents.values_mut().for_each(|agent| paces.teach(agent, &stage.shape.needs));
        }
        let scale = &stage.stream_scale;
        let surprise = (scale.value / self.bias.of(stage.shape.kind)).clamp(0.1, 10.0);
        let change = surprise.powf(BIAS_GAIN * trust(scale.evidence_seconds));
        for (kind, bias) in self.bias.0.iter_mut().enumerate() {
            let own = kind == stage.shape.kind as usize;
            *bias = (*bias * if own { change } else { change.sqrt() }).clamp(1e-3, 1e3);
        }
        self.anchor_rates();
    }

    /// Only the ratio of scales to rates is observed, so both could drift. Taking the least loaded
    /// agent to run as calibrated keeps them comparable with a newcomer's calibration.
    fn anchor_rates(&mut self) {
        let Some(best) = self.agents.values().map(|agent| agent.speed.factor).max_by(f64::total_cmp) else { return };
        self.agents.values_mut().for_each(|agent| agent.speed.factor /= best);
        self.bias.0.iter_mut().for_each(|bias| *bias /= best);
        for stage in self.stages.values_mut() {
            stage.stream_scale.value /= best;
            stage.entry_scale.value /= best;
        }
    }
}
