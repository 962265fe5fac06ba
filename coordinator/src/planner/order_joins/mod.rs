//! Reorders each run of inner joins by cost. DataFusion keeps the order of the `FROM` clause.

mod graph;
mod search;

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    common::{
        Column, JoinConstraint, JoinType, NullEquality,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{
        BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, Projection,
        utils::{conjunction, find_valid_equijoin_key_pair},
    },
};

use self::{
    graph::{Graph, Set},
    search::Choice,
};
use super::{PoolModel, cut::is_opaque};

pub(super) fn order_joins(plan: LogicalPlan, pool: &PoolModel) -> Result<LogicalPlan> {
    if is_opaque(&plan) {
        return Ok(plan);
    }
    let Some(mut graph) = Graph::of(&plan)? else {
        return Ok(plan.map_children(|child| order_joins(child, pool).map(Transformed::yes))?.data);
    };
    for relation in &mut graph.relations {
        relation.plan = order_joins(std::mem::take(&mut relation.plan), pool)?;
    }
    let choices = search::search(&graph, pool);
    let outputs = plan.schema().columns();
    let joined = build(&graph, &choices, choices.len() - 1, &outputs)?;
    project(joined, outputs)
}

fn build(graph: &Graph, choices: &[Choice], set: Set, outputs: &[Column]) -> Result<LogicalPlan> {
    if set.is_power_of_two() {
        let relation = graph.relations[set.trailing_zeros() as usize].plan.clone();
        let own = graph.predicates.iter().filter(|(reads, _)| *reads == set).map(|(_, expr)| expr.clone());
        return Ok(match conjunction(own) {
            Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(relation))?),
            None => relation,
        });
    }
    let sets = [choices[set].left, set ^ choices[set].left];
    let (left, right) = (build(graph, choices, sets[0], outputs)?, build(graph, choices, sets[1], outputs)?);

    let mut on = Vec::new();
    for class in &graph.classes {
        // Within a side that is itself a join, a class's columns are already equal.
        let present = |plan: &LogicalPlan, set: Set| -> Vec<Expr> {
            let members = class.members.iter().filter(|(_, column)| plan.schema().has_column(column));
            members
                .take(if set.is_power_of_two() { usize::MAX } else { 1 })
                .map(|(_, c)| Expr::Column(c.clone()))
                .collect()
        };
        if let ([first_left, lefts @ ..], rights @ [first_right, ..]) =
            (&present(&left, sets[0])[..], &present(&right, sets[1])[..])
        {
            on.extend(rights.iter().map(|right| (first_left.clone(), right.clone())));
            on.extend(lefts.iter().map(|left| (left.clone(), first_right.clone())));
        }
    }
    let mut filters = Vec::new();
    for predicate in graph.predicates_between(sets) {
        match predicate {
            Expr::BinaryExpr(BinaryExpr { left: a, op: Operator::Eq, right: b })
                if graph.is_hashable(predicate)
                    && let Some(pair) = find_valid_equijoin_key_pair(a, b, left.schema(), right.schema())? =>
            {
                on.push(pair);
            }
            other => filters.push(other.clone()),
        }
    }
    let (kind, nulls) = (JoinType::Inner, NullEquality::NullEqualsNothing);
    let join =
        Join::try_new(left.into(), right.into(), on, conjunction(filters), kind, JoinConstraint::On, nulls, false)?;

    let mut needed: HashSet<&Column> = outputs.iter().collect();
    needed.extend(graph.predicates.iter().filter(|(reads, _)| reads & !set != 0).flat_map(|(_, e)| e.column_refs()));
    for class in graph.classes.iter().filter(|class| class.relations & !set != 0) {
        needed.extend(class.members.iter().map(|(_, column)| column).find(|column| join.schema.has_column(column)));
    }
    let kept = join.schema.columns().into_iter().filter(|column| needed.contains(column)).collect();
    project(LogicalPlan::Join(join), kept)
}

fn project(plan: LogicalPlan, columns: Vec<Column>) -> Result<LogicalPlan> {
    if plan.schema().columns() == columns {
        return Ok(plan);
    }
    Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
