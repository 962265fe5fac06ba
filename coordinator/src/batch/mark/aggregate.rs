//! A shared aggregate gives one row for each group and each set of queries that have the same rows in it.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, not_impl_err},
    error::Result,
    functions::core::expr_fn::get_field,
    logical_expr::{Aggregate, Expr, Join, LogicalPlan, expr::AggregateFunction},
};
use gleaner_operators::shared::{ByCell, Part};

use super::{Marker, Rows, all_columns, rule::Rule, spread::unnest};

/// They pass over NULL, need no literal, and do not care for the order of their rows.
const BY_CELL: [&str; 15] = [
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "max",
    "median",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
];

fn as_part(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => as_part(&alias.expr),
        Expr::AggregateFunction(call) if BY_CELL.contains(&call.func.name()) && call.params.order_by.is_empty() => {
            Some(call)
        }
        _ => None,
    }
}

/// The left join beneath an aggregate that groups by its left side and only sums up columns of its right.
/// A row that is extended with NULL then adds its group and nothing else.
fn summed_left_join(aggregate: &Aggregate) -> Option<&Join> {
    let mut input = &*aggregate.input;
    while let LogicalPlan::Projection(projection) = input
        && projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_)))
    {
        input = &projection.input;
    }
    let LogicalPlan::Join(join @ Join { join_type: JoinType::Left, .. }) = input else { return None };
    let sums_right = |call: &AggregateFunction| matches!(&call.params.args[..], [Expr::Column(column)] if join.right.schema().has_column(column));
    let mut grouped = aggregate.group_expr.iter().flat_map(Expr::column_refs);
    let sums = aggregate.aggr_expr.iter().all(|expr| as_part(expr).is_some_and(sums_right));
    (sums && grouped.all(|column| join.left.schema().has_column(column))).then_some(join)
}

impl Marker<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate) -> Result<Rows> {
        if aggregate.group_expr.iter().any(|expr| matches!(expr, Expr::GroupingSet(_))) {
            return not_impl_err!("it has grouping sets");
        }
        let (all, width) = (|| aggregate.group_expr.iter().chain(&aggregate.aggr_expr), aggregate.group_expr.len());
        if let Some(join) = summed_left_join(aggregate).filter(|_| !all().any(super::has_parameter))
            && let mut meeting = self.meet(join)?
            && !meeting.has_parameter()
            && meeting.right.rule.is_some()
        {
            let (left, right) = (meeting.left.rule.clone(), Rule::Within(self.settle(&mut meeting.right)?));
            let present = self.set(left.as_ref())?;
            let rows = meeting.finish(JoinType::Left, Rule::all(left.into_iter().chain([right])))?;
            let mut groups = rows.translate(all(), &LogicalPlan::Join(join.clone()))?;
            let calls = groups.split_off(width);
            return self.by_cell(rows, groups, &calls, Some(present));
        }
        let mut rows = self.rows(&aggregate.input)?;
        let exprs = rows.translate(all(), &aggregate.input)?;
        let mut groups = self.by_class(&mut rows, exprs)?;
        let calls = groups.split_off(width);
        if calls.iter().all(|call| as_part(call).is_some()) {
            let present = groups.is_empty().then(|| self.set(None)).transpose()?;
            return self.by_cell(rows, groups, &calls, present);
        }
        if groups.is_empty() {
            return not_impl_err!("it has no GROUP BY, and an aggregate that cannot be shared");
        }
        groups.push(self.by_query(&mut rows)?);
        let (mut rows, results) = self.group(rows, groups, calls)?;
        rows.rule = rows.columns.pop().map(|query| self.in_class(&self.singles(), &query)).transpose()?;
        rows.columns.extend(results);
        Ok(rows)
    }

    /// The queries in `present` have a row's group even if they do not have the row.
    pub(super) fn by_cell(&self, rows: Rows, groups: Vec<Expr>, calls: &[Expr], present: Option<Expr>) -> Result<Rows> {
        let always =
            if groups.is_empty() && present.is_some() { self.members().clone() } else { self.members().of([]) };
        let present = present.filter(|_| !groups.is_empty());
        let mut spec = ByCell { parts: Vec::new(), always, has_presence: present.is_some() };
        let mut arguments: Vec<_> = [self.set(rows.rule.as_ref())?].into_iter().chain(present).collect();
        for AggregateFunction { func, params } in calls.iter().filter_map(as_part) {
            let (name, is_distinct, is_filtered) = (func.name().to_owned(), params.distinct, params.filter.is_some());
            spec.parts.push(Part { name, arguments: params.args.len() as u32, is_distinct, is_filtered });
            arguments.extend(params.args.iter().chain(params.filter.as_deref()).cloned());
        }
        let (mut rows, cells) = self.group(rows, groups, vec![spec.call(arguments)])?;
        rows.plan = unnest(rows.plan, &cells[0])?;
        let fields = (0..=calls.len()).map(|field| get_field(cells[0].clone(), field.to_string())).collect();
        let mut fields = self.compute(&mut rows, fields)?;
        rows.rule = Some(Rule::Within(fields.remove(0)));
        rows.columns.extend(fields);
        Ok(rows)
    }

    /// An ordinary aggregate. Its groups are the rows' columns, and its results are given apart.
    fn group(&self, mut rows: Rows, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<(Rows, Vec<Expr>)> {
        let (columns, mut distinct) = (self.compute(&mut rows, groups)?, Vec::new());
        columns.iter().for_each(|column| distinct.extend((!distinct.contains(column)).then(|| column.clone())));
        let (width, calls) = (distinct.len(), calls.into_iter().map(|call| call.alias(self.name())).collect());
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.plan), distinct, calls)?);
        let results = all_columns(&plan).split_off(width);
        Ok((Rows { plan, columns, rule: None }, results))
    }
}
