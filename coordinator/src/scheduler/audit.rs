//! Works out what a stage has spent, what the rest must cost, and who may do it.
//!
//! The agent that is cheapest for its work may always run. Any other may take only so much that the
//! agents cheaper than it could still do the rest within the budget, which is the LP's answer for
//! what remains.

use std::collections::BTreeMap;

use gleaner_protocol::{AgentId, StageId};

use super::{
    agent::Agent,
    purse::{Purse, Terms},
    stage::Stage,
};

/// The part of the budget that may go on measuring dearer agents, above the cheapest one's price.
pub(super) const VENTURE_SHARE: f64 = 0.03;
/// The part that may be spent to see whether a stage really is too dear, once a unit has finished
/// and before that.
const PROBE_SHARE: f64 = 0.1;
const BLIND_PROBE_SHARE: f64 = 0.5;
/// It is not worth that if its estimate is this many times the budget.
const HOPELESS: f64 = 10.0;
const HOPELESS_SPECIALITY: f64 = 2000.0;
/// How far off the cost of the remaining work may be.
const DOUBT: f64 = 0.1;
/// The part of the stage's least cost that dearer agents leave for a tail that overruns.
const TAIL_RESERVE: f64 = 0.02;
/// Spending is looked at no more often than this, so it is counted this far ahead.
pub(super) const SHORTEST_AUDIT_SECONDS: f64 = 0.001;

pub(super) enum Finding {
    Sound,
    /// Only the cheapest agents may go on.
    Tight,
    TooDear {
        least: f64,
    },
}

/// The part of `price` that is above `least`.
pub(super) fn excess(price: f64, least: f64) -> f64 {
    if price > least { 1.0 - least / price } else { 0.0 }
}

pub(super) fn is_dear(price: f64, least: f64) -> bool {
    excess(price, least) > DOUBT
}

pub(super) struct Audit<'a> {
    stage: &'a Stage,
    budget: f64,
    /// The agents that may run it, each with its price for work, cheapest first.
    ladder: Vec<(f64, &'a Agent)>,
    cheapest: f64,
    thriftiest: &'a Agent,
    books: Books,
    /// The columns that have regions, and those regions' work.
    open: Vec<usize>,
    unstarted_work: f64,
    /// What the cheapest agent would pay to enter them all.
    entries: f64,
    total_work: f64,
}

#[derive(Default)]
struct Books {
    spent: f64,
    premium: f64,
    /// Of the attempts that have not ended: their price for a second, what they have yet to cost,
    /// their work that is yet to be done, and whether any is on a dear agent.
    burn: f64,
    owed: f64,
    running_work: f64,
    has_dear: bool,
}

impl Books {
    fn add(&mut self, key: StageId, stage: &Stage, agent: &Agent, cheapest: f64, now: f64) {
        for held in agent.attempts.iter().filter(|held| held.stage == key) {
            let spent = held.cost(agent, now) + agent.price * SHORTEST_AUDIT_SECONDS;
            let expected = held.expected_seconds(stage, agent);
            let is_on_time = !held.outlook.late && !held.may_load;
            let left = if is_on_time { ((held.outlook.finish - now) / expected).min(1.0) } else { 1.0 };
            self.spent += spent;
            self.premium += spent * excess(stage.work_price(agent), cheapest);
            self.burn += agent.price;
            self.owed += expected * left * agent.price;
            self.running_work += if held.spare { 0.0 } else { left * stage.unit_work(held.column, &held.unit.rows) };
            self.has_dear |= is_dear(stage.work_price(agent), cheapest);
        }
    }
}

fn can_start(agent: &Agent, money: f64) -> bool {
    money > agent.price * SHORTEST_AUDIT_SECONDS
}

/// The agent's other threads wait while one builds.
fn entry_price(stage: &Stage, agent: &Agent, column: usize) -> f64 {
    stage.wait_to_enter(agent.id, agent, column) * agent.price * f64::from(agent.threads)
}

impl<'a> Audit<'a> {
    pub(super) fn new(
        key: StageId,
        stage: &'a Stage,
        purse: &Purse,
        agents: &'a BTreeMap<AgentId, Agent>,
        now: f64,
    ) -> Option<Self> {
        let wanted = agents.values().filter(|agent| !stage.columns.is_empty() && stage.wants(agent));
        let mut ladder: Vec<(f64, &Agent)> = wanted.map(|agent| (stage.work_price(agent), agent)).collect();
        ladder.sort_by(|a, b| a.0.total_cmp(&b.0));
        let &(cheapest, thriftiest) = ladder.first()?;
        let mut books = Books { spent: purse.paid, premium: purse.premium, ..Books::default() };
        agents.values().for_each(|agent| books.add(key, stage, agent, cheapest, now));
        let open: Vec<usize> =
            (0..stage.columns.len()).filter(|&column| !stage.columns[column].regions.is_empty()).collect();
        let regions =
            |&column: &usize| stage.columns[column].regions.iter().map(move |it| stage.unit_work(column, &it.rows));
        Some(Self {
            unstarted_work: open.iter().flat_map(regions).sum(),
            entries: open.iter().map(|&column| entry_price(stage, thriftiest, column)).sum(),
            total_work: (0..stage.columns.len()).map(|column| stage.unit_work(column, &(0..stage.rows.atoms()))).sum(),
            budget: purse.budget,
            stage,
            ladder,
            cheapest,
            thriftiest,
            books,
            open,
        })
    }

    /// Of the work that is yet to be done, on the cheapest agent.
    fn rest(&self) -> f64 {
        (self.unstarted_work + self.books.running_work) * self.cheapest
    }

    fn left(&self) -> f64 {
        self.budget - self.books.spent
    }

    fn reserve(&self) -> f64 {
        self.total_work * self.cheapest * TAIL_RESERVE
    }

    fn venture(&self) -> f64 {
        self.budget * VENTURE_SHARE - self.books.premium
    }

    /// Until a unit has finished, nothing says how much to keep back, unless the rest is free.
    fn knows_the_rest(&self) -> bool {
        self.stage.is_learnt() || self.cheapest == 0.0 || self.thriftiest.silent
    }

    /// What dear agents may spend before they are stopped.
    fn margin(&self) -> f64 {
        let kept = self.entries + self.rest() * (1.0 + DOUBT) + self.reserve() / 2.0;
        if self.knows_the_rest() { self.left() - kept } else { self.left().min(self.venture()) }
    }

    /// What is not yet promised to attempts, if the unstarted work costs `price`.
    fn room(&self, price: f64) -> f64 {
        self.left() - self.books.owed - self.entries - self.unstarted_work * price
    }

    pub(super) fn finding(&self) -> Finding {
        let Self { stage, budget, .. } = *self;
        let unentered =
            self.open.iter().filter(|&&column| !stage.seats.keys().any(|&agent| stage.has_entered(agent, column)));
        let least = self.rest() + unentered.map(|&column| entry_price(stage, self.thriftiest, column)).sum::<f64>();
        let is_hopeless = least > budget * if stage.paces.is_some() { HOPELESS_SPECIALITY } else { HOPELESS };
        let has_probed = self.books.spent >= budget * if stage.is_learnt() { PROBE_SHARE } else { BLIND_PROBE_SHARE };
        let will_not_fit = !stage.may_stop_early && least / (1.0 + DOUBT) > self.left() && (has_probed || is_hopeless);
        if self.cheapest > 0.0 && (will_not_fit || !can_start(self.thriftiest, self.left())) {
            Finding::TooDear { least: self.books.spent + least }
        } else if self.margin() <= 0.0 && self.books.has_dear {
            Finding::Tight
        } else {
            Finding::Sound
        }
    }

    /// `mean` is the price of work among the agents that are cheaper.
    fn allowance(&self, agent: &Agent, price: f64, mean: f64) -> f64 {
        if !can_start(agent, if is_dear(price, self.cheapest) { self.margin() } else { self.left() }) {
            return 0.0;
        }
        if agent.id == self.thriftiest.id {
            return f64::INFINITY;
        }
        let entry =
            self.open.iter().map(|&column| entry_price(self.stage, agent, column)).reduce(f64::min).unwrap_or(0.0);
        // An agent at about the same price risks little, so little is kept back from it.
        let kept = (self.unstarted_work * mean * 1.5 * DOUBT + self.reserve()) * (2.0 * excess(price, mean)).min(1.0);
        let room = self.room(mean) - kept;
        let is_unmeasured = !self.stage.is_learnt() || self.stage.is_new_to(agent);
        if is_unmeasured && self.venture() > 0.0 && entry <= room.max(self.venture() / self.ladder.len() as f64) {
            return f64::INFINITY;
        }
        let work = (room - entry) / (price - mean).max(0.0);
        let atom = self.total_work / (self.stage.columns.len() as f64 * f64::from(self.stage.rows.atoms()));
        if self.knows_the_rest() && work >= atom { work } else { 0.0 }
    }

    pub(super) fn terms(&self) -> Terms {
        let mut allowances = BTreeMap::new();
        let (mut cheaper_rate, mut cheaper_price) = (0.0, 0.0);
        for &(price, agent) in &self.ladder {
            if price > 0.0 {
                let mean = if cheaper_rate > 0.0 { cheaper_price / cheaper_rate } else { self.cheapest };
                allowances.insert(agent.id, self.allowance(agent, price, mean));
            }
            if !agent.stalled {
                let rate = f64::from(agent.threads) / self.stage.stream_seconds(agent, 1.0);
                (cheaper_rate, cheaper_price) = (cheaper_rate + rate, cheaper_price + rate * price);
            }
        }
        let limit = if self.books.has_dear { self.margin() } else { self.left() };
        Terms {
            cheapest: self.cheapest,
            allowances,
            spare: (self.room(self.cheapest) - self.rest() * DOUBT - self.reserve()).max(0.0),
            lasts_seconds: (self.books.burn > 0.0).then(|| limit / self.books.burn),
        }
    }
}
