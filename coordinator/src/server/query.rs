//! One statement's run: parsing, then each of its stages on the pool or on the coordinator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use arrow::array::{RecordBatch, UInt64Array};
use async_trait::async_trait;
use datafusion::{
    common::{not_impl_err, runtime::SpawnedTask, tree_node::TreeNode},
    error::Result,
    logical_expr::LogicalPlan,
};
use gleaner_operators::{PreparedStage, encode_plan, external, run_unit};
use gleaner_protocol::{
    ClientId, Failure, OutputSpec, Progress, QueryId, QueryReport, StageId, StageReport, StageSpec,
};
use parking_lot::Mutex;
use tracing::Instrument;

use super::{
    AgentLink, Engine,
    agent_link::SpoolUpload,
    explain::{self, Pretence},
    pool::{Finished, Pool},
    screen::{screen_plan, screen_statement},
};
use crate::planner::{Planner, Runner, Spooled, Stage};

pub(super) enum Answer {
    Nothing,
    Batch(RecordBatch),
    Spooled(Arc<Spooled>),
}

/// Who sent a statement, and on what terms.
#[derive(Clone, Debug)]
pub struct Asker {
    pub client: ClientId,
    pub name: String,
    pub is_admin: bool,
    /// The most that the agents' time may cost, at their prices.
    pub budget: Option<f64>,
}

pub(super) struct Query {
    pub(super) id: QueryId,
    pub(super) asker: Asker,
    /// On the pool's clock.
    began: Duration,
    on_agents: Mutex<BTreeSet<StageId>>,
    reports: Mutex<Vec<StageReport>>,
}

impl Query {
    pub(super) fn new(id: QueryId, asker: Asker, pool: &Pool) -> Self {
        Self { id, asker, began: pool.now(), on_agents: Mutex::default(), reports: Mutex::default() }
    }

    pub(super) fn seconds(&self, pool: &Pool) -> f64 {
        (pool.now() - self.began).as_secs_f64()
    }

    pub(super) fn progress(&self, pool: &Pool) -> Progress {
        let running: Vec<_> = self.on_agents.lock().iter().filter_map(|&stage| pool.progress(stage)).collect();
        let agents = pool.agents();
        let waiting = match agents.len() {
            _ if running.is_empty() || agents.iter().any(|agent| !agent.stalled) => None,
            0 => Some("waiting for an agent: none is connected".to_owned()),
            _ => Some("waiting for an agent: none is answering".to_owned()),
        };
        let fraction = running.iter().sum::<f64>() / running.len().max(1) as f64;
        Progress { stages_done: self.reports.lock().len() as u32, fraction, waiting }
    }

    pub(super) fn report(&self, pool: &Pool) -> QueryReport {
        let mut stages = self.reports.lock().clone();
        stages.sort_by_key(|stage| stage.id);
        QueryReport { seconds: self.seconds(pool), stages }
    }

    pub(super) async fn answer(&self, engine: &Engine, sql: &str) -> Result<Answer> {
        let session = engine.catalog.session();
        let statement = session.sql_to_statement(sql, &session.config_options().sql_parser.dialect)?;
        screen_statement(&statement)?;
        let plan = session.statement_to_plan(statement).await?;
        screen_plan(&plan)?;
        let (running, pretence) = (Running { query: self, engine }, Pretence::new(&engine.pool));
        let run = async |plan: &LogicalPlan, runner: &dyn Runner, output: OutputSpec| {
            use LogicalPlan::{Copy, Ddl, Dml, Statement};
            if plan.exists(|node| Ok(matches!(node, Copy(_) | Ddl(_) | Dml(_) | Statement(_))))? {
                return not_impl_err!("this statement: {}", plan.display());
            }
            Planner::new(&session, &engine.worker.storage, runner, engine.pool_model()).run(plan.clone(), output).await
        };
        if engine.catalog.declare(&plan).await? {
            return Ok(Answer::Nothing);
        }
        if let Some(write) = engine.catalog.begin_write(&plan)? {
            let rows = run(write.query, &running, OutputSpec::File(write.encoding)).await?;
            tokio::task::block_in_place(|| engine.catalog.finish_write(write, &rows))?;
            let count = Arc::new(UInt64Array::from(vec![rows.rows()]));
            return Ok(Answer::Batch(RecordBatch::try_from_iter([("count", count as _)])?));
        }
        let lines = match &plan {
            LogicalPlan::Explain(explained) => {
                run(&explained.plan, &pretence, OutputSpec::Rows).await?;
                pretence.into_lines()
            }
            LogicalPlan::Analyze(analyzed) => {
                run(&analyzed.input, &running, OutputSpec::Rows).await?;
                explain::analysis(&self.report(&engine.pool), &engine.pool.agents())
            }
            query => return run(query, &running, OutputSpec::Rows).await.map(Answer::Spooled),
        };
        explain::as_batch(lines).map(Answer::Batch)
    }
}

struct Running<'a> {
    query: &'a Query,
    engine: &'a Engine,
}

impl Running<'_> {
    async fn run_here(&self, stage: &Stage) -> Result<Finished> {
        let prepared = PreparedStage::single(stage.plan.clone(), stage.inputs(), stage.output.clone());
        let (link, worker, unit) =
            (Arc::new(AgentLink::own(self.engine)), self.engine.worker(), stage.unit(stage.whole()));
        let mut upload = SpoolUpload { writer: self.engine.pool.spool.writer(), delivery: None };
        let task = async move {
            let usage = run_unit(&worker, &prepared, &unit, link, &mut upload).await?;
            let object = upload.writer.finish().map_err(external)?;
            Ok(Finished { objects: vec![(unit.unit, object)], usages: vec![usage], attempts: Vec::new() })
        };
        SpawnedTask::spawn(task.in_current_span()).join().await.map_err(external)?
    }
}

#[async_trait]
impl Runner for Running<'_> {
    async fn run(&self, mut stage: Stage) -> Result<Arc<Spooled>> {
        let Self { query, engine } = self;
        let (id, start) = (engine.pool.next_stage(), query.seconds(&engine.pool));
        let span = tracing::info_span!("stage", %id);
        let shipped = (!stage.is_local).then(|| encode_plan(stage.plan.clone(), &engine.worker));
        if let Some(Err(cause)) = &shipped {
            span.in_scope(|| tracing::info!(%cause, "cannot be shipped"));
            stage.axes = "one unit: its plan cannot be sent to agents".into();
        }
        let stage = Arc::new(stage);
        let mut finished = match shipped {
            Some(Ok(plan)) => {
                let spec =
                    StageSpec { id, query: query.id, plan, inputs: stage.inputs(), output: stage.output.clone() };
                query.on_agents.lock().insert(id);
                let finished = engine.pool.run(stage.clone(), spec, query.asker.client).instrument(span).await;
                query.on_agents.lock().remove(&id);
                finished.map_err(|why| external(Failure::Query(why)))?
            }
            _ => self.run_here(&stage).instrument(span).await?,
        };
        let began = query.began.as_secs_f64();
        for attempt in &mut finished.attempts {
            (attempt.start, attempt.end) = (attempt.start.map(|start| start - began), attempt.end - began);
        }
        let output = engine.pool.publish(stage.spooled(id, finished.objects));
        let mut functions = Vec::new();
        finished.usages.iter().flat_map(|usage| &usage.functions).for_each(|used| used.add_to(&mut functions));
        query.reports.lock().push(StageReport {
            id,
            tables: stage.tables(),
            axes: stage.axes.clone(),
            start,
            end: query.seconds(&engine.pool),
            rows: output.rows(),
            bytes: output.bytes,
            functions,
            attempts: finished.attempts,
        });
        Ok(output)
    }
}
