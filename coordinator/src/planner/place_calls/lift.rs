//! Moves a call up to the projection that first uses its value, where that is cheaper: above a
//! sort or a join that would carry what it swells, or that leaves far fewer rows to call it on.

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{Expr, LogicalPlan, Projection, expr_rewriter::NamePreserver},
};

use super::{
    Placer,
    route::{Step, attach, descend, route},
};
use crate::planner::calls::has_call;

impl Placer<'_> {
    pub(super) fn lift(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(Projection { mut expr, input, schema, .. }) = node else { return Ok(node) };
        let mut input = Arc::unwrap_or_clone(input);
        for column in input.schema().columns() {
            let is_read = expr.iter().any(|expr| expr.column_refs().contains(&column));
            let Some((wider, call)) = is_read.then(|| self.lifted(&input, &column)).transpose()?.flatten() else {
                continue;
            };
            input = wider;
            for expr in &mut expr {
                let name = NamePreserver::new_for_projection().save(expr);
                *expr = name.restore(replace(std::mem::take(expr), &column, &call)?);
            }
        }
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(expr, Arc::new(input), schema)?))
    }

    /// `input` with the arguments of the call that makes `column`, and that call over them.
    fn lifted(&self, input: &LogicalPlan, column: &Column) -> Result<Option<(LogicalPlan, Expr)>> {
        let steps = route(input, Expr::Column(column.clone()));
        let is_only_carried = |step: &Step| {
            let Expr::Column(carried) = &step.expr else { return false };
            let tests = step.plan.expressions();
            matches!(step.plan, LogicalPlan::Projection(_)) || !tests.iter().any(|e| e.column_refs().contains(carried))
        };
        let made = steps.last().and_then(|step| descend(&step.plan, &step.expr));
        let Some((_, mut call)) = made.filter(|(_, call)| has_call(call) && steps.iter().all(is_only_carried)) else {
            return Ok(None);
        };
        let (mut wider, mut arguments) = (input.clone(), Vec::new());
        for argument in call.column_refs().into_iter().cloned().collect::<Vec<_>>() {
            let carried;
            (wider, carried) = attach(&wider, &steps, Expr::Column(argument.clone()), &self.next_name())?;
            arguments.push((argument, carried));
        }
        for (argument, carried) in &arguments {
            call = replace(call, argument, carried)?;
        }
        let costs = self.costs(&route(&wider, call.clone()));
        let is_cheaper = !arguments.is_empty() && costs.get(steps.len()).is_some_and(|&written| costs[0] < written);
        Ok(is_cheaper.then_some((wider, call)))
    }
}

fn replace(expr: Expr, column: &Column, value: &Expr) -> Result<Expr> {
    let replaced = expr.transform_up(|expr| match &expr {
        Expr::Column(found) if found == column => Ok(Transformed::yes(value.clone())),
        _ => Ok(Transformed::no(expr)),
    });
    Ok(replaced?.data)
}
