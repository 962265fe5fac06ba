//! Spares `ANY` and `ALL` a comparison of every row with every row of their subquery.
//!
//! An inequality is decided by the subquery's greatest or least value, and by whether it has a NULL.

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions_aggregate::expr_fn::first_value,
    logical_expr::{
        Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator,
        expr::{InSubquery, SetComparison, SetQuantifier},
        expr_rewriter::NamePreserver,
        utils::{conjunction, split_conjunction},
    },
};

const DECIDING: &str = "deciding value";

pub(super) fn narrow_sets(plan: LogicalPlan) -> Result<LogicalPlan> {
    let narrowed = plan.transform_up_with_subqueries(|node| {
        let node = as_membership(node)?;
        let Some(input) = node.data.inputs().first().map(|input| input.schema().clone()) else { return Ok(node) };
        let names = NamePreserver::new(&node.data);
        node.transform_data(|node| {
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let narrowed = expr.transform_up(|expr| match expr {
                    // Values that are yet to be cast may not keep their order.
                    Expr::SetComparison(set)
                        if set.expr.get_type(&input).is_ok_and(|kind| {
                            set.subquery.subquery.schema().fields().iter().all(|field| *field.data_type() == kind)
                        }) =>
                    {
                        with_deciding_values(set)
                    }
                    other => Ok(Transformed::no(other)),
                })?;
                Ok(narrowed.update_data(|expr| name.restore(expr)))
            })
        })
    });
    Ok(narrowed?.data)
}

/// `= ANY` is `IN`, and `<> ALL` is `NOT IN`, which are hash joins where they are a filter's conditions.
fn as_membership(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let membership = |condition: &Expr| {
        let Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) = condition else { return None };
        let negated = match (op, quantifier) {
            (Operator::Eq, SetQuantifier::Any) => false,
            (Operator::NotEq, SetQuantifier::All) if subquery.outer_ref_columns.is_empty() => true,
            _ => return None,
        };
        Some(Expr::InSubquery(InSubquery::new(expr.clone(), subquery.clone(), negated)))
    };
    let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
    let conditions = split_conjunction(&filter.predicate);
    if !conditions.iter().any(|condition| membership(condition).is_some()) {
        return Ok(Transformed::no(node));
    }
    let conditions = conditions.into_iter().map(|condition| membership(condition).unwrap_or(condition.clone()));
    let predicate = conjunction(conditions).unwrap_or(filter.predicate.clone());
    Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, filter.input.clone())?)))
}

fn with_deciding_values(mut set: SetComparison) -> Result<Transformed<Expr>> {
    let is_above = match set.op {
        Operator::Gt | Operator::GtEq if set.subquery.outer_ref_columns.is_empty() => true,
        Operator::Lt | Operator::LtEq if set.subquery.outer_ref_columns.is_empty() => false,
        _ => return Ok(Transformed::no(Expr::SetComparison(set))),
    };
    let value = Expr::Column(Column::from(set.subquery.subquery.schema().qualified_field(0)));
    // `min` and `max` do not order NaN as a comparison does.
    let order = value.clone().sort(is_above == (set.quantifier == SetQuantifier::Any), false);
    let deciding = first_value(value.clone(), vec![order]).alias(DECIDING);
    let values = LogicalPlanBuilder::from(set.subquery.subquery).aggregate([value.is_null()], [deciding])?;
    set.subquery.subquery = Arc::new(values.project([Expr::Column(Column::from_name(DECIDING))])?.build()?);
    Ok(Transformed::yes(Expr::SetComparison(set)))
}
