//! Follows columns, by position, through the nodes of a plan.

use std::sync::Arc;

use datafusion::{
    common::{DFSchema, JoinType},
    logical_expr::{Aggregate, Expr, Join, LogicalPlan},
};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// The position of `expr` in `schema`, if it is nothing more than a column.
pub(super) fn position(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::Alias(alias) => position(&alias.expr, schema),
        _ => None,
    }
}

pub(super) fn has_grouping_sets(aggregate: &Aggregate) -> bool {
    matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_)))
}

/// For each output column of a node with one input, the input column that it repeats unchanged.
pub(super) fn sources(node: &LogicalPlan) -> Vec<Option<usize>> {
    use LogicalPlan::{Aggregate, Filter, Limit, Projection, Repartition, Sort, SubqueryAlias, Window};
    let mut sources: Vec<_> = match node {
        Projection(node) => node.expr.iter().map(|expr| position(expr, node.input.schema())).collect(),
        Aggregate(node) if !has_grouping_sets(node) => {
            node.group_expr.iter().map(|expr| position(expr, node.input.schema())).collect()
        }
        Filter(_) | Repartition(_) | SubqueryAlias(_) | Sort(_) | Limit(_) | Window(_) => {
            (0..node.inputs()[0].schema().fields().len()).map(Some).collect()
        }
        LogicalPlan::Unnest(node) => {
            let is_list = |input: &usize| node.list_type_columns.iter().any(|(list, _)| list == input);
            let kept = |input: &usize| !is_list(input) && !node.struct_type_columns.contains(input);
            node.dependency_indices.iter().map(|&input| Some(input).filter(kept)).collect()
        }
        _ => Vec::new(),
    };
    sources.resize(node.schema().fields().len(), None);
    sources
}

/// Where each side's columns start in a join's output, if they are in it.
pub(super) fn offsets(join: &Join) -> [Option<usize>; 2] {
    use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
    match join.join_type {
        Inner | Left | Right | Full => [Some(0), Some(join.left.schema().fields().len())],
        LeftSemi | LeftAnti | LeftMark => [Some(0), None],
        RightSemi | RightAnti | RightMark => [None, Some(0)],
    }
}

/// Whether the join acts on a side having no row that matches: it then needs to see all of that
/// side's rows that could.
pub(super) fn absence_matters(join: &Join, side: usize) -> bool {
    use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
    match join.join_type {
        Inner => false,
        Full => true,
        Left | LeftSemi | LeftAnti | LeftMark => side == RIGHT,
        Right | RightSemi | RightAnti | RightMark => side == LEFT,
    }
}

/// Whether a side's rows that match nothing have no effect on the output.
pub(super) fn discards_unmatched(join: &Join, side: usize) -> bool {
    let semi = matches!(join.join_type, JoinType::LeftSemi | JoinType::RightSemi);
    !join.null_aware && (semi || !absence_matters(join, 1 - side))
}

/// The join's equalities between two uncast columns, as a position on each side.
pub(super) fn equated(join: &Join) -> Vec<[usize; 2]> {
    let pair = |(left, right): &(Expr, Expr)| {
        Some([position(left, join.left.schema())?, position(right, join.right.schema())?])
    };
    join.on.iter().filter_map(pair).collect()
}

/// The first node that is not a projection of bare columns.
pub(super) fn beneath_selections(plan: &Arc<LogicalPlan>) -> &Arc<LogicalPlan> {
    match &**plan {
        LogicalPlan::Projection(node) if node.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            beneath_selections(&node.input)
        }
        _ => plan,
    }
}
