//! Counts the matches of a left join by its key.
//!
//! `count(r.x)`, where `x` is never NULL, counts the rows that matched. So does a count of the
//! right side's join key, which is read and moved anyway.

use datafusion::{
    common::{JoinType, NullEquality},
    error::Result,
    logical_expr::{Aggregate, Expr, LogicalPlan},
};

use super::columns;

pub(crate) fn count_keys(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let input = columns::beneath_selections(&aggregate.input);
    let LogicalPlan::Join(join) = &**input else { return Ok(None) };
    let key = join.on.iter().map(|(_, right)| right).find(|right| matches!(right, Expr::Column(_)));
    let plain = join.join_type == JoinType::Left && join.null_equality == NullEquality::NullEqualsNothing;
    let Some(key) = key.filter(|_| plain) else { return Ok(None) };
    let right = join.right.schema();
    let never_null =
        |arg: &Expr| columns::position(arg, right).is_some_and(|column| !right.field(column).is_nullable());
    let counted = aggregate.aggr_expr.iter().map(|expr| match expr.clone().unalias() {
        Expr::AggregateFunction(mut call)
            if call.func.name() == "count"
                && !call.params.distinct
                && matches!(&call.params.args[..], [arg] if arg != key && never_null(arg)) =>
        {
            call.params.args = vec![key.clone()];
            Expr::AggregateFunction(call).alias(expr.schema_name().to_string())
        }
        _ => expr.clone(),
    });
    let counted: Vec<_> = counted.collect();
    if counted == aggregate.aggr_expr {
        return Ok(None);
    }
    Ok(Some(LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), aggregate.group_expr.clone(), counted)?)))
}
