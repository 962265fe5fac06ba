//! Replaces each scan of an exported database with a [`Leaf`], taking in the aggregate above it
//! where the database would give the same answer.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::{
    common::{DFSchema, DFSchemaRef, tree_node::Transformed},
    datasource::source_as_provider,
    error::Result,
    logical_expr::{Expr, LogicalPlan, Projection, TableScan},
};
use gleaner_operators::{InputExec, Selection, Source};
use gleaner_protocol::InputId;
use gleaner_sources::Select;

use super::{
    Planner,
    calls::Measures,
    estimate::{ColumnEstimate, Estimate, SELECTIVITY},
    input::{Data, Input},
    leaf::Leaf,
    place_calls::descend,
};
use crate::catalog::{Provider, export::DatabaseTable};

impl Planner<'_> {
    pub(super) fn bind_databases(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let bound = plan.transform_down_with_subqueries(|node| {
            let bound = match &node {
                LogicalPlan::TableScan(scan) => self.bind_database(&node, scan, None)?,
                LogicalPlan::Aggregate(aggregate) => match in_terms_of_scan(&aggregate.input, node.expressions()) {
                    Some((scan, exprs)) => {
                        self.bind_database(&node, scan, Some(exprs.split_at(aggregate.group_expr.len())))?
                    }
                    None => None,
                },
                _ => None,
            };
            Ok(bound.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(bound?.data)
    }

    /// `node` is the scan, or an aggregate over it with these keys and calls.
    fn bind_database(
        &self,
        node: &LogicalPlan,
        scan: &TableScan,
        aggregate: Option<(&[Expr], &[Expr])>,
    ) -> Result<Option<LogicalPlan>> {
        let provider = source_as_provider(&scan.source)?;
        let Some(Provider(table)) = provider.downcast_ref::<Provider<DatabaseTable>>() else { return Ok(None) };
        let bind = |select, schema| {
            let selection = Selection { export: table.export.clone(), query: self.runner.query(), select };
            leaf(self.next_input(), selection, schema, Some(self.measures.clone())).into_plan()
        };
        let rows = table.select(scan)?;
        let Some((keys, calls)) = aggregate else { return Ok(Some(bind(rows, node.schema().clone()))) };
        let aggregated = table.aggregate(&rows, keys, calls);
        let Some(aggregated) = aggregated.filter(|_| keys.len() + calls.len() == node.schema().fields().len()) else {
            return Ok(None);
        };
        let selected = aggregated.select.schema();
        let numbered = selected
            .fields()
            .iter()
            .enumerate()
            .map(|(at, field)| (**field).clone().with_name(format!("selected {at}")));
        let selected = Arc::new(DFSchema::try_from(Schema::new(numbered.collect::<Vec<_>>()))?);
        let outputs = aggregated.outputs(&selected).into_iter().zip(node.schema().iter());
        let outputs =
            outputs.map(|(output, (table, field))| output.alias_qualified(table.cloned(), field.name())).collect();
        Ok(Some(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(bind(aggregated.select, selected)))?)))
    }
}

/// The scan that `plan` only renames or projects, and `exprs` over that scan.
fn in_terms_of_scan(plan: &LogicalPlan, exprs: Vec<Expr>) -> Option<(&TableScan, Vec<Expr>)> {
    match plan {
        LogicalPlan::TableScan(scan) => Some((scan, exprs)),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            let beneath = exprs.iter().map(|expr| Some(descend(plan, expr)?.1));
            in_terms_of_scan(plan.inputs()[0], beneath.collect::<Option<_>>()?)
        }
        _ => None,
    }
}

fn leaf(id: InputId, selection: Selection, schema: DFSchemaRef, measures: Option<Measures>) -> Leaf {
    let Select { table, filters, columns, aggregates, limit } = &selection.select;
    let mut estimate = Estimate { measures, ..Estimate::unknown(&schema, table.rows) };
    for (estimate, &column) in estimate.columns.iter_mut().zip(columns) {
        let column = &table.columns[column];
        *estimate =
            ColumnEstimate { width: column.bytes, domain: column.distinct.unwrap_or(table.rows).max(1.0), ..*estimate };
    }
    estimate.rows *= SELECTIVITY.powi(filters.len().min(2) as i32);
    if aggregates.is_some() {
        estimate.rows = (0..columns.len()).map(|key| estimate.distinct(key)).product::<f64>().min(estimate.rows);
    }
    estimate.rows = estimate.rows.min(limit.map_or(f64::MAX, |limit| limit as f64)).max(1.0);
    let selection = Arc::new(selection);
    Leaf {
        plan: Arc::new(InputExec::new(id, Source::Database(selection.clone()), SchemaRef::clone(schema.inner()))),
        input: Input { id, data: Data::Database(selection), key_filters: Vec::new() },
        schema,
        estimate,
        merged: Vec::new(),
    }
}

impl Leaf {
    /// The same leaf, asking its database for at most `rows`.
    pub(super) fn limited(self, rows: u64) -> Self {
        let Data::Database(selection) = &self.input.data else { return self };
        let mut selection = Selection::clone(selection);
        selection.select.limit = Some(selection.select.limit.unwrap_or(rows).min(rows));
        leaf(self.input.id, selection, self.schema, self.estimate.measures)
    }
}
