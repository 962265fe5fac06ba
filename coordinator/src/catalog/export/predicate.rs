//! Says a filter in the terms that a database can be asked in.

use arrow::datatypes::{DataType, Schema};
use datafusion::{
    common::ScalarValue,
    logical_expr::{BinaryExpr, Expr, Like, Operator},
};
use gleaner_sources::{Comparison, Literal, Predicate};

/// Deeper filters stay with the agent, so that every one can be sent to it.
const MOST_DEPTH: usize = 40;

/// The position of the column that `expr` is.
pub(super) fn bare(expr: &Expr, schema: &Schema) -> Option<usize> {
    schema.index_of(expr.try_as_col()?.name()).ok()
}

/// The same, or of one that is only cast to the widest integer or float, as both databases do by themselves.
pub(super) fn widened(expr: &Expr, schema: &Schema) -> Option<usize> {
    let Expr::Cast(cast) = expr else { return bare(expr, schema) };
    bare(&cast.expr, schema).filter(|&column| {
        matches!(
            (schema.field(column).data_type(), cast.field.data_type()),
            (DataType::Int16 | DataType::Int32, DataType::Int64) | (DataType::Float32, DataType::Float64)
        )
    })
}

pub(super) fn predicate(filter: &Expr, schema: &Schema) -> Option<Predicate> {
    within(filter, schema, MOST_DEPTH)
}

fn within(filter: &Expr, schema: &Schema, depth: usize) -> Option<Predicate> {
    let inner = |expr: &Expr| within(expr, schema, depth.checked_sub(1)?).map(Box::new);
    let column = |expr: &Expr| widened(expr, schema);
    let negated = |not: bool, predicate| if not { Predicate::Not(Box::new(predicate)) } else { predicate };
    Some(match filter {
        Expr::Column(_) => Predicate::IsTrue(column(filter)?),
        Expr::Not(expr) => Predicate::Not(inner(expr)?),
        Expr::IsNull(expr) => Predicate::IsNull(column(expr)?),
        Expr::IsNotNull(expr) => negated(true, Predicate::IsNull(column(expr)?)),
        Expr::InList(list) => {
            let values = list.list.iter().map(literal).collect::<Option<_>>()?;
            negated(list.negated, Predicate::In(column(&list.expr)?, values))
        }
        Expr::Like(like @ Like { escape_char: None | Some('\\'), case_insensitive: false, .. }) => {
            let Literal::Text(pattern) = literal(&like.pattern)? else { return None };
            negated(like.negated, Predicate::Like(column(&like.expr)?, pattern))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => Predicate::And(inner(left)?, inner(right)?),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => Predicate::Or(inner(left)?, inner(right)?),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (column(left), column(right)) {
            (Some(left), Some(right)) => Predicate::CompareColumns(left, comparison(*op)?, right),
            (Some(left), None) => Predicate::Compare(left, comparison(*op)?, literal(right)?),
            (None, right) => Predicate::Compare(right?, comparison(op.swap()?)?, literal(left)?),
        },
        _ => return None,
    })
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Eq,
        Operator::NotEq => Comparison::NotEq,
        Operator::Lt => Comparison::Lt,
        Operator::LtEq => Comparison::LtEq,
        Operator::Gt => Comparison::Gt,
        Operator::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

fn literal(expr: &Expr) -> Option<Literal> {
    let Expr::Literal(value, _) = expr else { return None };
    Some(match *value {
        ScalarValue::Boolean(value) => Literal::Boolean(value?),
        ScalarValue::Int16(value) => Literal::Integer(value?.into()),
        ScalarValue::Int32(value) => Literal::Integer(value?.into()),
        ScalarValue::Int64(value) => Literal::Integer(value?),
        ScalarValue::Float32(value) => Literal::Float(value?.into()),
        ScalarValue::Float64(value) => Literal::Float(value?),
        ScalarValue::Decimal128(value, _, scale) => Literal::Decimal(value?, scale),
        ScalarValue::Date32(days) => Literal::Date(days?),
        ScalarValue::TimestampMicrosecond(time, _) => Literal::Timestamp(time?),
        _ => Literal::Text(value.try_as_str()??.to_owned()),
    })
}
