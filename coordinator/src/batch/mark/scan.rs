//! A shared scan reads the rows that any query wants, and marks them.

use std::collections::BTreeSet;

use datafusion::{
    common::{Column, TableReference, internal_datafusion_err},
    error::Result,
    logical_expr::{
        Expr, LogicalPlan, LogicalPlanBuilder, TableScan, TableScanBuilder, expr_rewriter::unnormalize_col,
        utils::split_conjunction,
    },
};

use super::{Marker, Rows, all_columns, index::Index, rule::Rule, translate};
use crate::batch::{parameters::has_parameter, step::Step};

impl Marker<'_> {
    pub(super) fn scan(&self, scan: &TableScan) -> Result<Rows> {
        let name = TableReference::bare(self.name());
        let projected = |all: &[Expr]| match &scan.projection {
            Some(positions) => positions.iter().map(|&position| all[position].clone()).collect(),
            None => all.to_vec(),
        };
        if Step::is_read_by(scan) {
            let step = self.steps.get(scan.table_name.table());
            let (spooled, members) = step.ok_or_else(|| internal_datafusion_err!("{} has not run", scan.table_name))?;
            let plan = LogicalPlanBuilder::scan(name, spooled.as_table(), None)?.build()?;
            let mut all = all_columns(&plan);
            let mut rows = Rows { rule: all.pop().map(Rule::Within), columns: projected(&all), plan };
            if members != self.members() {
                rows.rule = Rule::all(rows.rule.into_iter().chain([Rule::Always(self.members().clone())]));
                self.drop_unwanted(&mut rows)?;
            }
            return Ok(rows);
        }
        let whole = TableScanBuilder::new(name, scan.source.clone()).build()?;
        let schema = whole.projected_schema.clone();
        let all: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
        let predicates = scan.filters.iter().flat_map(split_conjunction);
        let predicates = predicates.map(|predicate| translate(&unnormalize_col(predicate.clone()), &schema, &all));
        let predicates = predicates.collect::<Result<Vec<_>>>()?;

        // The scan tests a column's dictionary once, so what each column can rule out is a test of its own.
        let columns_of = |expr: &Expr| expr.column_refs().into_iter().cloned().collect::<BTreeSet<Column>>();
        let (index, mut filters, mut rules) =
            (Index { parameters: self.parameters, schema: &schema }, Vec::new(), Vec::new());
        for alike in predicates.chunk_by(|a, b| columns_of(a) == columns_of(b)) {
            let (own, common): (Vec<_>, Vec<_>) = alike.iter().cloned().partition(has_parameter);
            filters.extend(common);
            for predicate in &own {
                filters.extend(index.hull(predicate)?);
            }
            if let Some(rule) = self.rule(&own, &schema)? {
                filters.extend(self.worth_testing(&rule)?.filter(|_| !columns_of(&alike[0]).is_empty()));
                rules.push(rule);
            }
        }
        let (is_several, rule) = (rules.len() > 1, Rule::all(rules));
        if let Some(rule) = rule.as_ref().filter(|_| is_several && self.has_join) {
            filters.extend(self.worth_testing(rule)?);
        }
        let mut rows =
            Rows { plan: LogicalPlan::TableScan(TableScan { filters, ..whole }), columns: projected(&all), rule };
        match &rows.rule {
            Some(rule) if rule.is_costly() => self.drop_unwanted(&mut rows)?,
            Some(_) => _ = self.settle(&mut rows)?,
            None => {}
        }
        Ok(rows)
    }

    fn worth_testing(&self, rule: &Rule) -> Result<Option<Expr>> {
        (!rule.is_loose() && !rule.is_costly()).then(|| rule.passes(self.members())).transpose()
    }
}
