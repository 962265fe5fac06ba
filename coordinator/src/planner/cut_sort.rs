//! A large sort is cut by ranges of its order, found from a sample. Each unit sorts its ranges,
//! and the units' outputs follow one another.

use std::sync::Arc;

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::{
    error::Result,
    functions::math::random,
    logical_expr::{Expr, Filter, LogicalPlan, Projection, Sort, lit},
};
use gleaner_operators::order_keys;
use gleaner_protocol::{BucketRule, Direction, OutputSpec};

use super::{
    Planner, cost,
    fragment::{Axis, Fragment, Reason},
    input::{Data, Files},
};

/// A sort of less work than this many small stages is left to the merge.
const WORTH_CUTTING: f64 = 8.0;
const SAMPLED_SPLITS: usize = 24;
const SAMPLED_ROWS_PER_RANGE: f64 = 100.0;

impl Planner<'_> {
    pub(super) async fn cut_sort(&self, node: &LogicalPlan, sort: &Sort, mut child: Fragment) -> Result<Fragment> {
        let is_large = |child: &Fragment| child.estimate.rows * cost::SORT_ROW > WORTH_CUTTING * self.pool.small_work;
        let scans = child.inputs.len() == 1 && matches!(child.rows, Axis::Split(_)) && child.repeatable;
        if is_large(&child) && !scans {
            child = self.spool(child).await?;
        }
        let exprs: Vec<_> = sort.expr.iter().map(|key| key.expr.clone()).collect();
        if !is_large(&child) || exprs.iter().any(Expr::is_volatile) {
            return self.gather(child, Reason::Merge).await?.then(node, cost::SORT_ROW);
        }
        let directions = sort.expr.iter().map(|key| Direction { descending: !key.asc, nulls_first: key.nulls_first });
        let (directions, ranges): (Vec<_>, _) = (directions.collect(), self.pool.buckets(child.estimate.bytes()));
        let sample = self.sample(&child, &exprs, ranges as f64 * SAMPLED_ROWS_PER_RANGE).await?;
        let keys = order_keys(sample.columns(), &directions)?;
        let mut keys: Vec<_> = keys.iter().map(|key| key.data()).collect();
        keys.sort_unstable();
        let mut starts: Vec<_> =
            keys.iter().step_by(keys.len().div_ceil(ranges).max(1)).skip(1).map(|key| key.to_vec()).collect();
        starts.dedup();

        let (dealt, key) = self.deal(child, &exprs, BucketRule::Order { directions, starts }).await?;
        Fragment { rows: key.axis, ..dealt }.then(node, cost::SORT_ROW)
    }

    /// About `rows` values of `exprs`, from a fragment with one input.
    async fn sample(&self, fragment: &Fragment, exprs: &[Expr], rows: f64) -> Result<RecordBatch> {
        let mut thinned = fragment.clone();
        if let Data::Files(files) = &fragment.inputs[0].data {
            let step = files.splits.len().div_ceil(SAMPLED_SPLITS).max(1);
            let splits = files.splits.iter().copied().step_by(step).collect();
            let files = Files { splits, work: files.work / step as f64, ..Files::clone(files) };
            thinned.inputs[0].data = Data::Files(Arc::new(files));
            thinned.costs.probe = thinned.inputs[0].cost();
            thinned.estimate.rows /= step as f64;
        }
        let chance = rows / thinned.estimate.rows.max(1.0);
        let picked = Filter::try_new(random().call(Vec::new()).lt(lit(chance)), Arc::new(thinned.plan.clone()))?;
        let picked = LogicalPlan::Filter(picked);
        let named =
            exprs.iter().enumerate().map(|(index, expr)| expr.clone().unalias().alias(format!("sort key {index}")));
        let keys = LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(picked.clone()))?);
        let mut sample = thinned.then(&picked, cost::VALUE)?.then(&keys, 0.0)?;
        sample.estimate.rows = rows;
        let spooled = self.close(&sample, OutputSpec::Rows, None).await?;
        Ok(concat_batches(&spooled.schema, &spooled.batches()?)?)
    }
}
