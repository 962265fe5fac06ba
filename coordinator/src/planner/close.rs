//! Ends a fragment: it becomes a stage, the stage runs, and its output is a new leaf.

use std::sync::Arc;

use datafusion::{
    error::Result,
    logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection},
    physical_plan::ExecutionPlan,
};
use gleaner_operators::is_hashable;
use gleaner_protocol::{BucketRule, Bucketing, OutputSpec};

use super::{
    Planner, Spooled, Stage, columns,
    fragment::{Axis, Fragment, Key, Reason},
    leaf::Leaf,
    lower::combine_aggregates,
};

impl Planner<'_> {
    /// With `enough_rows`, any that many rows will do, so the stage may stop once it has them.
    pub(super) async fn close(
        &self,
        fragment: &Fragment,
        output: OutputSpec,
        enough_rows: Option<u64>,
    ) -> Result<Arc<Spooled>> {
        self.runner.run(self.stage(fragment, output, enough_rows).await?).await
    }

    pub(super) async fn stage(
        &self,
        fragment: &Fragment,
        output: OutputSpec,
        enough_rows: Option<u64>,
    ) -> Result<Stage> {
        self.stage_of(fragment, combine_aggregates(self.lower(&fragment.plan).await?)?, output, enough_rows)
    }

    pub(super) fn stage_of(
        &self,
        fragment: &Fragment,
        plan: Arc<dyn ExecutionPlan>,
        output: OutputSpec,
        enough_rows: Option<u64>,
    ) -> Result<Stage> {
        let mut stage = Stage::new(fragment, plan, output, enough_rows, &self.pool)?;
        stage.shape.needs.avoids = self.distant.lock().clone();
        Ok(stage)
    }

    /// The same rows, computed once and read from the spool.
    pub(super) async fn spool(&self, fragment: Fragment) -> Result<Fragment> {
        if let Some(leaf) = Leaf::of(&fragment.plan).filter(|_| fragment.as_spooled().is_some()) {
            return Ok(Fragment::of_leaf(leaf.clone()));
        }
        Ok(self.read_back(self.close(&fragment, OutputSpec::Rows, None).await?, &fragment))
    }

    /// Reads what a stage made of `fragment`.
    pub(super) fn read_back(&self, spooled: Arc<Spooled>, fragment: &Fragment) -> Fragment {
        Fragment::of_leaf(self.spool_leaf(spooled, fragment.plan.schema().clone(), fragment.estimate.clone()))
    }

    /// The same rows in one unit. Work that is worth spreading is spread first.
    pub(super) async fn gather(&self, fragment: Fragment, reason: Reason) -> Result<Fragment> {
        Ok(match fragment.rows {
            Axis::Whole(Reason::NoRule(_)) => fragment,
            Axis::Whole(_) => fragment.into_whole(reason),
            _ if fragment.is_small(&self.pool) => fragment.into_whole(reason),
            _ => self.spool(fragment).await?.into_whole(reason),
        })
    }

    /// The same rows in buckets by `exprs`, and the key that says so. A part of the key that is not
    /// a column has no columns.
    pub(super) async fn deal(&self, fragment: Fragment, exprs: &[Expr], rule: BucketRule) -> Result<(Fragment, Key)> {
        let schema = fragment.plan.schema();
        let mut projected: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
        let (mut dealt_by, mut parts) = (Vec::new(), Vec::new());
        for expr in exprs {
            let position = columns::position(expr, schema);
            parts.push(Vec::from_iter(position));
            dealt_by.push(position.unwrap_or_else(|| {
                projected.push(expr.clone().unalias().alias(format!("bucket key {}", projected.len())));
                projected.len() - 1
            }) as u32);
        }
        let plan = LogicalPlan::Projection(Projection::try_new(projected, Arc::new(fragment.plan.clone()))?);
        let by_range = matches!(rule, BucketRule::Ranges { .. });
        let output = OutputSpec::Buckets(Bucketing { columns: dealt_by, rule, kept: schema.fields().len() as u32 });
        let dealt = self.read_back(self.close(&Fragment { plan, ..fragment.clone() }, output, None).await?, &fragment);
        let id = dealt.inputs[0].id;
        Ok((dealt, Key { axis: if by_range { Axis::Range(vec![(id, 0)]) } else { Axis::Buckets(vec![id]) }, parts }))
    }

    /// The same rows, with all that agree on `exprs` in one unit.
    pub(super) async fn key_on(
        &self,
        mut fragment: Fragment,
        exprs: &[Expr],
        otherwise: &'static str,
    ) -> Result<Fragment> {
        if fragment.try_key_on(exprs) {
            return Ok(fragment);
        }
        let schema = fragment.plan.schema();
        let usable = |expr: &&Expr| !expr.is_volatile() && expr.get_type(schema).is_ok_and(|kind| is_hashable(&kind));
        let exprs: Vec<_> = exprs.iter().filter(usable).cloned().collect();
        if exprs.is_empty() || fragment.is_small(&self.pool) {
            return self.gather(fragment, Reason::NoRule(otherwise)).await;
        }
        let rule = self.pool.hash_buckets(fragment.estimate.bytes());
        let (mut dealt, key) = self.deal(fragment, &exprs, rule).await?;
        dealt.commit(key);
        Ok(dealt)
    }
}
