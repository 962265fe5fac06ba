//! Sorts and limits. A result is sorted once for all queries, and each takes its own rows in that order.

use std::sync::Arc;

use datafusion::{
    common::not_impl_err,
    error::Result,
    functions_window::expr_fn::row_number,
    logical_expr::{Expr, ExprFunctionExt, FetchType, LogicalPlan, SkipType, Sort, SortExpr, lit},
};
use gleaner_operators::shared::Operation;

use super::{Marker, Rows, rule::Rule};
use crate::batch::parameters::{has_parameter, varies};

/// Positions among one query's own rows.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::batch) struct Wanted {
    pub(in crate::batch) skip: usize,
    pub(in crate::batch) end: Option<usize>,
}

impl Wanted {
    /// Of a limit, and the node beneath it; or of any other node, and itself.
    pub(in crate::batch) fn of(node: &LogicalPlan) -> Result<(Self, &LogicalPlan)> {
        let LogicalPlan::Limit(limit) = node else { return Ok((Self::default(), node)) };
        match (limit.get_skip_type()?, limit.get_fetch_type()?) {
            (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                Ok((Self { skip, end: fetch.map(|fetch| skip.saturating_add(fetch)) }, &limit.input))
            }
            _ => not_impl_err!("its LIMIT is not a number"),
        }
    }
}

fn is_sorted(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Limit, Projection, Sort, SubqueryAlias};
    matches!(node, Sort(_))
        || matches!(node, Limit(_) | Projection(_) | SubqueryAlias(_)) && is_sorted(node.inputs()[0])
}

impl Marker<'_> {
    /// For the top of a result.
    pub(super) fn in_order(&self, node: &LogicalPlan, wanted: &mut Wanted) -> Result<Rows> {
        match node {
            _ if !is_sorted(node) || !varies(node) => self.rows(node),
            LogicalPlan::SubqueryAlias(alias) => self.in_order(&alias.input, wanted),
            LogicalPlan::Projection(projection) if !projection.expr.iter().any(has_parameter) => {
                self.projection(projection, self.in_order(&projection.input, wanted)?)
            }
            LogicalPlan::Limit(limit) if *wanted == Wanted::default() => {
                *wanted = Wanted::of(node)?.0;
                self.in_order(&limit.input, wanted)
            }
            LogicalPlan::Sort(sort) => {
                let (rows, expr) = self.thinned(sort, wanted)?;
                Ok(Rows { plan: LogicalPlan::Sort(Sort { expr, input: Arc::new(rows.plan), fetch: None }), ..rows })
            }
            _ => not_impl_err!("a literal that varies is used after its sort"),
        }
    }

    /// For a subquery, whose rows must be exactly its own.
    pub(super) fn first_rows(&self, node: &LogicalPlan) -> Result<Rows> {
        let (mut wanted, LogicalPlan::Sort(sort)) = Wanted::of(node)? else {
            return not_impl_err!("it has a LIMIT with no ORDER BY, and so may stop early");
        };
        let (mut rows, keys) = self.thinned(sort, &mut wanted)?;
        if wanted == Wanted::default() {
            return not_impl_err!("a subquery has an ORDER BY with no LIMIT");
        }
        let query = self.by_query(&mut rows)?;
        let rank = self.over_query(&mut rows, vec![row_number().order_by(keys).build()?], &query)?.remove(0);
        let before_end = wanted.end.map(|end| rank.clone().lt_eq(lit(end as u64)));
        rows.keep(before_end.into_iter().chain([rank.gt(lit(wanted.skip as u64))]))?;
        Ok(rows)
    }

    /// The sort's input, less many rows that are among no query's first, and its keys.
    fn thinned(&self, sort: &Sort, wanted: &mut Wanted) -> Result<(Rows, Vec<SortExpr>)> {
        let mut rows = self.rows(&sort.input)?;
        let keys = rows.translate(sort.expr.iter().map(|key| &key.expr), &sort.input)?;
        let keys = self.by_class(&mut rows, keys)?;
        let keys: Vec<Expr> = self.compute(&mut rows, keys)?;
        wanted.end = wanted.end.into_iter().chain(sort.fetch).min();
        let set = self.settle(&mut rows)?;
        if let Some(end) = wanted.end {
            let directions = sort.expr.iter().map(|key| (!key.asc, key.nulls_first)).collect();
            let first = Operation::First { rows: end as u64, directions };
            rows.rule = Some(Rule::Within(first.call(self.members(), [&[set], &keys[..]].concat())?));
            self.drop_unwanted(&mut rows)?;
        }
        Ok((rows, sort.expr.iter().zip(keys).map(|(order, key)| order.with_expr(key)).collect()))
    }
}
