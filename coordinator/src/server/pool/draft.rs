//! A stage's report while it is being written. Times come in on the pool's clock, and are kept on the query's.

use std::time::Duration;

use gleaner_protocol::{AttemptReport, ByteCount, StageId, StageReport, StageState};
use parking_lot::Mutex;

use crate::planner::Stage;

pub(in crate::server) struct Draft {
    pub(in crate::server) id: StageId,
    query_began: f64,
    report: Mutex<StageReport>,
}

impl Draft {
    pub(in crate::server) fn new(id: StageId, stage: &Stage, query_began: Duration, now: Duration) -> Self {
        let start = (now - query_began).as_secs_f64();
        let report = StageReport {
            id,
            tables: stage.tables(),
            axes: stage.axes.clone(),
            space: stage.whole(),
            state: StageState::Running,
            start,
            end: start,
            rows: 0,
            bytes: ByteCount(0),
            functions: Vec::new(),
            attempts: Vec::new(),
        };
        Self { id, query_began: query_began.as_secs_f64(), report: Mutex::new(report) }
    }

    fn rebased(&self, attempt: AttemptReport) -> AttemptReport {
        let (start, end) = (attempt.start.map(|start| start - self.query_began), attempt.end - self.query_began);
        AttemptReport { start, end, ..attempt }
    }

    pub(super) fn add(&self, attempt: AttemptReport) {
        self.report.lock().attempts.push(self.rebased(attempt));
    }

    /// Of the attempts that have ended.
    pub(in crate::server) fn cost(&self) -> f64 {
        self.report.lock().attempts.iter().map(|attempt| attempt.cost).sum()
    }

    /// Only the first end counts.
    pub(in crate::server) fn end(&self, state: StageState, now: Duration) {
        let mut report = self.report.lock();
        if report.state == StageState::Running {
            (report.state, report.end) = (state, now.as_secs_f64() - self.query_began);
        }
    }

    pub(in crate::server) fn report(&self) -> StageReport {
        self.report.lock().clone()
    }

    pub(super) fn so_far(&self, open: impl Iterator<Item = AttemptReport>, now: Duration) -> StageReport {
        let mut report = self.report();
        if report.state == StageState::Running {
            report.end = now.as_secs_f64() - self.query_began;
        }
        report.attempts.extend(open.map(|attempt| self.rebased(attempt)));
        report
    }

    pub(super) fn attempts(&self) -> usize {
        self.report.lock().attempts.len()
    }
}
