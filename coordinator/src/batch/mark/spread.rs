//! Repeats a row for queries that cannot share it, because they compute different things from it.

use std::sync::Arc;

use arrow::{array::UInt32Array, compute::take};
use datafusion::{
    common::{UnnestOptions, internal_err},
    error::Result,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Window},
};
use gleaner_operators::shared::{Operation, QuerySet, pick};

use super::{Marker, Rows, all_columns, rule::Rule};
use crate::batch::parameters::has_parameter;

/// One row for each item of the column's list.
pub(super) fn unnest(plan: LogicalPlan, list: &Expr) -> Result<LogicalPlan> {
    let Expr::Column(list) = list else { return internal_err!("{list} is not a column") };
    let options = UnnestOptions::new().with_preserve_nulls(false);
    LogicalPlanBuilder::from(plan).unnest_column_with_options(list.clone(), options)?.build()
}

impl Marker<'_> {
    /// Gives `exprs` with no parameters, over rows that each belong only to queries that agree on those.
    pub(super) fn by_class(&self, rows: &mut Rows, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        if !exprs.iter().any(has_parameter) {
            return Ok(exprs);
        }
        let classes = self.parameters.classes(&exprs)?;
        let (set, class) = self.spread(rows, &classes)?;
        rows.rule = Rule::all([Rule::Within(set), self.in_class(&classes, &class)?]);
        exprs.into_iter().map(|expr| self.bind_by(expr, &classes, &class)).collect()
    }

    /// Makes each row belong to one query, and gives the column that numbers it.
    pub(super) fn by_query(&self, rows: &mut Rows) -> Result<Expr> {
        let (_, query) = self.spread(rows, &self.singles())?;
        rows.rule = Some(self.in_class(&self.singles(), &query)?);
        Ok(query)
    }

    pub(super) fn singles(&self) -> Vec<QuerySet> {
        self.members().iter().map(|query| self.members().of([query])).collect()
    }

    /// The columns that hold each row's earlier set, and its class.
    fn spread(&self, rows: &mut Rows, classes: &[QuerySet]) -> Result<(Expr, Expr)> {
        let set = self.settle(rows)?;
        let met = Operation::Classes(classes.to_vec()).call(self.members(), vec![set.clone()])?;
        let class = self.compute(rows, vec![met])?.remove(0);
        rows.plan = unnest(std::mem::take(&mut rows.plan), &class)?;
        Ok((set, class))
    }

    pub(super) fn in_class(&self, classes: &[QuerySet], class: &Expr) -> Result<Rule> {
        pick(self.members().column(classes)?, class.clone()).map(Rule::Within)
    }

    pub(super) fn bind_by(&self, expr: Expr, classes: &[QuerySet], class: &Expr) -> Result<Expr> {
        let firsts: UInt32Array = classes.iter().map(|class| class.iter().next().map(|query| query as u32)).collect();
        self.parameters.bind(expr, |values| pick(take(&values, &firsts, None)?, class.clone()))
    }

    pub(super) fn window(&self, window: &Window) -> Result<Rows> {
        let mut rows = self.rows(&window.input)?;
        let (calls, query) = (rows.translate(&window.window_expr, &window.input)?, self.by_query(&mut rows)?);
        let calls = calls.into_iter().map(|call| self.bind_by(call, &self.singles(), &query)).collect::<Result<_>>()?;
        let results = self.over_query(&mut rows, calls, &query)?;
        rows.columns.extend(results);
        Ok(rows)
    }

    /// Computes window functions apart for each query, and gives their columns.
    pub(super) fn over_query(&self, rows: &mut Rows, calls: Vec<Expr>, query: &Expr) -> Result<Vec<Expr>> {
        let apart = calls.into_iter().map(|call| {
            let Expr::WindowFunction(mut call) = call else { return internal_err!("{call} is no window function") };
            call.params.partition_by.insert(0, query.clone());
            Ok(Expr::WindowFunction(call).alias(self.name()))
        });
        let (input, before) = (Arc::new(rows.plan.clone()), rows.plan.schema().fields().len());
        rows.plan = LogicalPlan::Window(Window::try_new(apart.collect::<Result<_>>()?, input)?);
        Ok(all_columns(&rows.plan).split_off(before))
    }
}
