//! Runs a query's stages, each on the pool or on the coordinator.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    common::{exec_err, runtime::SpawnedTask},
    error::Result,
};
use gleaner_functions::Definition;
use gleaner_operators::{PreparedStage, encode_plan, external, run_unit};
use gleaner_protocol::{AgentStatus, ByteCount, Failure, FunctionUse, QueryId, StageId, StageReport, StageSpec};
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tracing::Instrument;

use super::{
    AgentLink, Engine, agent_link::SpoolUpload, budget::Budget, explain::Volumes, exporters::Visit, pool::Finished,
    query::Query, unmet::unmet,
};
use crate::planner::{Measure, Runner, Spooled, Stage};

pub(super) struct Running<'a> {
    query: &'a Query,
    engine: &'a Engine,
    pub(super) budget: Budget,
    /// Each stage's measured volumes, if they are asked for.
    pub(super) volumes: Option<Mutex<HashMap<StageId, Volumes>>>,
    visits: AsyncMutex<HashMap<String, Visit>>,
}

fn measure_key(function: &Definition) -> String {
    function.version().0.iter().fold("function ".to_owned(), |key, byte| format!("{key}{byte:02x}"))
}

impl<'a> Running<'a> {
    pub(super) fn new(query: &'a Query, engine: &'a Engine, metered: bool) -> Self {
        let budget = Budget::new(query.asker.budget);
        Self { query, engine, budget, volumes: metered.then(Mutex::default), visits: AsyncMutex::default() }
    }

    async fn run_here(&self, stage: &Stage) -> Result<Finished> {
        let mut prepared = PreparedStage::single(stage.plan.clone(), stage.inputs(), stage.output.clone());
        prepared.metered = self.volumes.is_some();
        let (link, worker, unit) =
            (Arc::new(AgentLink::own(self.engine)), self.engine.worker(), stage.unit(stage.whole()));
        let mut upload = SpoolUpload { writer: self.engine.pool.spool.writer(), delivery: None };
        let task = async move {
            let usage = run_unit(&worker, &prepared, &unit, link, &mut upload).await?;
            let object = upload.writer.close().await.map_err(external)?;
            Ok(Finished { objects: vec![(unit.unit, object)], usages: vec![usage], attempts: Vec::new() })
        };
        SpawnedTask::spawn(task.in_current_span()).join().await.map_err(external)?
    }

    async fn run_on_agents(&self, id: StageId, stage: &Arc<Stage>, plan: Vec<u8>) -> Result<Finished> {
        let Self { query, engine, .. } = self;
        let needs = &stage.shape.needs;
        let (working, resting) = (engine.pool.agents(), engine.resting());
        if let Some(missing) = unmet(needs, &working, &resting).filter(|_| working.len() + resting.len() > 0) {
            return exec_err!("no agent has {missing}");
        }
        let (inputs, output, metered) = (stage.inputs(), stage.output.clone(), self.volumes.is_some());
        let spec = StageSpec { id, query: query.id, plan, inputs, output, metered };
        query.on_agents.lock().insert(id, needs.clone());
        // A folder can be read again when its agent returns, but a snapshot cannot.
        let lost = match stage.export.as_ref().filter(|_| stage.reads_database()) {
            Some(export) => self.visits.lock().await.get(export).map(Visit::lost),
            None => None,
        };
        let finished = tokio::select! {
            finished = engine.pool.run(stage.clone(), spec, query.asker.client) => finished,
            Some(why) = futures::future::OptionFuture::from(lost) => Err(why),
        };
        query.on_agents.lock().remove(&id);
        finished.map_err(|why| external(Failure::Query(why)))
    }

    /// Runs a stage, and learns from it.
    async fn run_stage(&self, mut stage: Stage) -> Result<(Arc<Spooled>, StageReport)> {
        let Self { query, engine, .. } = self;
        let (id, start) = (engine.pool.next_stage(), query.seconds(&engine.pool));
        let span = tracing::info_span!("stage", %id);
        let plan = match (!stage.is_local).then(|| encode_plan(stage.plan.clone(), &engine.worker)) {
            Some(Err(cause)) => {
                span.in_scope(|| tracing::info!(%cause, "cannot be shipped"));
                if let Some(function) = stage.functions.first() {
                    return exec_err!(
                        "{} is called where agents cannot run it, as in a recursive query",
                        function.name
                    );
                }
                stage.axes = "one unit: its plan cannot be sent to agents".into();
                None
            }
            shipped => shipped.transpose()?,
        };
        let allowed = plan.as_ref().and_then(|_| self.budget.allow(stage.work()));
        stage.shape.needs.budget = allowed;
        let stage = Arc::new(stage);
        let Finished { objects, usages, mut attempts } = match plan {
            Some(plan) => self.run_on_agents(id, &stage, plan).instrument(span).await?,
            None => self.run_here(&stage).instrument(span).await?,
        };
        self.budget.give_back(allowed.unwrap_or(0.0) - attempts.iter().map(|attempt| attempt.cost).sum::<f64>());
        let began = query.began.as_secs_f64();
        for attempt in &mut attempts {
            (attempt.start, attempt.end) = (attempt.start.map(|start| start - began), attempt.end - began);
        }
        let mut functions = Vec::new();
        usages.iter().flat_map(|usage| &usage.functions).for_each(|used| used.add_to(&mut functions));
        if let Some(volumes) = &self.volumes {
            let nodes = usages.iter().map(|usage| usage.meters.len()).max().unwrap_or(0);
            let at = |node| usages.iter().filter_map(|usage| usage.meters.get(node).copied()).sum();
            volumes.lock().insert(id, Volumes::measured(&stage, &(0..nodes).map(at).collect::<Vec<ByteCount>>()));
        }
        let output = engine.pool.publish(stage.spooled(id, objects));
        let report = StageReport {
            id,
            tables: stage.tables(),
            axes: stage.axes.clone(),
            start,
            end: query.seconds(&engine.pool),
            rows: output.rows(),
            bytes: output.bytes,
            functions,
            attempts,
        };
        stage.functions.iter().for_each(|function| self.learn(function, &report));
        Ok((output, report))
    }

    fn learn(&self, function: &Definition, report: &StageReport) {
        let agents = self.agents();
        let (mut seconds, mut work) = (0.0, 0.0);
        for attempt in &report.attempts {
            let Some(agent) = agents.iter().find(|agent| agent.name == attempt.agent) else { continue };
            seconds += attempt.seconds();
            work += attempt.seconds() * agent.rate.0 / f64::from(agent.threads);
        }
        let measure = |used: &FunctionUse| Measure::of(used, if seconds > 0.0 { work / seconds } else { 1.0 });
        if let Some(latest) = report.functions.iter().find(|used| used.name == function.name).and_then(measure)
            && let Ok(json) = serde_json::to_string(&self.recall(function).map_or(latest, |past| past.then(latest)))
        {
            self.engine.store.put_learnt(&measure_key(function), &json);
        }
    }
}

#[async_trait]
impl Runner for Running<'_> {
    async fn run(&self, stage: Stage) -> Result<Arc<Spooled>> {
        let (output, report) = self.run_stage(stage).await?;
        self.query.reports.lock().push(report);
        Ok(output)
    }

    fn query(&self) -> QueryId {
        self.query.id
    }

    fn agents(&self) -> Vec<AgentStatus> {
        self.engine.pool.agents()
    }

    async fn visit(&self, export: &str) -> Result<f64> {
        let mut visits = self.visits.lock().await;
        if !visits.contains_key(export) {
            visits.insert(export.to_owned(), self.engine.pool.visit(export, self.query.id).await?);
        }
        Ok(visits[export].seconds_per_byte)
    }

    fn recall(&self, function: &Definition) -> Option<Measure> {
        serde_json::from_str(&self.engine.store.learnt(&measure_key(function))?).ok()
    }

    /// What fails here fails again in the query, unless the query spares it those rows.
    async fn sample(&self, stage: Stage) {
        if let Ok((_, report)) = self.run_stage(stage).await {
            self.query.reports.lock().push(StageReport { functions: Vec::new(), ..report });
        }
    }
}
