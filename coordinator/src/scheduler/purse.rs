//! Holds a stage to its budget, whatever is stolen, rescued or misjudged.
//!
//! An `audit` follows each change. It limits what each agent may be given, and says when attempts
//! that overrun must be cancelled, or the stage must fail.

use std::{collections::BTreeMap, time::Duration};

use gleaner_protocol::{AgentId, StageId};

use super::{
    Command, Scheduler,
    agent::Agent,
    attempt::Attempt,
    audit::{Audit, Finding, SHORTEST_AUDIT_SECONDS, VENTURE_SHARE, excess, is_dear},
    stage::Stage,
};

/// A rate follows the last few units, which is too unsteady for pricing all that remains.
const PRICE_MEMORY_SECONDS: f64 = 5.0;

pub(super) struct Purse {
    pub(super) budget: f64,
    /// On attempts that have ended, and the part of that which the cheapest agent would have saved.
    pub(super) paid: f64,
    pub(super) premium: f64,
    /// Each agent's seconds and estimated work, less what has been forgotten.
    finished: BTreeMap<AgentId, (f64, f64)>,
    pub(super) terms: Terms,
}

/// What the last audit laid down.
#[derive(Default)]
pub(super) struct Terms {
    /// The least price of a second of estimated work.
    pub(super) cheapest: f64,
    /// How much work each agent may take, if that is limited.
    pub(super) allowances: BTreeMap<AgentId, f64>,
    /// What may go on copies of running attempts.
    pub(super) spare: f64,
    /// How long the running attempts take to reach the next limit.
    pub(super) lasts_seconds: Option<f64>,
}

impl Purse {
    pub(super) fn new(budget: f64) -> Self {
        Self { budget: budget.max(0.0), paid: 0.0, premium: 0.0, finished: BTreeMap::new(), terms: Terms::default() }
    }

    pub(super) fn learn(&mut self, agent: &Agent, work: f64, seconds: f64) {
        let kept = (-seconds / (PRICE_MEMORY_SECONDS.max(4.0 * seconds) * f64::from(agent.threads))).exp();
        let sums = self.finished.entry(agent.id).or_default();
        *sums = (sums.0 * kept + seconds, sums.1 * kept + work);
    }
}

impl Attempt {
    pub(super) fn cost(&self, agent: &Agent, now: f64) -> f64 {
        self.started.map_or(0.0, |started| (now - started) * agent.price)
    }
}

impl Stage {
    /// Of a second of estimated work.
    pub(super) fn work_price(&self, agent: &Agent) -> f64 {
        let finished = self.purse.as_ref().and_then(|purse| purse.finished.get(&agent.id));
        finished.map_or_else(|| self.stream_seconds(agent, 1.0), |(seconds, work)| seconds / work) * agent.price
    }

    /// The most work that the agent's next unit may have.
    pub(super) fn allowance(&self, agent: AgentId) -> f64 {
        self.purse.as_ref().and_then(|purse| purse.terms.allowances.get(&agent).copied()).unwrap_or(f64::INFINITY)
    }

    /// Whether so much of the agent's time may be thrown away.
    pub(super) fn can_spare(&self, agent: &Agent, seconds: f64) -> bool {
        self.purse.as_ref().is_none_or(|purse| agent.price * seconds <= purse.terms.spare)
    }

    pub(super) fn pay(&mut self, agent: &Agent, attempt: &Attempt, now: f64) {
        let (cost, price) = (attempt.cost(agent, now), self.work_price(agent));
        if let Some(purse) = &mut self.purse {
            purse.paid += cost;
            purse.premium += cost * excess(price, purse.terms.cheapest);
        }
    }
}

impl Scheduler {
    /// Brings the terms up to date. `None` if the stage has no budget, or no agent.
    pub(super) fn audit(&mut self, key: StageId) -> Option<Finding> {
        let stage = self.stages.get_mut(&key)?;
        let audit = Audit::new(key, stage, stage.purse.as_ref()?, &self.agents, self.now);
        let (finding, terms) = audit.map(|audit| (audit.finding(), audit.terms())).unzip();
        let terms = terms.unwrap_or_default();
        terms.allowances.iter().filter(|(_, allowance)| **allowance == 0.0).for_each(|(&agent, _)| stage.disown(agent));
        stage.purse.as_mut()?.terms = terms;
        finding
    }

    pub(super) fn enforce_budgets(&mut self) {
        let budgeted = self.stages.iter().filter_map(|(&key, stage)| Some((key, stage.purse.as_ref()?.budget)));
        for (key, budget) in budgeted.collect::<Vec<_>>() {
            match self.audit(key) {
                Some(Finding::TooDear { least }) => {
                    let (least, budget) = (amount(least), amount(budget));
                    let message = format!(
                        "over budget: a stage would cost about {least} on the cheapest agents, and has {budget} to spend"
                    );
                    self.close(key, Some(Command::StageFailed(key, message)));
                }
                Some(Finding::Tight) => self.dismiss_dear(key),
                Some(Finding::Sound) | None => {}
            }
        }
    }

    fn dismiss_dear(&mut self, key: StageId) {
        let Some(stage) = self.stages.get_mut(&key) else { return };
        let Some(purse) = &mut stage.purse else { return };
        // Or else they would be tried again with what the cancelling saves.
        purse.premium = purse.premium.max(purse.budget * VENTURE_SHARE);
        let cheapest = purse.terms.cheapest;
        let dear = self.agents.values().filter(|agent| is_dear(stage.work_price(agent), cheapest));
        let dear: Vec<AgentId> = dear.map(|agent| agent.id).collect();
        self.cancel_where(|agent, held| held.stage == key && dear.binary_search(&agent).is_ok());
        dear.into_iter().for_each(|agent| self.forecast(agent));
        self.audit(key);
    }

    /// How soon some stage's spending has to be looked at.
    pub(super) fn next_audit(&self) -> Option<Duration> {
        let lasts = self.stages.values().filter_map(|stage| stage.purse.as_ref()?.terms.lasts_seconds);
        lasts.reduce(f64::min).map(|soonest| Duration::from_secs_f64(soonest.clamp(SHORTEST_AUDIT_SECONDS, 3600.0)))
    }
}

/// To three significant digits, and at least two decimals.
fn amount(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(2.0, 15.0) as usize } else { 0 };
    format!("{value:.decimals$}")
}
