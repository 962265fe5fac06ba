//! Puts a stage to the LP, and turns the answer into columns and regions of whole atoms.

use std::collections::BTreeMap;

use gleaner_lp::{self as lp, Allocation};
use gleaner_protocol::{AgentId, StageId};

use super::{
    Cost, Preview, Reads, Scheduler, Shape,
    agent::Agent,
    column::Column,
    locality::Locality,
    pace::special_rate,
    stage::{Stage, memory, transfer, work},
};

impl Scheduler {
    /// What allocation would do now. With no usable agent, the time is one reference core's.
    pub fn preview(&self, shape: &Shape) -> Preview {
        let mut stage = Stage::new(shape.clone(), Reads::default(), &self.bias, self.now);
        stage.choose_among(&self.agents);
        let (ids, mut agents) = self.candidates(&stage);
        if agents.is_empty() {
            agents.push(lp::Agent::REFERENCE);
        }
        let Some(allocation) = self.solve(&stage, &agents) else {
            return Preview { seconds: 0.0, cost: 0.0, columns: 1, shares: Vec::new() };
        };
        let mut shares = BTreeMap::new();
        for column in &allocation.columns {
            for (&id, height) in column.shares.iter().filter_map(|share| Some((ids.get(share.agent)?, share.height))) {
                *shares.entry(id).or_insert(0.0) += column.width * height;
            }
        }
        let columns = allocation.columns.len() as u32;
        Preview { seconds: allocation.seconds, cost: allocation.cost, columns, shares: shares.into_iter().collect() }
    }

    pub(super) fn allocate_waiting(&mut self) {
        let waiting = self.stages.iter().filter(|(_, stage)| stage.columns.is_empty());
        for id in waiting.map(|(&id, _)| id).collect::<Vec<StageId>>() {
            let stage = &self.stages[&id];
            let (ids, agents) = self.candidates(stage);
            let Some(allocation) = self.solve(stage, &agents) else { continue };
            let Some(mut stage) = self.stages.remove(&id) else { continue };
            self.lay_out(&mut stage, &allocation, &ids);
            let entry_bytes: f64 = stage.seats.values().map(|seat| stage.entry(seat.column, transfer)).sum();
            stage.began = self.now;
            let bytes = entry_bytes + stage.stream(0, transfer) + stage.uncached_as_allocated();
            stage.link_seconds = bytes / self.link.bytes_per_second();
            self.link.book(entry_bytes, self.now);
            tracing::debug!(stage = %id, agents = stage.seats.len(), columns = stage.columns.len(), "allocated");
            self.stages.insert(id, stage);
        }
    }

    fn candidates(&self, stage: &Stage) -> (Vec<AgentId>, Vec<lp::Agent>) {
        let usable = self.agents.iter().filter(|(_, agent)| !agent.stalled && stage.wants(agent));
        let Shape { kind, needs, .. } = &stage.shape;
        let describe = |agent: &Agent| lp::Agent {
            rate: match &needs.speciality {
                Some(speciality) => special_rate(agent, speciality, needs),
                None => agent.speed.rate(*kind) / self.bias.of(*kind),
            },
            threads: agent.threads,
            memory_bytes: agent.memory.0 as f64,
            price: agent.price * f64::from(agent.threads),
            uncached: stage.locality.as_ref().map(|locality| locality.uncached(agent.id)).unwrap_or_default(),
        };
        let (ids, mut agents): (Vec<_>, Vec<_>) = usable.map(|(&id, agent)| (id, describe(agent))).unzip();
        if !self.policy.lp {
            let rate = agents.iter().map(|agent| agent.rate).sum::<f64>() / agents.len() as f64;
            agents.iter_mut().for_each(|agent| (agent.rate, agent.threads) = (rate, 1));
        }
        (ids, agents)
    }

    fn solve(&self, stage: &Stage, agents: &[lp::Agent]) -> Option<Allocation> {
        let shape = &stage.shape;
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
            probe_file_bytes: stage.locality.as_ref().map_or(0.0, Locality::streamed_bytes),
            budget: shape.needs.budget,
        };
        lp::allocate(&problem, agents)
    }

    fn lay_out(&self, stage: &mut Stage, allocation: &Allocation, ids: &[AgentId]) {
        let (mut start, mut right) = (0, 0.0);
        for (index, planned) in allocation.columns.iter().enumerate() {
            right += planned.width;
            let latest = stage.column_axis.atoms() - (allocation.columns.len() - 1 - index) as u32;
            let is_last = index + 1 == allocation.columns.len();
            let end = if is_last { latest } else { stage.column_axis.boundary(right).clamp(start + 1, latest) };
            stage.columns.push(Column::new(start..end, stage.column_axis.share(&(start..end)), Vec::new()));
            let team = planned.shares.iter().map(|share| (ids[share.agent], share.height)).collect();
            self.place(stage, index, team, if allocation.columns.len() == 1 { ids } else { &[] });
            start = end;
        }
    }
}
