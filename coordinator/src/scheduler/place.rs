//! Shares a column's rows among its team as regions.

use std::ops::Range;

use gleaner_protocol::{AgentId, Origin};

use super::{
    Scheduler,
    column::Region,
    stage::{Stage, transfer},
};

/// Bounds the pairs of an agent and a run of atoms that are looked at.
const MOST_PAIRS: usize = 200_000;

/// Each agent with its height.
type Team = Vec<(AgentId, f64)>;

impl Scheduler {
    /// Seats the column's agents. One that already has a seat takes its further columns as they
    /// come. `others` may join for the sake of what they have cached.
    pub(super) fn place(&self, stage: &mut Stage, column: usize, mut team: Team, others: &[AgentId]) {
        if stage.locality.is_none() || team.iter().any(|(agent, _)| stage.seats.contains_key(agent)) {
            return in_order(stage, column, &team);
        }
        let rows = 0..stage.rows.atoms();
        let most = team.iter().map(|&(agent, _)| stage.uncached(agent, &rows)).fold(0.0, f64::max);
        let pays = |&&id: &&AgentId| {
            let fetch = stage.entry(column, transfer) / self.link.bytes_per_second();
            let entry = stage.entry_seconds(&self.agents[&id], column) + fetch;
            entry < self.hurdle(most - stage.uncached(id, &rows) - stage.uncached_entry(id, column))
        };
        let outsiders = others.iter().filter(|&&id| team.iter().all(|member| member.0 != id));
        team.extend(outsiders.filter(pays).map(|&id| (id, 0.0)).collect::<Vec<_>>());
        by_cache(stage, column, team);
    }
}

fn in_order(stage: &mut Stage, column: usize, team: &Team) {
    let (mut start, mut bottom) = (0, 0.0);
    for (index, &(agent, height)) in team.iter().enumerate() {
        bottom += height;
        let end = if index + 1 == team.len() { stage.rows.atoms() } else { stage.rows.boundary(bottom) };
        let owner = Some(agent).filter(|id| !stage.seats.contains_key(id));
        if let Some(owner) = owner {
            stage.seat(owner, column);
        }
        if end > start {
            stage.columns[column].regions.push(Region { rows: start..end, owner, origin: Origin::Allocated });
            start = end;
        }
    }
}

/// Each atom goes to whoever lacks least of it, and the heights only settle ties. Stealing evens
/// out the rest, where that is worth a miss.
fn by_cache(stage: &mut Stage, column: usize, mut team: Team) {
    let atoms = stage.rows.atoms();
    let step = (atoms as usize * team.len()).div_ceil(MOST_PAIRS);
    let best = |rows: Range<u32>| {
        let lacks: Vec<f64> = team.iter().map(|&(agent, _)| stage.uncached(agent, &rows)).collect();
        let least = lacks.iter().copied().fold(f64::INFINITY, f64::min);
        (rows, (0..team.len()).filter(|&member| lacks[member] == least).collect::<Vec<_>>())
    };
    let mut runs: Vec<_> = (0..atoms).step_by(step).map(|start| best(start..atoms.min(start + step as u32))).collect();
    // Those with the least choice go first.
    runs.sort_by_key(|(_, members)| members.len());
    let mut owned = Vec::with_capacity(runs.len());
    let mut last = None;
    for (rows, members) in runs {
        let share = stage.rows.share(&rows);
        let goes_on = last.filter(|last| members.contains(last) && team[*last].1 > share / 2.0);
        let neediest = || members.iter().copied().rev().max_by(|&a, &b| team[a].1.total_cmp(&team[b].1));
        last = goes_on.or_else(neediest);
        let (agent, height) = &mut team[last.unwrap_or(0)];
        *height -= share;
        owned.push((rows, *agent));
    }
    owned.sort_by_key(|(rows, _)| rows.start);
    for run in owned.chunk_by(|a, b| a.1 == b.1) {
        let (rows, owner) = (run[0].0.start..run[run.len() - 1].0.end, run[0].1);
        if !stage.seats.contains_key(&owner) {
            stage.seat(owner, column);
        }
        stage.columns[column].regions.push(Region { rows, owner: Some(owner), origin: Origin::Allocated });
    }
}
