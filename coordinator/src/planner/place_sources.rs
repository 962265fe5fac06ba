//! Chooses which operators run at the agent that exports their rows, and which in the pool.
//!
//! A plan's time is its bytes over each source's link plus its work over the rate of whoever does
//! it. So the least cumulative volume wins, unless the source's CPU is the slower of the two.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::{
    error::Result,
    logical_expr::{LogicalPlan, Partitioning, Repartition},
};
use gleaner_protocol::{Ability, AgentStatus};

use super::{
    PoolModel,
    calls::{add_needs, functions_in},
    cost,
    estimate::Estimate,
    fragment::with_inputs,
    leaf::Leaf,
};
use crate::scheduler::Needs;

/// Seconds that stand for a site being unable to run an operator, or forbidden to.
const UNABLE: f64 = 1e12;
const FORBIDDEN: f64 = 1e9;

/// Where functions over an export's rows run. The forced choices exist to measure the other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Placement {
    #[default]
    Chosen,
    Source,
    Pool,
}

/// The exports that a plan reads, and the agents around them.
pub(super) struct Sites {
    pub(super) pool: PoolModel,
    /// The seconds that a byte takes over each export's link.
    pub(super) links: BTreeMap<String, f64>,
    pub(super) agents: Vec<AgentStatus>,
}

/// A way to compute a subplan.
#[derive(Clone)]
struct Way {
    seconds: f64,
    plan: LogicalPlan,
}

struct Ways<'a> {
    estimate: Estimate,
    /// With its rows ending in the pool.
    pool: Way,
    /// With its rows ending at each of its sources.
    sources: BTreeMap<&'a str, Way>,
}

/// Marks rows that leave one site for another.
fn transfer(plan: LogicalPlan) -> LogicalPlan {
    LogicalPlan::Repartition(Repartition {
        input: Arc::new(plan),
        partitioning_scheme: Partitioning::RoundRobinBatch(1),
    })
}

pub(super) fn is_transfer(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Repartition(Repartition { partitioning_scheme: Partitioning::RoundRobinBatch(_), .. }))
}

pub(super) fn exports_under(plan: &LogicalPlan) -> Vec<String> {
    let mut exports: Vec<_> = plan.inputs().into_iter().flat_map(exports_under).collect();
    exports.extend(Leaf::of(plan).and_then(|leaf| leaf.input.export()).map(str::to_owned));
    exports.sort();
    exports.dedup();
    exports
}

impl Sites {
    pub(super) fn place(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.links.is_empty() {
            return Ok(plan);
        }
        let plan = self.ways(&plan)?.pool.plan;
        // A stage's output goes to the coordinator anyway.
        Ok(if is_transfer(&plan) { plan.inputs()[0].clone() } else { plan })
    }

    /// The exports whose links are so slow that their agents should be given no other work.
    pub(super) fn distant(&self) -> impl Iterator<Item = Ability> {
        let distant = self.links.iter().filter(|(_, link)| **link > 2.0 * self.pool_link());
        distant.map(|(export, _)| Ability::Export(export.clone()))
    }

    /// What it costs, in work, for one byte to go from the `input` of `node` into it.
    pub(super) fn byte_price(&self, node: &LogicalPlan, input: usize) -> f64 {
        let exports = exports_under(node.inputs()[input]);
        let link = exports.iter().filter_map(|export| self.links.get(export)).fold(0.0, |a, &b| f64::max(a, b));
        let (leaving, spooling) = (link * self.rate(|_| true), self.pool.price(cost::transfer(1e6)) / 1e6);
        match node {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => leaving + 2.0 * spooling,
            LogicalPlan::Join(_) if exports.len() == 1 && exports != exports_under(node) => leaving + spooling,
            LogicalPlan::Join(_) if exports.len() == 1 && exports_under(node.inputs()[1 - input]).is_empty() => leaving,
            LogicalPlan::Join(_) => {
                let [own, other] = [input, 1 - input].map(|side| Estimate::of(node.inputs()[side]).rows);
                if own < other { spooling } else { 0.0 }
            }
            _ => 0.0,
        }
    }

    fn rate(&self, counts: impl Fn(&AgentStatus) -> bool) -> f64 {
        self.agents.iter().filter(|agent| counts(agent)).map(|agent| agent.rate.0).sum()
    }

    fn pool_link(&self) -> f64 {
        self.pool.work_per_byte / self.rate(|_| true).max(f64::MIN_POSITIVE)
    }

    /// The seconds that `work` takes on those of some agents that can do it.
    fn seconds(&self, work: f64, needs: &Needs, counts: impl Fn(&[Ability]) -> bool) -> Option<f64> {
        let able = self
            .agents
            .iter()
            .filter(|agent| counts(&agent.offer.abilities) && needs.admits(&agent.offer.abilities, agent.memory));
        let gpu =
            |agent: &AgentStatus| if agent.offer.abilities.contains(&Ability::Gpu) { needs.gpu_rate } else { 0.0 };
        able.map(|agent| agent.rate.0 + gpu(agent)).reduce(|a, b| a + b).map(|rate| work / rate)
    }

    fn ways(&self, node: &LogicalPlan) -> Result<Ways<'_>> {
        let under = exports_under(node);
        if under.is_empty() {
            let pool = Way { seconds: 0.0, plan: node.clone() };
            return Ok(Ways { estimate: Estimate::of(node), pool, sources: BTreeMap::new() });
        }
        let is_leaf = Leaf::of(node).is_some();
        let inputs = node.inputs().into_iter().filter(|_| !is_leaf).map(|input| self.ways(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let estimates: Vec<_> = inputs.iter().map(|input| input.estimate.clone()).collect();
        let estimate = if is_leaf { Estimate::of(node) } else { Estimate::after(node, &estimates) };

        let (functions, mut needs) = (functions_in(node), Needs::default());
        add_needs(&mut needs, &functions);
        let work = node_work(node, &estimates);
        let forbidden = |by| if !functions.is_empty() && self.pool.placement == by { FORBIDDEN } else { 0.0 };
        let assemble = |seconds: f64, inputs: Vec<Way>| -> Result<Way> {
            let seconds = seconds + inputs.iter().map(|input| input.seconds).sum::<f64>();
            Ok(Way { seconds, plan: with_inputs(node, inputs.into_iter().map(|input| input.plan))? })
        };

        let mut sources = BTreeMap::new();
        for (export, link) in self.links.iter().filter(|(export, _)| under.contains(export)) {
            let arrive = |input: &Ways| {
                let seconds = input.pool.seconds + cost::spooled_bytes(&input.estimate) * link;
                let sent = Way { seconds, plan: transfer(input.pool.plan.clone()) };
                input.sources.get(export.as_str()).filter(|way| way.seconds <= seconds).cloned().unwrap_or(sent)
            };
            let holds_rows = inputs.iter().any(|input| input.sources.contains_key(export.as_str()));
            if is_leaf || holds_rows && runs_in_units(node) {
                let own = Ability::Export(export.clone());
                let seconds = self.seconds(work, &needs, |abilities| abilities.contains(&own)).unwrap_or(UNABLE);
                let way = assemble(seconds + forbidden(Placement::Pool), inputs.iter().map(arrive).collect())?;
                sources.insert(export.as_str(), way);
            }
        }

        let is_source = |ability: &Ability| matches!(ability, Ability::Export(name) if self.links.contains_key(name));
        let elsewhere = self.seconds(work, &needs, |abilities| !abilities.iter().any(is_source));
        let bytes = estimates.iter().chain([&estimate]).map(cost::spooled_bytes).sum::<f64>();
        let seconds = match (functions.is_empty(), elsewhere) {
            _ if is_leaf => f64::INFINITY,
            (true, Some(seconds)) => seconds,
            (false, Some(seconds)) => seconds + bytes * self.pool_link(),
            // With no other agent to do it, the rows would only come back.
            (_, None) => FORBIDDEN / 2.0,
        };
        let mut pool = assemble(seconds + forbidden(Placement::Source), inputs.into_iter().map(|i| i.pool).collect())?;
        for (export, way) in &sources {
            let seconds = way.seconds + cost::spooled_bytes(&estimate) * self.links[*export];
            if seconds <= pool.seconds {
                pool = Way { seconds, plan: transfer(way.plan.clone()) };
            }
        }
        Ok(Ways { estimate, pool, sources })
    }
}

/// Whether units can run it, or most of it, without their rows first meeting in the spool.
fn runs_in_units(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Filter, Join, Limit, Projection, Sort, SubqueryAlias, Unnest};
    match node {
        Sort(sort) => sort.fetch.is_some(),
        _ => {
            matches!(node, Aggregate(_) | Filter(_) | Join(_) | Limit(_) | Projection(_) | SubqueryAlias(_) | Unnest(_))
        }
    }
}

fn node_work(node: &LogicalPlan, inputs: &[Estimate]) -> f64 {
    match (node, inputs) {
        (LogicalPlan::Join(join), [left, right]) if join.on.is_empty() => left.rows * right.rows * cost::PAIR,
        (LogicalPlan::Join(_), _) => inputs.iter().map(|i| i.rows).sum::<f64>() * cost::BUILD_ROW,
        (LogicalPlan::SubqueryAlias(_), _) => 0.0,
        (_, [input]) => {
            let own = if matches!(node, LogicalPlan::Projection(_)) { 0.0 } else { cost::GROUP_ROW };
            input.rows * (own + input.node_call_work(node, node.inputs()[0].schema()))
        }
        _ => 0.0,
    }
}
