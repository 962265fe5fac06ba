//! `EXPLAIN` and `EXPLAIN ANALYZE`.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use datafusion::{error::Result, physical_plan::displayable};
use gleaner_protocol::{AgentStatus, AttemptReport, ByteCount, Origin, Outcome, QueryReport, StageId};
use parking_lot::Mutex;

use super::pool::Pool;
use crate::planner::{Runner, Spooled, Stage};

/// Describes stages in place of running them, so later ones are planned from estimates.
pub(super) struct Pretence<'a> {
    pool: &'a Pool,
    stages: Mutex<Vec<Vec<String>>>,
}

impl<'a> Pretence<'a> {
    pub(super) fn new(pool: &'a Pool) -> Self {
        Self { pool, stages: Mutex::default() }
    }

    pub(super) fn into_lines(self) -> Vec<String> {
        self.stages.into_inner().concat()
    }
}

#[async_trait]
impl Runner for Pretence<'_> {
    async fn run(&self, stage: Stage) -> Result<Arc<Spooled>> {
        let mut stages = self.stages.lock();
        let output = stage.pretended(StageId(stages.len() as u64 + 1));
        let (preview, names) = self.pool.preview(&stage.shape);
        let shares =
            names.iter().zip(&preview.shares).map(|(name, (_, share))| format!("{name} {:.0}%", share * 100.0));
        let place = match shares.collect::<Vec<_>>().join(", ") {
            _ if stage.is_local => "on the coordinator".to_owned(),
            shares if shares.is_empty() => "no agent is connected".to_owned(),
            shares if preview.columns > 1 => format!("shares, in {} columns: {shares}", preview.columns),
            shares => format!("shares: {shares}"),
        };
        let buckets = stage.output.bucketing().map_or(String::new(), |b| format!(" in {} buckets", b.rule.buckets()));
        let mut details = vec![place, format!("gives about {} rows{buckets}", output.rows())];
        details.extend(stage.describe_inputs());
        details
            .extend(displayable(stage.plan.as_ref()).indent(false).to_string().lines().map(|line| format!("  {line}")));
        let details = details.into_iter().map(|line| format!("  {line}"));
        stages.push([format!("stage {}: {}", output.id, stage.axes)].into_iter().chain(details).collect());
        Ok(Arc::new(output))
    }
}

pub(super) fn analysis(report: &QueryReport, agents: &[AgentStatus]) -> Vec<String> {
    let mut lines = Vec::new();
    for stage in &report.stages {
        lines.push(format!("stage {}: {}", stage.id, stage.axes));
        let place = if stage.attempts.is_empty() { ", on the coordinator" } else { "" };
        lines
            .push(format!("  {:.3} s to {:.3} s, {} rows, {}{place}", stage.start, stage.end, stage.rows, stage.bytes));
        let mut by_agent = BTreeMap::<_, Vec<_>>::new();
        stage.attempts.iter().for_each(|attempt| by_agent.entry(&attempt.agent).or_default().push(attempt));
        for (name, attempts) in by_agent {
            let rate = agents.iter().find(|agent| agent.name == *name);
            let rate = rate.map_or("gone".to_owned(), |agent| format!("rate {:.2}", agent.rate.0));
            lines.push(format!("  {name}: {rate}, {}", summary(&attempts)));
        }
    }
    let moved: ByteCount = report.attempts().map(|attempt| attempt.moved_bytes).sum();
    lines.push(format!(
        "total: {:.3} s, {moved} moved, {:.1}% of the agents' time wasted",
        report.seconds,
        100.0 * report.wasted_share()
    ));
    lines
}

fn summary(attempts: &[&AttemptReport]) -> String {
    let committed = || attempts.iter().filter(|attempt| attempt.outcome == Outcome::Committed);
    let count = |origin| committed().filter(|attempt| attempt.origin == origin).count();
    let wasted =
        attempts.iter().filter(|attempt| attempt.outcome != Outcome::Committed).map(|attempt| attempt.seconds());
    format!(
        "share {:.0}%, {} units, {} stolen, {} reassigned, {} read, {} moved, {:.3} s wasted",
        100.0 * committed().fold(0.0, |share, attempt| share + attempt.share),
        committed().count(),
        count(Origin::Stolen),
        count(Origin::Reassigned),
        attempts.iter().map(|attempt| attempt.file_bytes).sum::<ByteCount>(),
        attempts.iter().map(|attempt| attempt.moved_bytes).sum::<ByteCount>(),
        wasted.fold(0.0, |total, seconds| total + seconds),
    )
}

pub(super) fn as_batch(lines: Vec<String>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("plan", Arc::new(StringArray::from(lines)) as ArrayRef)])?)
}
