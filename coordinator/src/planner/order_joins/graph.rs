//! A run of inner joins, taken apart into relations and the predicates between them.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    common::{Column, JoinType, NullEquality},
    error::Result,
    logical_expr::{Expr, Join, LogicalPlan, build_join_schema, utils::split_conjunction},
};

use crate::planner::estimate::{ColumnEstimate, Estimate, shared_domain};

/// The search takes 3^n steps. Longer runs are ordered in parts.
const MOST_RELATIONS: usize = 11;
/// A semi-join that keeps less than this of a relation runs on it before any other join.
const SELECTIVE: f64 = 0.5;

/// One bit for each relation.
pub(super) type Set = usize;

pub(super) struct Relation {
    pub(super) plan: LogicalPlan,
    pub(super) estimate: Estimate,
}

/// Columns that the joins make equal.
pub(super) struct Class {
    /// Each with its relation. Clustered ones come first.
    pub(super) members: Vec<(Set, Column)>,
    pub(super) relations: Set,
    /// The relations that are clustered on it.
    pub(super) clustered: Set,
    pub(super) domain: f64,
}

#[derive(Default)]
pub(super) struct Graph {
    pub(super) relations: Vec<Relation>,
    pub(super) classes: Vec<Class>,
    /// Those that no class stands for, each with the relations that it reads.
    pub(super) predicates: Vec<(Set, Expr)>,
    /// The equalities among `predicates` that DataFusion chose as hash keys.
    hashable: Vec<Expr>,
}

#[derive(Clone, Default)]
struct Parts {
    relations: Vec<LogicalPlan>,
    equalities: Vec<(Expr, Expr)>,
    predicates: Vec<Expr>,
}

impl Graph {
    /// `None` unless `plan` joins several relations whose columns can be told apart by name.
    pub(super) fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        let parts = Parts::of(plan)?;
        let columns: Vec<_> = parts.relations.iter().flat_map(|relation| relation.schema().columns()).collect();
        let unqualified: HashSet<_> = columns.iter().filter(|c| c.relation.is_none()).map(Column::name).collect();
        let distinct = columns.iter().collect::<HashSet<_>>().len() == columns.len()
            && !columns.iter().any(|column| column.relation.is_some() && unqualified.contains(column.name()));
        if !(2..=MOST_RELATIONS).contains(&parts.relations.len()) || !distinct {
            return Ok(None);
        }
        let relations = parts.relations.into_iter().map(|plan| Relation { estimate: Estimate::of(&plan), plan });
        let mut graph = Self { relations: relations.collect(), ..Self::default() };
        let mut classes: Vec<Vec<Column>> = Vec::new();
        let mut predicates = Vec::new();
        for equality in parts.equalities {
            let (Expr::Column(a), Expr::Column(b)) = &equality else {
                graph.hashable.push(equality.0.eq(equality.1));
                continue;
            };
            let mut merged: Vec<_> = classes.extract_if(.., |c| c.contains(a) || c.contains(b)).flatten().collect();
            merged.extend([a, b].into_iter().filter(|column| !merged.contains(column)).cloned().collect::<Vec<_>>());
            classes.push(merged);
        }
        predicates.extend(graph.hashable.iter().cloned().chain(parts.predicates));
        let Some(classes) = classes.into_iter().map(|columns| graph.class(columns)).collect() else { return Ok(None) };
        graph.classes = classes;
        for predicate in predicates {
            let reads = predicate.column_refs().into_iter().try_fold(0, |reads, c| Some(reads | graph.find(c)?.0));
            let Some(reads) = reads else { return Ok(None) };
            graph.predicates.push((reads.max(1), predicate));
        }
        // A class that lies within one relation would never be tested by a join.
        Ok(graph.classes.iter().all(|class| !class.relations.is_power_of_two()).then_some(graph))
    }

    fn find(&self, column: &Column) -> Option<(Set, ColumnEstimate)> {
        self.relations.iter().enumerate().find_map(|(index, relation)| {
            let position = relation.plan.schema().columns().iter().position(|own| own == column)?;
            Some((1 << index, relation.estimate.columns[position]))
        })
    }

    fn class(&self, columns: Vec<Column>) -> Option<Class> {
        let mut found =
            columns.into_iter().map(|column| Some((self.find(&column)?, column))).collect::<Option<Vec<_>>>()?;
        found.sort_by_key(|((_, estimate), _)| !estimate.clustered);
        let union = |only_clustered: bool| {
            found.iter().filter(|((_, e), _)| e.clustered || !only_clustered).fold(0, |all, ((set, _), _)| all | set)
        };
        Some(Class {
            relations: union(false),
            clustered: union(true),
            domain: shared_domain(&found.iter().map(|((_, estimate), _)| *estimate).collect::<Vec<_>>()),
            members: found.into_iter().map(|((set, _), column)| (set, column)).collect(),
        })
    }

    /// The predicates that can first be tested where the two sets meet.
    pub(super) fn predicates_between(&self, [left, right]: [Set; 2]) -> impl Iterator<Item = &Expr> {
        let meets = move |reads: Set| reads & left != 0 && reads & right != 0 && reads & !(left | right) == 0;
        self.predicates.iter().filter(move |(reads, _)| meets(*reads)).map(|(_, predicate)| predicate)
    }

    pub(super) fn is_hashable(&self, predicate: &Expr) -> bool {
        self.hashable.contains(predicate)
    }
}

impl Parts {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        let is_stable = || !plan.expressions().iter().any(Expr::is_volatile);
        let parts = match plan {
            LogicalPlan::Projection(node) if node.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
                Some(Self::of(&node.input)?)
            }
            LogicalPlan::Join(join) if join.null_equality != NullEquality::NullEqualsNothing || !is_stable() => None,
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                let (mut parts, right) = (Self::of(&join.left)?, Self::of(&join.right)?);
                parts.relations.extend(right.relations);
                parts.equalities.extend(right.equalities.into_iter().chain(join.on.iter().cloned()));
                parts.predicates.extend(right.predicates);
                parts.predicates.extend(join.filter.iter().flat_map(split_conjunction).cloned());
                Some(parts)
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::LeftSemi => {
                Self::of(&join.left)?.with_semi_join(join)?
            }
            _ => None,
        };
        let alone = || Self { relations: vec![plan.clone()], ..Self::default() };
        Ok(parts.filter(|parts| parts.relations.len() > 1).unwrap_or_else(alone))
    }

    /// Moves a selective semi-join onto the one relation that it tests.
    fn with_semi_join(mut self, join: &Join) -> Result<Option<Self>> {
        let exprs = join.on.iter().map(|(left, _)| left).chain(&join.filter);
        let tested: Vec<_> = exprs.flat_map(Expr::column_refs).filter(|c| join.left.schema().has_column(c)).collect();
        let mut holders = self.relations.iter_mut().filter(|r| tested.iter().all(|c| r.schema().has_column(c)));
        let (Some(relation), None) = (holders.next(), holders.next()) else { return Ok(None) };
        let schema = Arc::new(build_join_schema(relation.schema(), join.right.schema(), &join.join_type)?);
        let moved = LogicalPlan::Join(Join { left: Arc::new(relation.clone()), schema, ..join.clone() });
        if Estimate::of(&moved).rows > SELECTIVE * Estimate::of(relation).rows {
            return Ok(None);
        }
        *relation = moved;
        Ok(Some(self))
    }
}
