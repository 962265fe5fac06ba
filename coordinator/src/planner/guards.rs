//! Which of a filter's predicates may run ahead of which.
//!
//! A predicate guards a later one that reads some column that it reads and that can fail, as
//! `is_jpeg(content)` guards `has_cat(content)`.

use datafusion::{
    common::tree_node::TreeNode,
    logical_expr::{BinaryExpr, Expr, Operator},
};

use super::calls::has_call;

pub(super) fn guards(earlier: &Expr, later: &Expr) -> bool {
    can_fail(later) && !earlier.column_refs().is_disjoint(&later.column_refs())
}

fn can_fail(predicate: &Expr) -> bool {
    use Expr::{Between, Column, InList, IsNotNull, IsNull, Like, Literal, Not};
    let is_safe = |expr: &Expr| match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => true,
        Expr::BinaryExpr(BinaryExpr { op, .. }) => op.negate().is_some(),
        _ => matches!(
            expr,
            Column(_) | Literal(..) | Not(_) | IsNull(_) | IsNotNull(_) | Between(_) | InList(_) | Like(_)
        ),
    };
    predicate.exists(|expr| Ok(!is_safe(expr))).unwrap_or(true)
}

/// Which predicates a scan may test itself, given those that it is `able` to. Calls of shipped
/// functions come after the scan, and so does whatever they guard.
pub fn for_scan(predicates: &[&Expr], able: impl Fn(&Expr) -> bool) -> Vec<bool> {
    let mut later: Vec<&Expr> = Vec::new();
    let taken = predicates.iter().map(|&predicate| {
        let taken = able(predicate) && !has_call(predicate) && !later.iter().any(|held| guards(held, predicate));
        later.extend((!taken).then_some(predicate));
        taken
    });
    taken.collect()
}
