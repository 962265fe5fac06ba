//! What a client may ask: one statement, or a batch of them.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::error::Result;
use gleaner_protocol::transport::BatchUse;
use tokio::sync::Mutex;

use super::{
    Engine, Parameters,
    company::{Company, Turn},
    explain::{self, Pretence},
    query::{Answer, Query},
    running::Running,
    survey::OnAgents,
};
use crate::{
    batch::{Batch, Outcome, Site},
    catalog::examined_by,
    planner::Runner,
};

/// Has one answer.
pub(super) enum Asked {
    Sql(String, Parameters),
    /// The statement of this number, which must follow the one before it.
    InBatch(Arc<Mutex<Batch>>, usize),
    About(Batch, BatchUse),
}

impl From<String> for Asked {
    fn from(sql: String) -> Self {
        Self::Sql(sql, Parameters::default())
    }
}

impl Asked {
    pub(super) fn batch(statements: Vec<String>, wanted: BatchUse) -> Vec<Self> {
        if wanted != BatchUse::Run {
            return vec![Self::About(Batch::new(statements), wanted)];
        }
        let (count, batch) = (statements.len(), Arc::new(Mutex::new(Batch::new(statements))));
        (0..count).map(|number| Self::InBatch(batch.clone(), number)).collect()
    }
}

impl Engine {
    pub(super) fn site<'a>(&'a self, runner: &'a dyn Runner) -> Site<'a> {
        let (storage, spool) = (&self.worker.storage, &self.pool.spool);
        Site { catalog: &self.catalog, storage, spool, runner, pool: self.pool_model() }
    }
}

impl Query {
    pub(super) async fn respond(self: &Arc<Self>, engine: &Arc<Engine>, asked: Asked) -> Result<Answer> {
        let _shown = engine.pool.show(self.clone());
        let examiner = Arc::new(OnAgents { engine: engine.clone(), query: self.clone() });
        examined_by(examiner, self.reply(engine, asked)).await
    }

    async fn reply(&self, engine: &Arc<Engine>, asked: Asked) -> Result<Answer> {
        // A shared stage's cost is no one query's.
        let may_share = self.asker.budget.is_none();
        match asked {
            Asked::Sql(sql, parameters) if may_share && parameters.is_empty() => {
                match Company::join(engine, self, &sql).await {
                    Turn::Shared(rows) => Ok(Answer::Shared(rows)),
                    Turn::Alone(_held) => self.answer(engine, &sql, &parameters).await,
                }
            }
            Asked::Sql(sql, parameters) => self.answer(engine, &sql, &parameters).await,
            Asked::InBatch(batch, number) => {
                let (mut batch, running) = (batch.lock().await, Running::new(self, engine, false));
                if may_share && let Outcome::Shared(rows) = batch.outcome(number, &engine.site(&running)).await {
                    return Ok(Answer::Shared(rows));
                }
                self.answer(engine, batch.statement(number), &Parameters::default()).await
            }
            Asked::About(batch, BatchUse::Rewrite) => {
                let sql = StringArray::from(vec![batch.rewrite(&engine.catalog.session()).await?]);
                Ok(Answer::Batch(RecordBatch::try_from_iter([("sql", Arc::new(sql) as _)])?))
            }
            Asked::About(batch, wanted) => {
                explain::as_batch(self.explain(engine, batch, wanted == BatchUse::Analyze).await).map(Answer::Batch)
            }
        }
    }

    /// What is shared, and its stages. A statement that would run alone is not run.
    async fn explain(&self, engine: &Engine, mut batch: Batch, in_earnest: bool) -> Vec<String> {
        let (running, mut lines) = (Running::new(self, engine, in_earnest), Vec::new());
        for number in 0..batch.count() {
            let pretence = Pretence::new(&engine.pool, &running);
            let outcome = batch.outcome(number, &engine.site(if in_earnest { &running } else { &pretence })).await;
            let is_new = !batch.notes.is_empty();
            lines.append(&mut batch.notes);
            match outcome {
                Outcome::Alone(why) => lines.push(format!("statement {}: alone: {why}", number + 1)),
                Outcome::Shared(_) if is_new && !in_earnest => lines.extend(pretence.into_lines()),
                Outcome::Shared(_) => {}
            }
        }
        if let Some(volumes) = &running.volumes {
            let volumes = std::mem::take(&mut *volumes.lock());
            lines.extend(explain::analysis(&self.report(&engine.pool), &engine.pool.agents(), volumes));
        }
        lines
    }
}
