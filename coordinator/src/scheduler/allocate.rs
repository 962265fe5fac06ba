//! Puts a stage to the LP, and turns the answer into columns and regions of whole atoms.

use std::collections::BTreeMap;

use gleaner_lp::{self as lp, Allocation};
use gleaner_protocol::{AgentId, Origin, StageId};

use super::{
    Cost, Preview, Scheduler, Shape,
    agent::Agent,
    column::{Column, Region},
    stage::{Stage, memory, transfer, work},
};

/// Stands in for the pool in a preview while there is none.
const REFERENCE_AGENT: lp::Agent = lp::Agent { rate: 1.0, threads: 1, memory_bytes: f64::INFINITY };

impl Scheduler {
    /// What allocation would do now. With no usable agent, the time is one reference core's.
    pub fn preview(&self, shape: &Shape) -> Preview {
        let (ids, mut agents) = self.candidates(shape, |_, agent| agent.meets(&shape.needs));
        if agents.is_empty() {
            agents.push(REFERENCE_AGENT);
        }
        let Some(allocation) = self.solve(shape, &agents) else {
            return Preview { seconds: 0.0, columns: 1, shares: Vec::new() };
        };
        let mut shares = BTreeMap::new();
        for column in &allocation.columns {
            for (&id, height) in column.shares.iter().filter_map(|share| Some((ids.get(share.agent)?, share.height))) {
                *shares.entry(id).or_insert(0.0) += column.width * height;
            }
        }
        let columns = allocation.columns.len() as u32;
        Preview { seconds: allocation.seconds, columns, shares: shares.into_iter().collect() }
    }

    pub(super) fn allocate_waiting(&mut self) {
        let waiting = self.stages.iter().filter(|(_, stage)| stage.columns.is_empty());
        for id in waiting.map(|(&id, _)| id).collect::<Vec<StageId>>() {
            let stage = &self.stages[&id];
            let (ids, agents) = self.candidates(&stage.shape, |id, agent| stage.allows(id, agent));
            let Some(allocation) = self.solve(&stage.shape, &agents) else { continue };
            let Some(stage) = self.stages.get_mut(&id) else { continue };
            lay_out(stage, &allocation, &ids);
            let entry_bytes: f64 = stage.seats.values().map(|seat| stage.entry(seat.column, transfer)).sum();
            stage.began = self.now;
            stage.link_seconds = (entry_bytes + stage.stream(0, transfer)) / self.link.bytes_per_second();
            self.link.book(entry_bytes, self.now);
            tracing::debug!(stage = %id, agents = stage.seats.len(), columns = stage.columns.len(), "allocated");
        }
    }

    fn candidates(&self, shape: &Shape, allowed: impl Fn(AgentId, &Agent) -> bool) -> (Vec<AgentId>, Vec<lp::Agent>) {
        let usable = self.agents.iter().filter(|&(&id, agent)| !agent.stalled && allowed(id, agent));
        let describe = |agent: &Agent| lp::Agent {
            rate: agent.speed.rate(shape.kind) / self.bias.of(shape.kind),
            threads: agent.threads,
            memory_bytes: agent.memory.0 as f64,
        };
        let (ids, mut agents): (Vec<_>, Vec<_>) = usable.map(|(&id, agent)| (id, describe(agent))).unzip();
        if !self.policy.lp {
            let rate = agents.iter().map(|agent| agent.rate).sum::<f64>() / agents.len() as f64;
            agents.iter_mut().for_each(|agent| (agent.rate, agent.threads) = (rate, 1));
        }
        (ids, agents)
    }

    fn solve(&self, shape: &Shape, agents: &[lp::Agent]) -> Option<Allocation> {
        let cost = |cost: &Cost| lp::Cost { work: work(cost), transfer_bytes: transfer(cost) };
        let problem = lp::Problem {
            setup: cost(&shape.setup),
            build: cost(&shape.build),
            probe: cost(&shape.probe),
            area: cost(&shape.area),
            setup_memory_bytes: memory(&shape.setup),
            build_memory_bytes: memory(&shape.build),
            column_atoms: shape.columns.len(),
            row_atoms: shape.rows.len(),
            link_bytes_per_second: self.link.planned(agents.len()),
        };
        lp::allocate(&problem, agents)
    }
}

fn lay_out(stage: &mut Stage, allocation: &Allocation, ids: &[AgentId]) {
    let (mut start, mut right) = (0, 0.0);
    for (index, planned) in allocation.columns.iter().enumerate() {
        right += planned.width;
        let latest = stage.column_axis.atoms() - (allocation.columns.len() - 1 - index) as u32;
        let is_last = index + 1 == allocation.columns.len();
        let end = if is_last { latest } else { stage.column_axis.boundary(right).clamp(start + 1, latest) };
        let regions = regions(stage, index, &planned.shares, ids);
        stage.columns.push(Column::new(start..end, stage.column_axis.share(&(start..end)), regions));
        start = end;
    }
}

/// Seats the column's agents. One that already has a seat takes its further columns as they come.
fn regions(stage: &mut Stage, column: usize, shares: &[lp::Share], ids: &[AgentId]) -> Vec<Region> {
    let (mut start, mut bottom) = (0, 0.0);
    let mut regions = Vec::with_capacity(shares.len());
    for (index, share) in shares.iter().enumerate() {
        bottom += share.height;
        let end = if index + 1 == shares.len() { stage.rows.atoms() } else { stage.rows.boundary(bottom) };
        let owner = Some(ids[share.agent]).filter(|id| !stage.seats.contains_key(id));
        if let Some(owner) = owner {
            stage.seat(owner, column);
        }
        if end > start {
            regions.push(Region { rows: start..end, owner, origin: Origin::Allocated });
            start = end;
        }
    }
    regions
}
