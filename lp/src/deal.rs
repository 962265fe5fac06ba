//! Deals agents to columns.

use crate::{Agent, Problem, grid::Grid};

/// The agents of one column.
#[derive(Clone, Default)]
pub(crate) struct Team {
    pub(crate) agents: Vec<usize>,
    pub(crate) rate: f64,
    pub(crate) threads: f64,
    /// The widest column that every member has the memory for.
    pub(crate) widest: f64,
}

/// Makes the teams' rates as even as it can. With more columns than agents, each column gets one
/// agent, and the faster agents get more columns.
pub(crate) fn deal(problem: &Problem, agents: &[Agent], grid: &Grid) -> Vec<Team> {
    let mut teams = vec![Team { widest: 1.0, ..Team::default() }; grid.columns];
    let join = |team: &mut Team, agent: usize| {
        team.agents.push(agent);
        team.rate += agents[agent].rate;
        team.threads += f64::from(agents[agent].threads);
        team.widest = team.widest.min(problem.widest(agents[agent].memory_bytes));
    };
    if grid.columns <= grid.agents.len() {
        for &agent in &grid.agents {
            let weakest = least(teams.iter().map(|team| team.rate));
            join(&mut teams[weakest], agent);
        }
    } else {
        let mut turns = vec![0.0; grid.agents.len()];
        for team in &mut teams {
            let soonest = least(grid.agents.iter().zip(&turns).map(|(&a, turns)| (turns + 1.0) / agents[a].rate));
            turns[soonest] += 1.0;
            join(team, grid.agents[soonest]);
        }
    }
    teams
}

fn least(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(position, _)| position)
}
