//! An aggregate is complete in each unit if the axis is keyed on its grouping columns. Otherwise
//! units emit partial states, which a later stage merges.

use std::sync::Arc;

use datafusion::{
    common::internal_datafusion_err,
    error::Result,
    logical_expr::{Aggregate, Expr, LogicalPlan},
    physical_plan::{
        ExecutionPlan,
        aggregates::{AggregateExec, AggregateMode},
    },
};
use gleaner_operators::{InputExec, Source, is_hashable};
use gleaner_protocol::{Bucketing, OutputSpec};

use super::{
    Planner,
    calls::calls_in,
    columns::has_grouping_sets,
    cost,
    fragment::{Axis, Fragment, Key, Reason},
    lower::combine_aggregates,
};

impl Planner<'_> {
    pub(super) async fn cut_aggregate(
        &self,
        node: &LogicalPlan,
        aggregate: &Aggregate,
        mut child: Fragment,
    ) -> Result<Fragment> {
        let groups = if has_grouping_sets(aggregate) { &[][..] } else { &aggregate.group_expr };
        let row_work =
            cost::GROUP_ROW * groups.len().min(1) as f64 + 2.0 * cost::VALUE * node.schema().fields().len() as f64;
        if child.is_whole() || child.try_key_on(groups) {
            return child.then(node, row_work);
        }
        // The state of such a function is its input, so partial states would save nothing.
        let keeps_rows = |expr: &Expr| matches!(expr.clone().unalias(), Expr::AggregateFunction(f) if f.params.distinct || !f.params.order_by.is_empty());
        if !groups.is_empty() && aggregate.aggr_expr.iter().any(keeps_rows) {
            return self.key_on(child, groups, "its grouping columns cannot be hashed").await?.then(node, row_work);
        }
        let input_rows = child.estimate.rows;
        let fragment = child.then(node, row_work)?;
        if fragment.is_small(&self.pool) {
            return Ok(fragment.into_whole(Reason::Small));
        }
        self.merge_states(fragment, input_rows, row_work, !groups.is_empty()).await
    }

    /// `fragment` ends in the aggregate, whose halves go to two stages.
    async fn merge_states(
        &self,
        mut fragment: Fragment,
        input_rows: f64,
        row_work: f64,
        keyed: bool,
    ) -> Result<Fragment> {
        let lowered = self.lower(&fragment.plan).await?;
        let merge = lowered.downcast_ref::<AggregateExec>().filter(|merge| *merge.mode() == AggregateMode::Final);
        let merge = merge.ok_or_else(|| internal_datafusion_err!("an aggregate was lowered to {}", lowered.name()))?;
        let states = merge.input().schema();
        let result = fragment.estimate.clone();
        fragment.estimate.rows = input_rows.min(result.rows * self.pool.units()).max(1.0);

        let hashed =
            (0..merge.group_expr().expr().len()).filter(|&column| is_hashable(states.field(column).data_type()));
        let hashed: Vec<_> = hashed.collect();
        let worth_cutting = !hashed.is_empty() && fragment.estimate.rows * row_work > self.pool.small_work;
        let bucketing = worth_cutting.then(|| Bucketing {
            columns: hashed.iter().map(|&column| column as u32).collect(),
            rule: self.pool.hash_buckets(fragment.estimate.bytes()),
            kept: states.fields().len() as u32,
        });
        let (partial, output) =
            (combine_aggregates(merge.input().clone())?, bucketing.map_or(OutputSpec::Rows, OutputSpec::Buckets));
        let spooled = self.runner.run(self.stage_of(&fragment, partial, output, None)?).await?;

        let state_rows = spooled.rows() as f64;
        let mut leaf = self.spool_leaf(spooled, fragment.plan.schema().clone(), result.clone());
        let id = leaf.input.id;
        leaf.merged = calls_in(&fragment.plan);
        leaf.merged.retain(|call| matches!(call, Expr::AggregateFunction(_)));
        leaf.estimate.rows = result.rows.min(state_rows).max(1.0);
        leaf.plan = Arc::new(AggregateExec::try_new(
            AggregateMode::Final,
            merge.group_expr().clone(),
            merge.aggr_expr().to_vec(),
            merge.filter_expr().to_vec(),
            Arc::new(InputExec::new(id, Source::Spool, states)),
            merge.input_schema(),
        )?) as Arc<dyn ExecutionPlan>;
        let mut merged = Fragment { repeatable: false, ..Fragment::of_leaf(leaf) };
        merged.charge(cost::work(state_rows * row_work));
        if !worth_cutting || merged.is_small(&self.pool) {
            return Ok(merged.into_whole(Reason::Merge));
        }
        merged
            .commit(Key { axis: Axis::Buckets(vec![id]), parts: hashed.iter().map(|&column| vec![column]).collect() });
        if !keyed {
            // With grouping sets, a NULL in the output may stand for any value.
            merged.keys.clear();
        }
        Ok(merged)
    }
}
