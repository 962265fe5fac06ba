//! Finds out what a query's functions cost and give: from earlier runs, or else on a few rows.

use std::sync::Arc;

use datafusion::{
    common::tree_node::TreeNode,
    error::Result,
    logical_expr::{
        Aggregate, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, lit, utils::split_conjunction_owned, when,
    },
};
use gleaner_protocol::OutputSpec;

use super::{
    Planner,
    calls::{as_call, calls_in},
    estimate::Estimate,
    fragment::{Fragment, Reason},
    input::Data,
    leaf::Leaf,
    place_calls::descend,
};

/// A sample has at most this share of a table's rows, and this many rows and bytes.
const MOST_SHARE: f64 = 0.02;
const MOST_ROWS: f64 = 256.0;
const MOST_BYTES: f64 = 1e6;
const LEAST_ROWS: f64 = 2.0;

impl Planner<'_> {
    pub(super) async fn measure_calls(&self, plan: &LogicalPlan) -> Result<()> {
        let mut nodes = vec![plan];
        while let Some(node) = nodes.pop() {
            nodes.extend(node.inputs());
            for call in calls_in(node) {
                let Some((function, _)) = as_call(&call) else { continue };
                if self.runner.recall(function).is_none()
                    && !call.is_volatile()
                    && let Some(sample) = sample(node, &call)?
                {
                    self.runner.sample(self.stage(&sample, OutputSpec::Rows, None).await?).await;
                }
                self.measures.lock().extend(self.runner.recall(function).map(|found| (function.name.clone(), found)));
            }
        }
        Ok(())
    }
}

/// The expression of `node` that holds `call`, with whatever guards it there, over the first rows
/// of the one table that it reads. The sample's only output is whether each value is NULL.
fn sample(node: &LogicalPlan, call: &Expr) -> Result<Option<Fragment>> {
    let holds = |expr: &Expr| expr.exists(|part| Ok(part == call));
    let expr = match node {
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
            node.expressions().into_iter().find(|expr| holds(expr).unwrap_or(false))
        }
        LogicalPlan::Join(_) | LogicalPlan::Sort(_) => Some(call.clone()),
        _ => None,
    };
    let Some(mut expr) = expr.map(Expr::unalias) else { return Ok(None) };
    let reads = |input: &&LogicalPlan| expr.column_refs().iter().all(|column| input.schema().has_column(column));
    let Some(mut input) = node.inputs().into_iter().find(reads) else { return Ok(None) };
    let rows = loop {
        if let Some(rows) = first_rows(input)? {
            break rows;
        }
        let Some((next, beneath)) = descend(input, &expr) else { return Ok(None) };
        (input, expr) = (input.inputs()[next], beneath);
    };
    let (input, is_aggregate) = (Arc::new(rows.plan.clone()), matches!(expr, Expr::AggregateFunction(_)));
    let value = vec![if matches!(node, LogicalPlan::Filter(_)) { in_turn(expr)? } else { expr }.alias("value")];
    let called = match is_aggregate {
        true => rows.then(&LogicalPlan::Aggregate(Aggregate::try_new(input, Vec::new(), value)?), 0.0)?,
        false => rows.then(&LogicalPlan::Projection(Projection::try_new(value, input)?), 0.0)?,
    };
    let tested = called.plan.schema().columns().pop().map(|value| Expr::Column(value).is_null());
    let tested = Projection::try_new(Vec::from_iter(tested), Arc::new(called.plan.clone()))?;
    Ok(Some(
        called.then(&LogicalPlan::Projection(tested), 0.0)?.into_whole(Reason::NoRule("a sample of a new function")),
    ))
}

/// The predicates as written, each tried only on the rows that passed the one before.
fn in_turn(predicate: Expr) -> Result<Expr> {
    let mut predicates = split_conjunction_owned(predicate).into_iter().rev();
    predicates.try_fold(lit(true), |rest, predicate| when(predicate, rest).otherwise(lit(false)))
}

/// `plan` over a few rows, if it only scans, filters and projects one input.
fn first_rows(plan: &LogicalPlan) -> Result<Option<Fragment>> {
    let Some(leaf) = Leaf::of(plan) else {
        let is_plain =
            matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_));
        let Some(rows) = is_plain.then(|| first_rows(plan.inputs()[0])).transpose()?.flatten() else { return Ok(None) };
        let node = match plan {
            LogicalPlan::Filter(filter) => {
                LogicalPlan::Filter(Filter::try_new(in_turn(filter.predicate.clone())?, filter.input.clone())?)
            }
            _ => plan.clone(),
        };
        return rows.then(&node, 0.0).map(Some);
    };
    let Estimate { rows, .. } = leaf.estimate;
    let wanted = (rows * MOST_SHARE).min(MOST_ROWS).min(MOST_BYTES * rows / leaf.estimate.bytes()).max(LEAST_ROWS);
    let mut leaf = leaf.clone();
    match &mut leaf.input.data {
        Data::Files(files) => *files = Arc::new(files.first(wanted)),
        Data::Database(_) => leaf = leaf.limited(wanted as u64),
        Data::Spool(spooled) if spooled.is_pretended() => return Ok(None),
        Data::Spool(_) => {}
    }
    let scan = Fragment::of_leaf(leaf);
    let limit = LogicalPlanBuilder::from(scan.plan.clone()).limit(0, Some(wanted as usize))?.build()?;
    scan.then(&limit, 0.0).map(Some)
}
