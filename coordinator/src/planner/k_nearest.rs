//! Finds `row_number() OVER (PARTITION BY a.id ORDER BY distance(a.v, b.v)) <= k` over a join with no
//! equality, and marks the join so that it gives little more than each row's nearest pairs.
//!
//! The window and its filter stay. All pairs of one row of `a` are in one partition, so a pair that
//! has `k` of them before it cannot pass, whatever else is in the partition. Dropping it changes the
//! number of no pair that does pass.

use std::sync::Arc;

use datafusion::{
    common::{
        JoinType, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{
        BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, Projection, SortExpr, Window,
        expr_rewriter::NamePreserver,
        utils::{conjunction, split_conjunction},
    },
    optimizer::{Optimizer, optimize_projections::OptimizeProjections},
};
use gleaner_operators::faster::among_nearest;

use super::{Planner, columns, fragment::with_inputs, pairs};

/// Beyond this the window sees every pair.
const MOST_NEAREST: u64 = 100_000;

impl Planner<'_> {
    pub(super) fn k_nearest(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let marked = plan.transform_down_with_subqueries(|node| {
            let rewritten = match &node {
                LogicalPlan::Projection(top) => rewrite(&top.expr, &top.input)?,
                LogicalPlan::Filter(_) => rewrite(&all_columns(&node), &node)?,
                _ => None,
            };
            Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
        })?;
        if !marked.transformed {
            return Ok(marked.data);
        }
        let prune = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        prune.optimize(marked.data, self.session, |_, _| {})
    }
}

fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// The `outputs` of `filter`. The distance is computed once, beneath the window, so that no vector
/// has to go through its sort.
fn rewrite(outputs: &[Expr], filter: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = filter else { return Ok(None) };
    let LogicalPlan::Window(window) = &**columns::beneath_selections(input) else { return Ok(None) };
    let [ranking] = &window.window_expr[..] else { return Ok(None) };
    let Expr::WindowFunction(mut call) = ranking.clone().unalias() else { return Ok(None) };
    let (name, order) = (call.fun.name(), &call.params.order_by);
    let rank = window.schema.columns().pop().map(Expr::Column).unwrap_or_default();
    let count = split_conjunction(predicate).into_iter().filter_map(|test| most(test, &rank)).min();
    let (Some(count @ 1..=MOST_NEAREST), Some(first), "row_number" | "rank") = (count, order.first(), name) else {
        return Ok(None);
    };
    let goal = Goal { count, order: first.clone(), ties: name == "rank" || order.len() > 1 };
    let keys = [first.expr.clone()].into_iter().chain(call.params.partition_by.clone()).collect();
    let Some(marked) = goal.mark(&window.input, keys)? else { return Ok(None) };

    let distance = goal.order.expr;
    let computed = distance.clone().alias(format!("order of {}", rank.schema_name()));
    let beneath = Projection::try_new(all_columns(&marked).into_iter().chain([computed]).collect(), marked.into())?;
    let column = beneath.schema.columns().pop().map(Expr::Column).unwrap_or_default();
    call.params.order_by[0].expr = column.clone();
    let names = NamePreserver::new_for_projection();
    let ranking = names.save(ranking).restore(Expr::WindowFunction(call));
    let window = Window::try_new(vec![ranking], LogicalPlan::Projection(beneath).into())?;
    let reuse = |expr: &Expr| {
        let swap = |e: Expr| Ok(if e == distance { Transformed::yes(column.clone()) } else { Transformed::no(e) });
        expr.clone().transform_down(swap).map(|swapped| swapped.data)
    };
    let filter = Filter::try_new(reuse(predicate)?, LogicalPlan::Window(window).into())?;
    let outputs = outputs.iter().map(|expr| Ok(names.save(expr).restore(reuse(expr)?))).collect::<Result<_>>()?;
    Ok(Some(LogicalPlan::Projection(Projection::try_new(outputs, LogicalPlan::Filter(filter).into())?)))
}

/// The highest rank that can pass `test`.
pub(super) fn most(test: &Expr, rank: &Expr) -> Option<u64> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let (op, limit) = if **left == *rank { (*op, right) } else { (op.swap().filter(|_| **right == *rank)?, left) };
    let Expr::Literal(ScalarValue::UInt64(Some(limit)), _) = **limit else { return None };
    match op {
        Operator::LtEq | Operator::Eq => Some(limit),
        Operator::Lt => limit.checked_sub(1),
        _ => None,
    }
}

struct Goal {
    count: u64,
    order: SortExpr,
    ties: bool,
}

impl Goal {
    /// `keys` are the order's expression and then the partition's, over the output of `plan`.
    fn mark(&self, plan: &LogicalPlan, keys: Vec<Expr>) -> Result<Option<LogicalPlan>> {
        let (input, sources) = match plan {
            LogicalPlan::Join(join) => return Ok(self.mark_join(join, &keys)),
            LogicalPlan::Projection(projection) => (&projection.input, projection.expr.clone()),
            LogicalPlan::SubqueryAlias(alias) => (&alias.input, all_columns(&alias.input)),
            _ => return Ok(None),
        };
        let beneath = |expr: Expr| {
            Ok(match &expr {
                Expr::Column(column) => {
                    Transformed::yes(sources[plan.schema().index_of_column(column)?].clone().unalias())
                }
                _ => Transformed::no(expr),
            })
        };
        let keys = keys.into_iter().map(|key| Ok(key.transform_up(beneath)?.data)).collect::<Result<_>>()?;
        self.mark(input, keys)?.map(|marked| with_inputs(plan, [marked])).transpose()
    }

    fn mark_join(&self, join: &Join, keys: &[Expr]) -> Option<LogicalPlan> {
        let (distance, partition) = keys.split_first()?;
        let read: Vec<_> = partition.iter().flat_map(Expr::column_refs).collect();
        let is_of_one_side =
            [&join.left, &join.right].iter().any(|side| read.iter().all(|c| side.schema().has_column(c)));
        // A join that has been marked is volatile too.
        if join.join_type != JoinType::Inner
            || !is_of_one_side
            || keys.iter().chain(&join.filter).any(Expr::is_volatile)
        {
            return None;
        }
        let order = self.order.with_expr(distance.clone());
        let marker = among_nearest(self.count, order, self.ties, (*read.first()?).clone());
        let marked = Join { filter: conjunction(join.filter.iter().cloned().chain([marker])), ..join.clone() };
        pairs::required_build(&marked).map(|_| LogicalPlan::Join(marked))
    }
}
