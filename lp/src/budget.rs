//! Keeps an allocation's cost within the budget.
//!
//! The constraint is `sum of price_i * busy_i <= budget`. The least time under it has the agents
//! that are cheapest for their work busy throughout, one more busy for part of the time, and the
//! rest idle. So one number describes the answer, and bisection finds it.

use crate::{Agent, Allocation, Problem, fastest};

const BISECTIONS: u32 = 10;

/// The cheapest agent alone, if even that costs too much.
pub(crate) fn fit(problem: &Problem, agents: &[Agent], budget: f64) -> Option<Allocation> {
    let alone = |&agent: &Agent| fastest(problem, &[agent]).map_or(0.0, |allocation| allocation.cost);
    let mut order: Vec<(f64, usize)> = agents.iter().map(alone).zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0).then(agents[b.1].rate.total_cmp(&agents[a.1].rate)));
    // An agent that is busy for part of the time is a slower one at a lower price.
    let with = |count: f64| {
        let duties = (0..count.ceil() as usize).map(|nth| (agents[order[nth].1], (count - nth as f64).min(1.0)));
        let part_time =
            |(agent, duty): (Agent, f64)| Agent { rate: agent.rate * duty, price: agent.price * duty, ..agent };
        fastest(problem, &duties.map(part_time).collect::<Vec<_>>())
    };
    let (mut best, mut fits, mut too_many) = (with(1.0)?, 1.0f64, agents.len() as f64);
    for _ in 0..BISECTIONS + agents.len().ilog2() {
        let count = fits.midpoint(too_many);
        match with(count).filter(|allocation| allocation.cost <= budget) {
            Some(allocation) => (best, fits) = (allocation, count),
            None => too_many = count,
        }
    }
    best.columns.iter_mut().flat_map(|column| &mut column.shares).for_each(|share| share.agent = order[share.agent].1);
    Some(best)
}
