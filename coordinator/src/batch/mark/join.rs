//! A shared join pairs rows once, and a pair belongs to the queries that have both.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, not_impl_err},
    error::Result,
    logical_expr::{
        Expr, Join, LogicalPlan, build_join_schema,
        utils::{conjunction, split_conjunction},
        when,
    },
};

use super::{Marker, Rows, all_columns, rule::Rule, translate};
use crate::batch::parameters::has_parameter;

/// A join's sides and conditions, over the new columns.
pub(super) struct Meeting<'a> {
    join: &'a Join,
    pub(super) left: Rows,
    pub(super) right: Rows,
    on: Vec<(Expr, Expr)>,
    filters: Vec<Expr>,
}

impl Meeting<'_> {
    pub(super) fn has_parameter(&self) -> bool {
        self.keys_vary() || self.filters.iter().any(has_parameter)
    }

    fn keys_vary(&self) -> bool {
        self.on.iter().any(|(left, right)| has_parameter(left) || has_parameter(right))
    }

    /// With the columns of the template's join, whatever `join_type` is.
    pub(super) fn finish(self, join_type: JoinType, rule: Option<Rule>) -> Result<Rows> {
        let Self { join, left, right, on, filters } = self;
        let schema = Arc::new(build_join_schema(left.plan.schema(), right.plan.schema(), &join_type)?);
        let (filter, sides) = (conjunction(filters), [left.plan, right.plan].map(Arc::new));
        let [left_plan, right_plan] = sides;
        let plan = LogicalPlan::Join(Join {
            left: left_plan,
            right: right_plan,
            on,
            filter,
            join_type,
            schema,
            ..join.clone()
        });
        let mark = Vec::from_iter(all_columns(&plan).pop());
        let columns = match join.join_type {
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
                [left.columns, right.columns].concat()
            }
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => right.columns,
            JoinType::LeftMark => [left.columns, mark].concat(),
            JoinType::RightMark => [right.columns, mark].concat(),
        };
        Ok(Rows { plan, columns, rule })
    }
}

/// Whether no query has two rows on the right with the same keys, because it groups by them.
fn matches_once(join: &Join) -> bool {
    let position =
        |expr: &Expr, plan: &LogicalPlan| plan.schema().maybe_index_of_column(expr.clone().unalias().try_as_col()?);
    let mut plan = &*join.right;
    let mut keys: Vec<_> = join.on.iter().filter_map(|(_, key)| position(key, plan)).collect();
    loop {
        match plan {
            LogicalPlan::Projection(node) => {
                keys = keys.iter().filter_map(|&key| position(&node.expr[key], &node.input)).collect();
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => {}
            LogicalPlan::Aggregate(node) => {
                let has_sets = matches!(node.group_expr.first(), Some(Expr::GroupingSet(_)));
                return !has_sets && (0..node.group_expr.len()).all(|group| keys.contains(&group));
            }
            _ => return false,
        }
        plan = plan.inputs()[0];
    }
}

impl Marker<'_> {
    pub(super) fn meet<'j>(&self, join: &'j Join) -> Result<Meeting<'j>> {
        let (left, right) = (self.rows(&join.left)?, self.rows(&join.right)?);
        let lefts = left.translate(join.on.iter().map(|(left, _)| left), &join.left)?;
        let rights = right.translate(join.on.iter().map(|(_, right)| right), &join.right)?;
        let both = build_join_schema(join.left.schema(), join.right.schema(), &JoinType::Inner);
        let columns = [&left.columns[..], &right.columns].concat();
        let filters = match &join.filter {
            Some(filter) => split_conjunction(&translate(filter, &both?, &columns)?).into_iter().cloned().collect(),
            None => Vec::new(),
        };
        Ok(Meeting { join, left, right, on: lefts.into_iter().zip(rights).collect(), filters })
    }

    pub(super) fn join(&self, join: &Join) -> Result<Rows> {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
        let meeting = self.meet(join)?;
        let (left, right) = (meeting.left.rule.clone(), meeting.right.rule.clone());
        match (join.join_type, left, right) {
            (Inner, ..) if !meeting.keys_vary() => self.inner(meeting),
            (LeftSemi, _, Some(_)) if !meeting.keys_vary() && matches_once(join) => self.inner(meeting),
            _ if meeting.has_parameter() => self.apart(meeting),
            (_, None, None) => meeting.finish(join.join_type, None),
            (Left | LeftSemi | LeftAnti | LeftMark, rule, None)
            | (Right | RightSemi | RightAnti | RightMark, None, rule) => meeting.finish(join.join_type, rule),
            (LeftSemi | LeftAnti, ..) if meeting.filters.is_empty() && !join.null_aware => self.by_key(meeting),
            _ => self.apart(meeting),
        }
    }

    /// The sides' sets stay in columns of their own until the run of joins ends, so that it can be reordered.
    fn inner(&self, mut meeting: Meeting) -> Result<Rows> {
        let own: Vec<_> = meeting.filters.extract_if(.., |filter| has_parameter(filter)).collect();
        let both = build_join_schema(meeting.left.plan.schema(), meeting.right.plan.schema(), &JoinType::Inner)?;
        let (own, left, right) = (self.rule(&own, &both)?, meeting.left.rule.take(), meeting.right.rule.take());
        let (is_new, is_costly) =
            (own.is_some() || left.is_some() && right.is_some(), own.as_ref().is_some_and(Rule::is_costly));
        let rule = Rule::all(left.into_iter().chain(right).chain(own));
        if let Some(rule) = rule.as_ref().filter(|_| is_new && !is_costly) {
            meeting.filters.push(rule.passes(self.members())?);
        }
        let mut rows = meeting.finish(JoinType::Inner, rule)?;
        if is_costly {
            self.drop_unwanted(&mut rows)?;
        }
        Ok(rows)
    }

    /// For `EXISTS` and `IN`: the right side becomes one row for each key, with the queries that have it.
    fn by_key(&self, mut meeting: Meeting) -> Result<Rows> {
        let keys = meeting.on.iter().map(|(_, right)| right.clone()).collect();
        meeting.right = self.by_cell(meeting.right, keys, &[], None)?;
        meeting.on.iter_mut().zip(&meeting.right.columns).for_each(|((_, right), key)| *right = key.clone());
        if meeting.join.join_type == JoinType::LeftSemi {
            return self.inner(meeting);
        }
        let having = Rule::Outside(self.settle(&mut meeting.right)?);
        let left = meeting.left.rule.take().unwrap_or_else(|| Rule::Always(self.members().clone()));
        let mut rows = meeting.finish(JoinType::Left, Rule::all([left, having]))?;
        self.drop_unwanted(&mut rows).map(|()| rows)
    }

    /// Any other join: each query has rows of its own, and its number is one more key.
    fn apart(&self, mut meeting: Meeting) -> Result<Rows> {
        use JoinType::{Full, Right, RightAnti, RightMark, RightSemi};
        let (join, singles) = (meeting.join, self.singles());
        if join.null_aware {
            return not_impl_err!("the subquery of a NOT IN varies");
        }
        let (left, right) = (self.by_query(&mut meeting.left)?, self.by_query(&mut meeting.right)?);
        for (left_key, right_key) in &mut meeting.on {
            *left_key = self.bind_by(left_key.clone(), &singles, &left)?;
            *right_key = self.bind_by(right_key.clone(), &singles, &right)?;
        }
        for filter in &mut meeting.filters {
            *filter = self.bind_by(filter.clone(), &singles, &left)?;
        }
        meeting.on.push((left.clone(), right.clone()));
        let query = match join.join_type {
            Full => when(left.clone().is_null(), right).otherwise(left)?,
            Right | RightSemi | RightAnti | RightMark => right,
            _ => left,
        };
        meeting.finish(join.join_type, Some(self.in_class(&singles, &query)?))
    }
}
