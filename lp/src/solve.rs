//! Sizes the columns and the shares.
//!
//! Agent `i` of column `j` must finish by `T`:
//! `threads_i * entry(w_j) + stream(w_j) * h_i <= rate_i * T`. A column's heights sum to 1, so
//! adding up its agents' constraints removes them, and leaves one that is linear in `w_j` even
//! when cost goes by area. A second keeps the slowest builder's height from going negative. The
//! programme therefore grows with the columns and not with the pool, and the heights follow from
//! its answer.

use good_lp::{Expression, ProblemVariables, Solution, SolverModel, constraint, microlp, variable};

use crate::{Agent, Allocation, Column, Problem, Share, deal::Team};

/// Bounds the solver's time without reading a clock.
const MOST_SOLVED_COLUMNS: usize = 200;

pub(crate) fn solve(problem: &Problem, agents: &[Agent], teams: &[Team]) -> Allocation {
    let widths = solve_widths(problem, agents, teams).unwrap_or_else(|| vec![1.0 / teams.len() as f64; teams.len()]);
    let columns: Vec<Column> = (teams.iter().zip(widths))
        .map(|(team, width)| Column { width, shares: shares(problem, agents, team, width) })
        .collect();
    appraise(problem, agents, columns)
}

/// `None` where equal widths are the answer or have to do.
fn solve_widths(problem: &Problem, agents: &[Agent], teams: &[Team]) -> Option<Vec<f64>> {
    if !(2..=MOST_SOLVED_COLUMNS).contains(&teams.len()) || takes_turns(teams) {
        return None;
    }
    // Widths are counted in equal widths and time in the first team's time at one, so both are near 1.
    let count = teams.len() as f64;
    let tick = team_seconds(problem, &teams[0], 1.0 / count);
    if !tick.is_normal() {
        return None;
    }
    let mut variables = ProblemVariables::new();
    let time = variables.add(variable().min(0));
    let narrowest = count / problem.column_atoms as f64;
    let widths: Vec<_> = (teams.iter())
        .map(|team| variables.add(variable().min(narrowest).max((team.widest * count).max(narrowest))))
        .collect();
    let mut model = variables.minimise(time).using(microlp);
    model.add_constraint(constraint!(widths.iter().sum::<Expression>() == count));
    for (team, &width) in teams.iter().zip(&widths) {
        let mut by_time = |seconds: &dyn Fn(f64) -> f64| {
            let (fixed, slope) = (seconds(0.0) / tick, (seconds(1.0) - seconds(0.0)) / (tick * count));
            model.add_constraint(constraint!(slope * width + fixed <= time));
        };
        by_time(&|width| team_seconds(problem, team, width));
        if team.agents.len() > 1 {
            let slowest = team.agents.iter().map(|&agent| thread_rate(&agents[agent])).fold(f64::INFINITY, f64::min);
            by_time(&|width| problem.entry(width).work / slowest);
        }
    }
    let solution = model.solve().ok()?;
    Some(widths.iter().map(|&width| solution.value(width) / count).collect())
}

fn takes_turns(teams: &[Team]) -> bool {
    let mut firsts: Vec<usize> = teams.iter().map(|team| team.agents[0]).collect();
    firsts.sort_unstable();
    firsts.windows(2).any(|pair| pair[0] == pair[1])
}

fn thread_rate(agent: &Agent) -> f64 {
    agent.rate / f64::from(agent.threads)
}

fn team_seconds(problem: &Problem, team: &Team, width: f64) -> f64 {
    (team.threads * problem.entry(width).work + problem.stream(width).work) / team.rate
}

/// Each agent's height is what it can stream between finishing its build and the team's end.
fn shares(problem: &Problem, agents: &[Agent], team: &Team, width: f64) -> Vec<Share> {
    let (end, entry) = (team_seconds(problem, team, width), problem.entry(width).work);
    let share =
        |&agent: &usize| Share { agent, height: agents[agent].rate * (end - entry / thread_rate(&agents[agent])) };
    let mut shares: Vec<Share> = team.agents.iter().map(share).filter(|share| share.height > 0.0).collect();
    if shares.is_empty() {
        shares.push(Share { agent: team.agents[0], height: 1.0 });
    }
    let total: f64 = shares.iter().map(|share| share.height).sum();
    shares.iter_mut().for_each(|share| share.height /= total);
    shares
}

fn appraise(problem: &Problem, agents: &[Agent], columns: Vec<Column>) -> Allocation {
    let mut busy = vec![0.0; agents.len()];
    let (mut entry_bytes, mut stream_bytes) = (0.0, 0.0);
    for column in &columns {
        let (entry, stream) = (problem.entry(column.width), problem.stream(column.width));
        entry_bytes += entry.transfer_bytes * column.shares.len() as f64;
        stream_bytes += stream.transfer_bytes;
        for share in &column.shares {
            let agent = &agents[share.agent];
            entry_bytes += agent.uncached.build_bytes * column.width;
            busy[share.agent] += entry.work / thread_rate(agent) + stream.work * share.height / agent.rate;
        }
    }
    let used = || agents.iter().zip(&busy).filter(|(_, busy)| **busy > 0.0);
    entry_bytes += used().map(|(agent, _)| agent.uncached.setup_bytes).sum::<f64>();
    let cached = used().map(|(agent, _)| problem.cached(agent)).sum();
    stream_bytes += problem.relayed(used().count().min(columns.len()) as f64, cached);
    let computing = busy.iter().copied().fold(0.0, f64::max);
    let seconds = problem.seconds(computing, entry_bytes, stream_bytes);
    // A thread that waits for the link is paid for too.
    let cost = used().fold(0.0, |cost, (agent, busy)| cost + agent.price * seconds * busy / computing);
    Allocation { seconds, cost, columns }
}
