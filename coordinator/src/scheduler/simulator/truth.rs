//! What a submitted stage's units really cost and do.

use gleaner_protocol::{Failure, Unit};

use super::scenario::{Flaw, Hardware, Job};
use crate::scheduler::{Cost, Shape};

/// An agent's CPU time for starting a unit and sending its output.
pub(super) const OVERHEAD_WORK: f64 = 0.0005;

pub(super) struct Truth<'a> {
    pub(super) job: &'a Job,
    /// Each row atom's true share of the work.
    rows: Vec<f64>,
}

/// What one phase of a unit takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    pub(super) work: f64,
    pub(super) bytes: f64,
    memory: f64,
}

impl<'a> Truth<'a> {
    pub(super) fn new(job: &'a Job, random: &mut fastrand::Rng) -> Self {
        let vary = |share: &f64| share * (1.0 + job.spread * (2.0 * random.f64() - 1.0));
        let mut rows: Vec<f64> = job.shape.rows.iter().map(vary).collect();
        let total: f64 = rows.iter().sum();
        rows.iter_mut().for_each(|share| *share /= total);
        if let Some((row, Flaw::Heavy(times))) = job.flaw {
            rows[row as usize] *= times;
        }
        Self { job, rows }
    }

    fn demand(&self, fixed: &Cost, scaled: &Cost, unit: &Unit, height: f64) -> Demand {
        let width: f64 = self.job.shape.columns[unit.columns.start as usize..unit.columns.end as usize].iter().sum();
        let total = |fixed: f64, scaled: f64| (fixed + scaled * width) * height;
        Demand {
            work: total(fixed.work, scaled.work) * self.job.error,
            bytes: total(fixed.transfer.0 as f64, scaled.transfer.0 as f64),
            memory: total(fixed.memory.0 as f64, scaled.memory.0 as f64) * self.job.memory_error,
        }
    }

    pub(super) fn entry(&self, unit: &Unit) -> Demand {
        self.demand(&self.job.shape.setup, &self.job.shape.build, unit, 1.0)
    }

    pub(super) fn stream(&self, unit: &Unit) -> Demand {
        let height = self.rows[unit.rows.start as usize..unit.rows.end as usize].iter().sum();
        let demand = self.demand(&self.job.shape.probe, &self.job.shape.area, unit, height);
        Demand { work: demand.work + OVERHEAD_WORK, ..demand }
    }

    pub(super) fn has(&self, unit: &Unit, flaw: Flaw) -> bool {
        self.job.flaw.is_some_and(|(row, its)| its == flaw && unit.rows.contains(&row))
    }

    pub(super) fn failure(&self, unit: &Unit, hardware: &Hardware) -> Option<Failure> {
        if self.job.needs_mount && !hardware.has_mount {
            Some(Failure::Machine("no mount".into()))
        } else if self.entry(unit).memory + self.stream(unit).memory > hardware.memory.0 as f64 {
            Some(Failure::Memory("no memory".into()))
        } else {
            self.has(unit, Flaw::BadCast).then(|| Failure::Query("bad cast".into()))
        }
    }

    pub(super) fn is_eligible(&self, hardware: &Hardware) -> bool {
        let needs = &self.job.shape.needs;
        hardware.memory >= needs.memory && needs.abilities.iter().all(|ability| hardware.has(ability))
    }

    pub(super) fn avoids(&self, hardware: &Hardware) -> bool {
        self.job.shape.needs.avoids.iter().any(|ability| hardware.has(ability))
    }

    pub(super) fn is_on_gpu(&self, hardware: &Hardware) -> bool {
        hardware.gpu > 0.0 && self.job.shape.needs.gpu_rate > 0.0
    }

    /// Whether the machine could run the whole stage, an atom at a time.
    pub(super) fn suits(&self, hardware: &Hardware) -> bool {
        let Shape { columns, .. } = &self.job.shape;
        let largest = |shares: &[f64]| {
            let atom = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap() as u32;
            atom..atom + 1
        };
        let unit = Unit { columns: largest(columns), rows: largest(&self.rows) };
        matches!(self.failure(&unit, hardware), None | Some(Failure::Query(_)))
    }
}
