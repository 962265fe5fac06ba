//! When a column's regions will be finished, if each atom goes to whoever would finish it first.
//!
//! This one figure sizes units, keeps a slow agent off the last atoms, and tells an idle agent
//! whether entering the column would pay.

use gleaner_protocol::StageId;

use super::{
    Scheduler,
    agent::Agent,
    stage::{LEAST_WORK, Stage, work},
};

#[derive(Clone, Copy, Default)]
pub(super) struct Horizon {
    /// Infinite if no agent works in the column.
    pub(super) time: f64,
    /// Of the atoms in its regions: their share of the axis, and their mean estimated work.
    pub(super) height: f64,
    pub(super) atom_work: f64,
    pub(super) members: usize,
}

/// An agent that works in a column.
struct Member {
    ready: f64,
    atom_seconds: f64,
    threads: f64,
    is_new: bool,
}

impl Scheduler {
    pub(super) fn survey(&mut self, id: StageId) {
        let Some(stage) = self.stages.get_mut(&id) else { return };
        for column in 0..stage.columns.len() {
            let regions = &stage.columns[column].regions;
            let atoms = regions.iter().map(|region| region.rows.len()).sum::<usize>() as f64;
            if atoms == 0.0 {
                stage.columns[column].horizon = Horizon::default();
                continue;
            }
            let height: f64 = regions.iter().map(|region| stage.rows.share(&region.rows)).sum();
            let least = if stage.paces.is_some() { LEAST_WORK } else { 1e-7 };
            let atom_work = (stage.stream(column, work) * height / atoms).max(least);
            let mut members: Vec<Member> = (stage.seats.iter())
                .filter(|(_, seat)| seat.column == column)
                .filter_map(|(agent, _)| self.agents.get_key_value(agent))
                .filter(|(_, agent)| agent.can_work_in(id, column) && stage.allows(agent))
                .map(|(&id, agent)| member(stage, agent, stage.wait_to_enter(id, agent, column), atom_work))
                .collect();
            // Nobody should stand back for an agent whose rate is a guess, and which may be loading.
            if members.iter().any(|member| !member.is_new) {
                members.retain(|member| !member.is_new);
            }
            let time = finish(&members, atoms, self.now);
            stage.columns[column].horizon = Horizon { time, height, atom_work, members: members.len() };
        }
    }
}

fn member(stage: &Stage, agent: &Agent, wait: f64, atom_work: f64) -> Member {
    let atom_seconds = stage.stream_seconds(agent, atom_work).max(1e-7);
    Member {
        ready: agent.mean_free + wait,
        atom_seconds,
        threads: f64::from(agent.threads),
        is_new: stage.is_new_to(agent),
    }
}

/// Never too early, so some member always finds that it can finish an atom in time.
fn finish(members: &[Member], atoms: f64, now: f64) -> f64 {
    let alone = |member: &Member| member.ready + (atoms / member.threads).ceil() * member.atom_seconds;
    let (mut early, mut enough) = (now, members.iter().map(alone).fold(f64::INFINITY, f64::min));
    if members.len() > 1 {
        for _ in 0..8 + members.len().ilog2() {
            let time = early.midpoint(enough);
            // The cast rounds down, and takes a member that is not ready by then as none.
            let done = |member: &Member| ((time - member.ready) / member.atom_seconds) as u32 as f64 * member.threads;
            *(if members.iter().map(done).sum::<f64>() >= atoms { &mut enough } else { &mut early }) = time;
        }
    }
    enough + 1e-6
}
