//! Follows an expression down a plan, and brings a value back up the same way.

use std::sync::Arc;

use datafusion::{
    common::{
        Column, DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{Expr, LogicalPlan, Projection},
};

use crate::planner::{calls::has_call, columns, fragment::with_inputs};

/// A plan over whose output `expr` means what it does at the top of the route.
pub(super) struct Step {
    pub(super) plan: LogicalPlan,
    pub(super) expr: Expr,
    /// The input that the route goes on into.
    pub(super) next: usize,
}

impl Step {
    /// The column that already holds the expression's value.
    pub(super) fn computed(&self) -> Option<Expr> {
        let LogicalPlan::Projection(projection) = &self.plan else { return None };
        let (_, beneath) = descend(&self.plan, &self.expr)?;
        let position = projection.expr.iter().position(|expr| expr.clone().unalias() == beneath)?;
        Some(Expr::Column(projection.schema.qualified_field(position).into()))
    }
}

/// The input of `node` that holds all that `expr` reads, and `expr` in that input's terms. There is
/// none across an operator that makes rows of its own, such as the NULLs of an outer join.
pub(in crate::planner) fn descend(node: &LogicalPlan, expr: &Expr) -> Option<(usize, Expr)> {
    let rewritten = |source: &dyn Fn(usize) -> Option<Expr>| {
        let mut is_whole = true;
        let rewritten = expr.clone().transform_up(|expr| {
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            let source = node.schema().maybe_index_of_column(column).and_then(source);
            is_whole &= source.is_some();
            Ok(Transformed::yes(source.unwrap_or(expr)))
        });
        rewritten.ok().filter(|_| is_whole).map(|rewritten| rewritten.data)
    };
    let at = |schema: &DFSchema, position: usize| {
        (position < schema.fields().len()).then(|| Expr::Column(schema.qualified_field(position).into()))
    };
    match node {
        LogicalPlan::Projection(projection) => Some((
            0,
            rewritten(&|position| Some(projection.expr[position].clone().unalias()).filter(|e| !e.is_volatile()))?,
        )),
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
            Some((0, rewritten(&|position| at(node.inputs()[0].schema(), position))?))
        }
        LogicalPlan::Join(join) => (0..2).filter(|&side| !columns::absence_matters(join, side)).find_map(|side| {
            let offset = columns::offsets(join)[side]?;
            Some((side, rewritten(&|position| at(node.inputs()[side].schema(), position.checked_sub(offset)?))?))
        }),
        _ => None,
    }
}

/// From `plan` down, stopping above any call whose value `expr` reads.
pub(super) fn route(plan: &LogicalPlan, expr: Expr) -> Vec<Step> {
    let is_call = |plan: &LogicalPlan, column: &Column| {
        descend(plan, &Expr::Column(column.clone())).is_some_and(|(_, source)| has_call(&source))
    };
    let (mut steps, mut step) = (Vec::new(), Step { plan: plan.clone(), expr, next: 0 });
    while let Some((next, expr)) = descend(&step.plan, &step.expr)
        && !step.expr.column_refs().into_iter().any(|column| is_call(&step.plan, column))
    {
        let plan = step.plan.inputs()[next].clone();
        steps.push(Step { next, ..std::mem::replace(&mut step, Step { plan, expr, next: 0 }) });
    }
    steps.push(step);
    steps
}

/// `plan` with one more column, which is `value` over the output of what lies beneath `steps`.
pub(super) fn attach(plan: &LogicalPlan, steps: &[Step], value: Expr, name: &str) -> Result<(LogicalPlan, Expr)> {
    let widened = |mut exprs: Vec<Expr>, added: Expr, input: LogicalPlan| {
        exprs.push(added);
        Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
    };
    let plan = match steps.split_first() {
        None => {
            widened(plan.schema().columns().into_iter().map(Expr::Column).collect(), value.alias(name), plan.clone())?
        }
        Some((step, rest)) => {
            let mut inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
            let column;
            (inputs[step.next], column) = attach(&inputs[step.next], rest, value, name)?;
            match plan {
                LogicalPlan::Projection(projection) => widened(projection.expr.clone(), column, inputs.remove(0))?,
                _ => with_inputs(plan, inputs)?.recompute_schema()?,
            }
        }
    };
    let column = Expr::Column(plan.schema().qualified_field_with_unqualified_name(name)?.into());
    Ok((plan, column))
}
