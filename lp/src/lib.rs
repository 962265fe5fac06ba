//! Shares a stage out among agents: rates, memory and sizes in, an allocation out.
//!
//! The stage's space is a unit square. It is cut into columns, each with a build of its own, and
//! each column's height is shared among the agents dealt to it. [`allocate`] works in three steps:
//! `grid` chooses who takes part and how many columns there are, `deal` gives each column its
//! agents, and `solve` sizes the columns and the shares so that all agents finish together.
//! If that costs too much, `budget` repeats them with fewer agents.

mod budget;
mod deal;
mod grid;
mod problem;
mod solve;
#[cfg(test)]
mod tests;

pub use problem::{Agent, Allocation, Column, Cost, Problem, Share, Uncached};

/// `None` if there are no agents. If no agent has the memory for even the narrowest column, the
/// largest are chosen anyway, because sizes are only estimates.
pub fn allocate(problem: &Problem, agents: &[Agent]) -> Option<Allocation> {
    let fastest = fastest(problem, agents)?;
    match problem.budget {
        Some(budget) if fastest.cost > budget => budget::fit(problem, agents, budget),
        _ => Some(fastest),
    }
}

fn fastest(problem: &Problem, agents: &[Agent]) -> Option<Allocation> {
    let grid = grid::choose(problem, agents)?;
    let teams = deal::deal(problem, agents, &grid);
    Some(solve::solve(problem, agents, &teams))
}
