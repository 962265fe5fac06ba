//! Ends a fragment: it becomes a stage, the stage runs, and its output is a new leaf.

use std::sync::Arc;

use datafusion::{
    error::Result,
    logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection},
    physical_plan::ExecutionPlan,
};
use gleaner_operators::is_hashable;
use gleaner_protocol::Bucketing;

use super::{
    Planner, Spooled, Stage, columns,
    fragment::{Axis, Fragment, Key, Reason},
    leaf::Leaf,
    lower::combine_aggregates,
};

#[derive(Default)]
pub(super) struct Output {
    pub(super) bucketing: Option<Bucketing>,
    /// Any this many rows will do, so the stage may stop once it has them.
    pub(super) enough_rows: Option<u64>,
}

impl Planner<'_> {
    pub(super) async fn close(&self, fragment: &Fragment, output: Output) -> Result<Arc<Spooled>> {
        let plan = combine_aggregates(self.lower(&fragment.plan).await?)?;
        self.run_stage(fragment, plan, output.bucketing, output.enough_rows).await
    }

    pub(super) async fn run_stage(
        &self,
        fragment: &Fragment,
        plan: Arc<dyn ExecutionPlan>,
        bucketing: Option<Bucketing>,
        enough_rows: Option<u64>,
    ) -> Result<Arc<Spooled>> {
        self.runner.run(Stage::new(fragment, plan, bucketing, enough_rows, &self.pool)?).await
    }

    /// The same rows, computed once and read from the spool.
    pub(super) async fn spool(&self, fragment: Fragment, output: Output) -> Result<Fragment> {
        if fragment.is_spooled() && output.bucketing.is_none() && output.enough_rows.is_none() {
            return Ok(Leaf::of(&fragment.plan).cloned().map_or(fragment, Fragment::of_leaf));
        }
        let spooled = self.close(&fragment, output).await?;
        Ok(Fragment::of_leaf(self.spool_leaf(spooled, fragment.plan.schema().clone(), fragment.estimate)))
    }

    /// The same rows in one unit. Work that is worth spreading is spread first.
    pub(super) async fn gather(&self, fragment: Fragment, reason: Reason) -> Result<Fragment> {
        Ok(match fragment.rows {
            Axis::Whole(Reason::NoRule(_)) => fragment,
            Axis::Whole(_) => fragment.into_whole(reason),
            _ if fragment.is_small(&self.pool) => fragment.into_whole(reason),
            _ => self.spool(fragment, Output::default()).await?.into_whole(reason),
        })
    }

    /// The same rows in hash buckets of `exprs`, and the key that says so. A part of the key that
    /// is not a column has no columns.
    pub(super) async fn deal(&self, mut fragment: Fragment, exprs: &[Expr], bits: u8) -> Result<(Fragment, Key)> {
        let schema = fragment.plan.schema().clone();
        let mut projected: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
        let (mut hashed, mut parts) = (Vec::new(), Vec::new());
        for expr in exprs {
            let position = columns::position(expr, &schema);
            parts.push(Vec::from_iter(position));
            hashed.push(position.unwrap_or_else(|| {
                projected.push(expr.clone().unalias().alias(format!("hashed key {}", projected.len())));
                projected.len() - 1
            }) as u32);
        }
        fragment.plan = LogicalPlan::Projection(Projection::try_new(projected, Arc::new(fragment.plan))?);
        let bucketing = Bucketing { columns: hashed, bits, kept: schema.fields().len() as u32 };
        let spooled = self.close(&fragment, Output { bucketing: Some(bucketing), enough_rows: None }).await?;
        let leaf = self.spool_leaf(spooled, schema, fragment.estimate);
        let key = Key { axis: Axis::Buckets(vec![leaf.input.id]), parts };
        Ok((Fragment::of_leaf(leaf), key))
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
        let bits = self.pool.bucket_bits(fragment.estimate.bytes());
        let (mut dealt, key) = self.deal(fragment, &exprs, bits).await?;
        dealt.commit(key);
        Ok(dealt)
    }
}
