//! What a query has out on one stage: a part of its budget, and a report that is not finished.

use std::sync::Arc;

use gleaner_protocol::{StageId, StageReport, StageState, Usage};

use super::Running;
use crate::{
    planner::{Spooled, Stage},
    server::pool::Draft,
};

/// However the stage ends, dropping this gives back what it did not spend.
pub(super) struct Account<'a> {
    running: &'a Running<'a>,
    allowed: f64,
    pub(super) draft: Arc<Draft>,
}

impl<'a> Account<'a> {
    /// Tells a stage that runs on agents what it may spend.
    pub(super) fn open(running: &'a Running<'a>, id: StageId, stage: &mut Stage, on_agents: bool) -> Self {
        let Running { query, engine, budget, .. } = running;
        stage.shape.needs.budget = on_agents.then(|| budget.allow(stage.work())).flatten();
        let draft = Arc::new(Draft::new(id, stage, query.began, engine.pool.now()));
        query.drafts.lock().insert(id, draft.clone());
        Self { running, allowed: stage.shape.needs.budget.unwrap_or(0.0), draft }
    }

    pub(super) fn close(self, output: &Spooled, usages: &[Usage]) -> StageReport {
        let mut functions = Vec::new();
        usages.iter().flat_map(|usage| &usage.functions).for_each(|used| used.add_to(&mut functions));
        self.draft.end(StageState::Done, self.running.engine.pool.now());
        StageReport { rows: output.rows(), bytes: output.bytes, functions, ..self.draft.report() }
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        self.running.budget.give_back(self.allowed - self.draft.cost());
        self.draft.end(StageState::Stopped, self.running.engine.pool.now());
    }
}
