//! Chooses who takes part and the number of columns, as if the columns' teams were alike.

use crate::{Agent, Problem};

/// Stealing cannot even out errors between columns, so each of the first few must save this much.
const COLUMN_RISK: f64 = 0.04;
/// Teams count as alike while the others have this part of the fastest agent's rate.
const WEAKEST_TEAM: f64 = 1.0 / 16.0;

pub(crate) struct Grid {
    /// Positions among all agents, fastest first.
    pub(crate) agents: Vec<usize>,
    pub(crate) columns: usize,
}

/// Tries each prefix of the agents sorted by rate, so a further agent is used only if it helps.
pub(crate) fn choose(problem: &Problem, agents: &[Agent]) -> Option<Grid> {
    let mut order: Vec<usize> = (0..agents.len()).collect();
    order.sort_by(|&a, &b| agents[b].rate.total_cmp(&agents[a].rate));
    let candidates = memory_floors(problem, agents).into_iter().map(|floor| {
        let able = order.iter().copied().filter(|&agent| agents[agent].memory_bytes >= floor).collect();
        best_prefix(problem, agents, able)
    });
    candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, grid)| grid)
}

/// One small agent would force narrow columns on all, so leaving the small ones out is tried too.
fn memory_floors(problem: &Problem, agents: &[Agent]) -> Vec<f64> {
    let mut sizes: Vec<f64> = agents.iter().map(|agent| agent.memory_bytes).collect();
    sizes.sort_by(f64::total_cmp);
    let Some(&largest) = sizes.last() else { return Vec::new() };
    let least = problem.setup_memory_bytes + problem.build_memory_bytes / problem.column_atoms.max(1) as f64;
    sizes.retain(|&size| size >= least.min(largest));
    let mut floors: Vec<f64> = (0..=4).map(|quartile| sizes[(sizes.len() - 1) * quartile / 4]).collect();
    floors.dedup_by_key(|floor| problem.widest(*floor));
    floors
}

fn best_prefix(problem: &Problem, agents: &[Agent], mut order: Vec<usize>) -> (f64, Grid) {
    let atoms = problem.column_atoms.max(1);
    let mut best = (f64::INFINITY, 1, 1);
    let mut prefix = Prefix { memory_bytes: f64::INFINITY, ..Prefix::default() };
    for &agent in &order {
        prefix.add(problem, &agents[agent]);
        let for_memory = ((1.0 / problem.widest(prefix.memory_bytes)).ceil() as usize).clamp(1, atoms);
        let for_everyone = prefix.count.div_ceil(problem.row_atoms.max(1));
        let teams = prefix.count.min(1 + ((prefix.rate / agents[order[0]].rate - 1.0) / WEAKEST_TEAM) as usize);
        for columns in for_memory.max(for_everyone)..=teams.clamp(for_memory, atoms) {
            let seconds = prefix.seconds(problem, columns) * (1.0 + COLUMN_RISK * columns.min(4) as f64);
            if seconds < best.0 * (1.0 - 1e-9) {
                best = (seconds, prefix.count, columns);
            }
        }
    }
    let (seconds, count, columns) = best;
    order.truncate(count);
    (seconds, Grid { agents: order, columns })
}

/// The fastest few agents, taken together.
#[derive(Default)]
struct Prefix {
    count: usize,
    rate: f64,
    threads: f64,
    /// Of the smallest.
    memory_bytes: f64,
    uncached_setup_bytes: f64,
    uncached_build_bytes: f64,
    cached_probe_bytes: f64,
}

impl Prefix {
    fn add(&mut self, problem: &Problem, agent: &Agent) {
        self.count += 1;
        self.rate += agent.rate;
        self.threads += f64::from(agent.threads);
        self.memory_bytes = self.memory_bytes.min(agent.memory_bytes);
        self.uncached_setup_bytes += agent.uncached.setup_bytes;
        self.uncached_build_bytes += agent.uncached.build_bytes;
        self.cached_probe_bytes += problem.cached(agent);
    }

    fn seconds(&self, problem: &Problem, columns: usize) -> f64 {
        let (count, columns) = (self.count as f64, columns as f64);
        let (entry, stream) = (problem.entry(1.0 / columns), problem.stream(1.0 / columns));
        let entries = count.max(columns);
        let work = entry.work * entries * self.threads / count + stream.work * columns;
        let uncached = self.uncached_setup_bytes + self.uncached_build_bytes * entries / (count * columns);
        let relayed = problem.relayed(count.min(columns), self.cached_probe_bytes);
        let (entry_bytes, stream_bytes) = (entry.transfer_bytes * entries, stream.transfer_bytes * columns);
        problem.seconds(work / self.rate, entry_bytes + uncached, stream_bytes + relayed)
    }
}
