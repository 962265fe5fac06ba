//! A plan that runs first, and that later plans read as a table.

use std::{any::Any, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{
    common::{DFSchema, TableReference, tree_node::Transformed},
    error::Result,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, TableSource},
};

use crate::planner::{find_repeated, numbered};

#[derive(Clone)]
pub(super) struct Step {
    pub(super) name: String,
    pub(super) plan: LogicalPlan,
}

struct Source(SchemaRef);

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }
}

impl Step {
    pub(super) fn is_read_by(scan: &TableScan) -> bool {
        (&*scan.source as &dyn Any).is::<Source>()
    }

    /// These of its columns, under the names in `like`.
    pub(super) fn read(&self, columns: impl Iterator<Item = usize>, like: &DFSchema) -> Result<LogicalPlan> {
        let source = Arc::new(Source(numbered(self.plan.schema().fields())));
        let scan = LogicalPlanBuilder::scan(TableReference::bare(&*self.name), source, None)?;
        let all = scan.schema().columns();
        let named = columns.zip(like.iter()).map(|(column, (table, field))| {
            Expr::Column(all[column].clone()).alias_qualified(table.cloned(), field.name())
        });
        scan.project(named.collect::<Vec<_>>())?.build()
    }
}

/// Makes a step of each subquery that the planner would compute once for a query alone.
pub(super) fn take_repeated(mut plan: LogicalPlan, prefix: &str) -> Result<(Vec<Step>, LogicalPlan)> {
    let mut steps = Vec::new();
    while let Some(repeated) = find_repeated(&plan)? {
        let step = Step { name: format!("step {prefix}{}", steps.len()), plan: LogicalPlan::clone(&repeated) };
        let replaced = plan.transform_down_with_subqueries(|node| match &node {
            LogicalPlan::SubqueryAlias(alias) if alias.input == repeated => {
                step.read(0..node.schema().fields().len(), node.schema()).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        plan = replaced?.data;
        steps.push(step);
    }
    Ok((steps, plan))
}
