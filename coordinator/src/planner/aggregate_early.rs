//! Aggregates one side of an inner join before the join, where that leaves far fewer rows.
//!
//! The side is grouped by every column of its own that the join or the grouping reads. Rows of
//! one such group match the same rows and end in the same result, so their sum can stand for them.

use std::sync::Arc;

use datafusion::{
    common::{
        Column, JoinType,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    functions_aggregate::expr_fn::{max, min, sum},
    logical_expr::{
        Aggregate, Expr, ExprSchemable, Join, LogicalPlan, Operator, Projection, build_join_schema, lit, when,
    },
};

use super::{
    PoolModel,
    columns::{self, LEFT, RIGHT},
    cut::is_opaque,
    estimate::Estimate,
};

const WORTHWHILE_REDUCTION: f64 = 4.0;

pub(super) fn aggregate_early(plan: LogicalPlan, pool: &PoolModel) -> Result<LogicalPlan> {
    let mut made = 0;
    let rewritten = plan.transform_down(|node| {
        let early = match &node {
            _ if is_opaque(&node) => return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
            LogicalPlan::Aggregate(aggregate) => before_join(aggregate, pool, made)?,
            _ => None,
        };
        made += usize::from(early.is_some());
        Ok(early.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}

/// The function that combines the results of `expr` over parts of its input, if there is one.
/// The arguments will see rows that the join would have dropped, so they must not be able to fail.
fn combiner(expr: &Expr) -> Option<fn(Expr) -> Expr> {
    let Expr::AggregateFunction(call) = expr.clone().unalias() else { return None };
    let may_fail = |expr: &Expr| match expr {
        Expr::BinaryExpr(binary) => Ok(!matches!(binary.op, Operator::Plus | Operator::Minus | Operator::Multiply)),
        other => Ok(!matches!(other, Expr::Column(_) | Expr::Literal(..))),
    };
    let safe = call.params.args.iter().all(|arg| matches!(arg.exists(may_fail), Ok(false)));
    let plain = !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
    match call.func.name() {
        _ if !safe || !plain => None,
        "sum" | "count" => Some(sum),
        "min" => Some(min),
        "max" => Some(max),
        _ => None,
    }
}

fn before_join(aggregate: &Aggregate, pool: &PoolModel, made: usize) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Join(join) = &**columns::beneath_selections(&aggregate.input) else { return Ok(None) };
    let Some(combiners) = aggregate.aggr_expr.iter().map(combiner).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let reading = || aggregate.group_expr.iter().chain(join.on.iter().flat_map(|(l, r)| [l, r])).chain(&join.filter);
    if join.join_type != JoinType::Inner || columns::has_grouping_sets(aggregate) || reading().any(Expr::is_volatile) {
        return Ok(None);
    }
    let plans = [&join.left, &join.right];
    let estimates = plans.map(|plan| Estimate::of(plan));
    let holds_arguments = |&side: &usize| {
        aggregate.aggr_expr.iter().flat_map(Expr::column_refs).all(|c| plans[side].schema().has_column(c))
    };
    let Some(side) = [LEFT, RIGHT]
        .into_iter()
        .filter(holds_arguments)
        .max_by(|&a, &b| estimates[a].rows.total_cmp(&estimates[b].rows))
    else {
        return Ok(None);
    };

    let read: Vec<&Column> = reading().flat_map(Expr::column_refs).collect();
    let groups: Vec<_> =
        plans[side].schema().columns().into_iter().filter(|column| read.contains(&column)).map(Expr::Column).collect();
    let name = |index: usize| format!("early {made}.{index}");
    let parts = aggregate.aggr_expr.iter().enumerate().map(|(index, expr)| expr.clone().unalias().alias(name(index)));
    if groups.is_empty() {
        return Ok(None);
    }
    let early = LogicalPlan::Aggregate(Aggregate::try_new(plans[side].clone(), groups, parts.collect())?);
    let (rows, groups) = (estimates[side].rows, Estimate::after(&early, &estimates[side..=side]).rows);
    let output = Estimate::joined(join, estimates.each_ref()).rows;
    // Each unit emits its own groups, unless the join would multiply the rows anyway.
    let kept = if output > WORTHWHILE_REDUCTION * rows { groups } else { groups * pool.units() };
    if kept * WORTHWHILE_REDUCTION > rows.min(output) {
        return Ok(None);
    }

    let mut join = join.clone();
    *[&mut join.left, &mut join.right][side] = Arc::new(early);
    let schema = Arc::new(build_join_schema(join.left.schema(), join.right.schema(), &JoinType::Inner)?);
    let combined =
        combiners.iter().enumerate().map(|(index, combine)| combine(Expr::Column(Column::from_name(name(index)))));
    let late = Aggregate::try_new(
        Arc::new(LogicalPlan::Join(Join { schema, ..join })),
        aggregate.group_expr.clone(),
        combined.collect(),
    )?;
    let restored = late.schema.columns().into_iter().zip(aggregate.schema.iter()).map(|(column, (table, field))| {
        let mut value = Expr::Column(column);
        if !field.is_nullable() && value.nullable(&late.schema)? && field.data_type().is_integer() {
            // A count of no rows is zero, where a sum of no counts is NULL.
            value = when(value.clone().is_null(), lit(0i64)).otherwise(value)?;
        }
        Ok(value.cast_to(field.data_type(), &late.schema)?.alias_qualified(table.cloned(), field.name()))
    });
    let restored = restored.collect::<Result<_>>()?;
    Ok(Some(LogicalPlan::Projection(Projection::try_new(restored, Arc::new(LogicalPlan::Aggregate(late)))?)))
}
