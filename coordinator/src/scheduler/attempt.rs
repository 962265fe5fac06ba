//! One run of one unit, and when it should end.

use gleaner_protocol::{AttemptId, StageId, Unit};

use super::{agent::Agent, axis::overlap, stage::Stage};

/// An attempt is late once it has run for this many times its estimate, plus the grace.
const PATIENCE: f64 = 1.5;
/// A healthy agent under a CPU quota stands still for most of this.
const GRACE_SECONDS: f64 = 0.02;
/// How far off an estimate may be before any unit of its stage has finished.
const UNLEARNT_PATIENCE: f64 = 5.0;
/// A speciality's first units may be loading a model, and their estimate says little.
const LOADING_SECONDS: f64 = 1.0;
/// When a copy is late too, the unit is probably just large, and a further copy would not help.
const PATIENCE_PER_RIVAL: f64 = 3.0;
/// So many agents may vanish under one atom before it is held to have killed them.
pub(super) const STRIKES: usize = 3;

pub(super) struct Attempt {
    pub(super) id: AttemptId,
    pub(super) stage: StageId,
    pub(super) column: usize,
    pub(super) unit: Unit,
    /// It builds its column's hash tables, or waits for them.
    pub(super) enters: bool,
    /// It is among its agent's first at the stage's speciality.
    pub(super) may_load: bool,
    /// How long it should wait for files to come through the relay.
    pub(super) relay_seconds: f64,
    /// Its atoms are also in a region or in other attempts.
    pub(super) spare: bool,
    /// How many late attempts at its atoms were running when it was sent.
    pub(super) rivals: i32,
    /// When it got a thread, as far as can be told from the agent's queue being first in, first out.
    pub(super) started: Option<f64>,
    /// The agent itself said that it started.
    pub(super) confirmed: bool,
    pub(super) outlook: Outlook,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
    pub(super) finish: f64,
    pub(super) late: bool,
}

impl Attempt {
    pub(super) fn overlaps(&self, stage: StageId, unit: &Unit) -> bool {
        self.stage == stage && intersect(&self.unit, unit)
    }

    pub(super) fn expected_seconds(&self, stage: &Stage, agent: &Agent) -> f64 {
        let entry = if self.enters { stage.entry_seconds(agent, self.column) } else { 0.0 };
        entry + self.relay_seconds + stage.unit_seconds(agent, stage.unit_work(self.column, &self.unit.rows))
    }

    /// For an attempt that has been running since `started`. The further past its estimate it is,
    /// the longer it is expected to go on.
    pub(super) fn outlook(&self, stage: &Stage, agent: &Agent, started: f64, now: f64) -> Outlook {
        let (expected, elapsed) = (self.expected_seconds(stage, agent), now - started);
        let doubted = match (stage.is_learnt(), stage.seats.len()) {
            (true, _) => expected,
            (false, _) if stage.paces.is_some() => expected + LOADING_SECONDS + stage.link_seconds,
            (false, 0..=1) => expected * UNLEARNT_PATIENCE + stage.link_seconds,
            // If several agents have all finished nothing, the estimate is the likelier culprit.
            (false, _) => expected * UNLEARNT_PATIENCE.powi(2) + stage.link_seconds,
        };
        let late = elapsed > doubted * PATIENCE * PATIENCE_PER_RIVAL.powi(self.rivals) + GRACE_SECONDS;
        let left = match (late, stage.is_learnt()) {
            (true, _) => elapsed,
            (false, true) => (expected - elapsed).abs(),
            // Another agent would overrun a wrong estimate just as far.
            (false, false) => (expected - elapsed).max(0.0),
        };
        Outlook { finish: now + left, late }
    }
}

fn intersect(a: &Unit, b: &Unit) -> bool {
    overlap(&a.rows, &b.rows) && overlap(&a.columns, &b.columns)
}

/// The most of `units` that share any one atom of `within`.
pub(super) fn depth<'a>(units: impl Iterator<Item = &'a Unit>, within: &Unit) -> usize {
    let units: Vec<&Unit> = units.filter(|unit| intersect(unit, within)).collect();
    // Boxes that share an atom share the one at the latest of their starts on each axis.
    let corners = units.iter().flat_map(|a| units.iter().map(|b| (a.columns.start, b.rows.start)));
    let covering = |(column, row): (u32, u32)| {
        let (column, row) = (column.max(within.columns.start), row.max(within.rows.start));
        units.iter().filter(|unit| unit.columns.contains(&column) && unit.rows.contains(&row)).count()
    };
    corners.map(covering).max().unwrap_or(0)
}
