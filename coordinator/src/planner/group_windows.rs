//! Spares a window over few, large partitions the moving and sorting of every row, by reading its
//! table twice: once to aggregate each partition, and once to join the rows to that.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{Column, JoinConstraint, JoinType, NullEquality, tree_node::TreeNode},
    datasource::source_as_provider,
    error::Result,
    functions_aggregate::expr_fn::{max, min},
    logical_expr::{
        Expr, ExprSchemable, Filter, Join, LogicalPlan, LogicalPlanBuilder, Window, WindowFunctionDefinition,
        expr::{AggregateFunction, WindowFunction},
        utils::split_conjunction,
    },
};
use gleaner_operators::is_hashable;
use gleaner_protocol::Encoding;

use super::{
    PoolModel, columns, cost, describe_column::describe_column, fragment::with_inputs, has_call, k_nearest::most,
};
use crate::catalog::Provider;

/// Each unit emits its own groups, so they must be this much fewer than the rows.
const LEAST_PARTITION_ROWS: f64 = 32.0;
const BEST: &str = "first of its partition";

/// `avg(x) OVER (PARTITION BY k)` is each row's group's aggregate.
pub(super) fn join_aggregates(window: &Window, pool: &PoolModel) -> Result<Option<LogicalPlan>> {
    let Some(calls) = window.window_expr.iter().map(call).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let (Some(first), width) = (calls.first(), window.input.schema().fields().len()) else { return Ok(None) };
    let keys = &first.params.partition_by;
    let aggregate = |(call, name): (&WindowFunction, Column)| {
        let (WindowFunctionDefinition::AggregateUDF(function), of) = (&call.fun, call.params.clone()) else {
            return None;
        };
        let is_whole = of.window_frame.start_bound.is_unbounded() && of.window_frame.end_bound.is_unbounded();
        let whole =
            AggregateFunction::new_udf(function.clone(), of.args, of.distinct, of.filter, vec![], of.null_treatment);
        (is_whole && of.order_by.is_empty() && of.partition_by == *keys)
            .then(|| Expr::AggregateFunction(whole).alias(name.name))
    };
    let aggregates = calls.iter().zip(window.schema.columns().split_off(width)).map(aggregate).collect();
    let (Some(aggregates), true) = (aggregates, is_worth_reading_twice(&window.input, keys, pool)?) else {
        return Ok(None);
    };
    let joined = beside_groups(&window.input, keys, aggregates, None)?;
    Ok(Some(LogicalPlanBuilder::from(joined).project(window.schema.columns().into_iter().map(Expr::Column))?.build()?))
}

/// Only a row with its partition's best value, or with none, can be ranked first. The window stays.
pub(super) fn keep_firsts(filter: &Filter, pool: &PoolModel) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Window(window) = &**columns::beneath_selections(&filter.input) else { return Ok(None) };
    let Some(call) = window.window_expr.first().and_then(call).filter(|_| window.window_expr.len() == 1) else {
        return Ok(None);
    };
    let rank = window.schema.columns().pop().map(Expr::Column).unwrap_or_default();
    let count = split_conjunction(&filter.predicate).into_iter().filter_map(|test| most(test, &rank)).min();
    let (Some(1), Some(order), "row_number" | "rank" | "dense_rank") =
        (count, call.params.order_by.first(), call.fun.name())
    else {
        return Ok(None);
    };
    let (value, input, keys) = (order.expr.clone(), &window.input, &call.params.partition_by);
    // `min` and `max` do not order NaN as a sort does.
    let kind = value.get_type(input.schema())?;
    let is_ordered = kind.is_integer() || matches!(kind, DataType::Date32 | DataType::Timestamp(..));
    if !is_ordered || !is_worth_reading_twice(input, keys, pool)? {
        return Ok(None);
    }
    let best = if order.asc { min(value.clone()) } else { max(value.clone()) }.alias(BEST);
    let may_be_first = value.clone().is_null().or(value.eq(Expr::Column(Column::from_name(BEST))));
    let firsts = LogicalPlanBuilder::from(beside_groups(input, keys, vec![best], Some(may_be_first))?);
    let firsts = firsts.project(input.schema().columns().into_iter().map(Expr::Column))?.build()?;
    let window = with_inputs(&LogicalPlan::Window(window.clone()), [firsts])?;
    let selected =
        LogicalPlanBuilder::from(window).project(filter.input.schema().columns().into_iter().map(Expr::Column))?;
    Ok(Some(LogicalPlan::Filter(Filter::try_new(filter.predicate.clone(), selected.build()?.into())?)))
}

fn is_repeatable(expr: &Expr) -> bool {
    let is_query = |expr: &Expr| Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..)));
    !expr.is_volatile() && !has_call(expr) && matches!(expr.exists(is_query), Ok(false))
}

fn call(expr: &Expr) -> Option<WindowFunction> {
    if let Expr::WindowFunction(call) = expr.clone().unalias() { is_repeatable(expr).then_some(*call) } else { None }
}

/// Whether `plan` is a large Parquet table, row by row, and `keys` are columns of it with few values.
fn is_worth_reading_twice(mut plan: &LogicalPlan, keys: &[Expr], pool: &PoolModel) -> Result<bool> {
    let mut keys: Option<Vec<_>> = keys.iter().map(|key| columns::position(key, plan.schema())).collect();
    while plan.expressions().iter().all(is_repeatable)
        && let Some(positions) = keys
    {
        match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
                let sources = columns::sources(plan);
                (keys, plan) = (positions.into_iter().map(|key| sources[key]).collect(), plan.inputs()[0]);
            }
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let provider = source_as_provider(&scan.source)?;
                let Some(Provider(table)) = provider.downcast_ref::<Provider>() else { break };
                let mut groups = 1.0;
                for field in positions.into_iter().map(|key| scan.projected_schema.field(key)) {
                    let position = table.schema.index_of(field.name())?;
                    let bounds = table.bounds(position)?;
                    let domain = describe_column(table, position, bounds.as_ref(), &[]).0.domain;
                    let is_key = is_hashable(field.data_type()) && !field.data_type().is_floating();
                    groups *= if is_key { domain } else { f64::INFINITY };
                }
                let is_large = table.rows() * cost::SORT_ROW > pool.small_work;
                return Ok(table.encoding == Encoding::Parquet
                    && is_large
                    && groups * LEAST_PARTITION_ROWS <= table.rows());
            }
            _ => break,
        }
    }
    Ok(false)
}

/// Each row that passes `filter`, with its group's keys and aggregates.
fn beside_groups(
    rows: &Arc<LogicalPlan>,
    keys: &[Expr],
    aggregates: Vec<Expr>,
    filter: Option<Expr>,
) -> Result<LogicalPlan> {
    let names = (0..keys.len()).map(|index| format!("partition key {index}"));
    let named = keys.iter().zip(names.clone()).map(|(key, name)| key.clone().alias(name));
    let groups = Arc::new(LogicalPlanBuilder::from(rows.clone()).aggregate(named, aggregates)?.build()?);
    let on = keys.iter().cloned().zip(names.map(|name| Expr::Column(Column::from_name(name)))).collect();
    let (kind, nulls) = (JoinType::Inner, NullEquality::NullEqualsNull);
    Ok(LogicalPlan::Join(Join::try_new(rows.clone(), groups, on, filter, kind, JoinConstraint::On, nulls, false)?))
}
