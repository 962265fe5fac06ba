//! Gives each call of a shipped function a projection of its own, at the depth where it costs
//! least: beneath a transfer if it shrinks its rows, and above one if it swells them. A call that
//! the query repeats is made once.

mod lift;
mod prune;
mod route;

use std::{cell::Cell, sync::Arc};

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    logical_expr::{
        BinaryExpr, Expr, Filter, LogicalPlan, Operator, Projection, expr_rewriter::NamePreserver,
        utils::split_conjunction_owned,
    },
};

use self::route::{Step, route};
use super::{
    calls::{as_call, calls_in, has_call},
    columns::has_grouping_sets,
    cut::is_opaque,
    estimate::Estimate,
    guards::guards,
    place_sources::Sites,
};

pub(super) use route::descend;

pub(super) struct Placer<'a> {
    sites: &'a Sites,
    /// Whether a call may go where it meets rows that it would not meet as written.
    may_venture: bool,
    ventured: Cell<bool>,
    names: Cell<usize>,
}

/// Also says whether some call now meets rows that it would not as written, and may fail on one.
pub(super) fn place_calls(plan: LogicalPlan, sites: &Sites, may_venture: bool) -> Result<(LogicalPlan, bool)> {
    let placer = Placer { sites, may_venture, ventured: Cell::new(false), names: Cell::new(0) };
    let schema = plan.schema().clone();
    let plan = LogicalPlan::Projection(Projection::new_from_schema(Arc::new(plan), schema));
    let lifted = prune::prune(bottom_up(plan, &|node| placer.lift(node))?)?;
    Ok((prune::prune(bottom_up(lifted, &|node| placer.place(node))?)?, placer.ventured.get()))
}

fn bottom_up(plan: LogicalPlan, rewrite: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    if is_opaque(&plan) {
        return Ok(plan);
    }
    rewrite(plan.map_children(|child| bottom_up(child, rewrite).map(Transformed::yes))?.data)
}

impl Placer<'_> {
    fn next_name(&self) -> String {
        format!("value {}", self.names.replace(self.names.get() + 1) + 1)
    }

    fn place(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let schema = node.schema().clone();
        let placed = match node {
            _ if calls_in(&node).is_empty() => return Ok(node),
            LogicalPlan::Filter(filter) => self.stack(filter)?,
            LogicalPlan::Aggregate(ref aggregate) if !has_grouping_sets(aggregate) => return self.name_all(node),
            LogicalPlan::Projection(_) => return self.name_all(node),
            LogicalPlan::Sort(_) => self.name_all(node)?,
            LogicalPlan::Join(_) if self.may_venture => {
                self.ventured.set(true);
                self.name_all(node)?
            }
            _ => return Ok(node),
        };
        Ok(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(placed), schema)))
    }

    /// One filter for each predicate, so that each sees only the rows that passed the ones before.
    fn stack(&self, filter: Filter) -> Result<LogicalPlan> {
        let (mut input, mut waiting) = (Arc::unwrap_or_clone(filter.input), split_conjunction_owned(filter.predicate));
        let (rows, schema) = (Estimate::of(&input), input.schema().clone());
        // Every row removed takes the same bytes with it, so rows stand for bytes here.
        let rank = |predicate: &Expr| rows.call_work(predicate, &schema) / (1.0 - rows.passing(predicate)).max(1e-3);
        while !waiting.is_empty() {
            let is_free = |&next: &usize| !waiting[..next].iter().any(|earlier| guards(earlier, &waiting[next]));
            let free = (0..if self.may_venture { waiting.len() } else { 1 }).filter(is_free);
            let next = free.min_by(|&a, &b| rank(&waiting[a]).total_cmp(&rank(&waiting[b]))).unwrap_or(0);
            self.ventured.set(self.ventured.get() || next > 0);
            let mut inputs = [input];
            let predicate = self.name(waiting.remove(next), &mut inputs, false)?;
            let [named] = inputs;
            input = LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(named))?);
        }
        Ok(input)
    }

    /// Calls that shrink their rows go first, so that a transfer can fall between them and the rest.
    fn name_all(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let mut inputs: Vec<_> = node.inputs().into_iter().cloned().collect();
        let (names, is_join) = (NamePreserver::new(&node), inputs.len() > 1);
        let (rows, schema) = (Estimate::of(&inputs[0]), inputs[0].schema().clone());
        let shrinks = |expr: &Expr| {
            let read = expr.column_refs().into_iter().filter_map(|column| schema.maybe_index_of_column(column));
            !is_join && rows.width(expr, &schema) < read.map(|column| rows.columns[column].width).sum()
        };
        let mut exprs = node.expressions();
        for all in [false, true] {
            for expr in exprs.iter_mut().filter(|expr| has_call(expr) && (all || shrinks(expr))) {
                let name = names.save(expr);
                *expr = name.restore(self.name(std::mem::take(expr), &mut inputs, is_join)?);
            }
        }
        node.with_new_exprs(exprs, inputs)
    }

    /// Replaces each call that every row reaches by a column, which one of `inputs` then has. In a
    /// join's condition that is each call on one side, since it would be made for every pair.
    fn name(&self, expr: Expr, inputs: &mut [LogicalPlan], is_join: bool) -> Result<Expr> {
        let expr = match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) if !is_join => {
                return Ok(Expr::BinaryExpr(BinaryExpr::new(Box::new(self.name(*left, inputs, false)?), op, right)));
            }
            Expr::Lambda(_) => return Ok(expr),
            _ if expr.short_circuits() && !matches!(expr, Expr::BinaryExpr(_)) => return Ok(expr),
            _ => expr.map_children(|part| self.name(part, inputs, is_join).map(Transformed::yes))?.data,
        };
        let read = expr.column_refs();
        let holder = inputs.iter_mut().find(|input| read.iter().all(|column| input.schema().has_column(column)));
        let is_movable = matches!(expr, Expr::ScalarFunction(_)) && as_call(&expr).is_some() && !expr.is_volatile();
        let Some(input) = holder.filter(|_| is_movable && !read.is_empty()) else { return Ok(expr) };
        let steps = route(input, expr.clone());
        let (depth, value) = match steps.iter().enumerate().find_map(|(depth, step)| Some((depth, step.computed()?))) {
            Some(found) => found,
            None => {
                let costs = if self.may_venture { self.costs(&steps) } else { Vec::new() };
                let depth = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
                self.ventured.set(self.ventured.get() || depth > 0);
                (depth, steps[depth].expr.clone())
            }
        };
        let column;
        (*input, column) = route::attach(input, &steps[..depth], value, &self.next_name())?;
        Ok(column)
    }

    /// Of computing an expression over the output of each step, in work.
    fn costs(&self, steps: &[Step]) -> Vec<f64> {
        let mut moved = 0.0;
        let cost = |(depth, step): (usize, &Step)| {
            let (rows, schema) = (Estimate::of(&step.plan), step.plan.schema());
            if let Some(above) = depth.checked_sub(1) {
                let read = step.expr.column_refs().into_iter().filter_map(|c| schema.maybe_index_of_column(c));
                let growth = rows.width(&step.expr, schema) - read.map(|c| rows.columns[c].width).sum::<f64>();
                moved += rows.rows * growth * self.sites.byte_price(&steps[above].plan, steps[above].next);
            }
            rows.rows * rows.call_work(&step.expr, schema) + moved
        };
        steps.iter().enumerate().map(cost).collect()
    }
}
