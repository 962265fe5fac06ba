//! Computes once each subquery that groups, ranks or limits rows and is used more than once.
//!
//! That saves work, and it keeps the uses in agreement: two runs of a floating-point sum are cut
//! differently and so round differently.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::{
    common::{
        DFSchema, TableReference,
        tree_node::{Transformed, TreeNodeRecursion},
    },
    datasource::provider_as_source,
    error::Result,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, TableScan, TableSource},
};
use gleaner_protocol::OutputSpec;

use super::{Planner, Spooled, cut::is_opaque, estimate::Estimate};
use crate::catalog::{Provider, Relation};

/// A finished subquery, as a table.
#[derive(Debug)]
pub(super) struct Shared {
    spooled: Arc<Spooled>,
    schema: SchemaRef,
}

impl Spooled {
    /// Its columns are named `c0`, `c1` and so on.
    pub(crate) fn as_table(self: &Arc<Self>) -> Arc<dyn TableSource> {
        provider_as_source(Arc::new(Provider(Shared { spooled: self.clone(), schema: numbered(self.schema.fields()) })))
    }
}

pub(crate) fn numbered(fields: &Fields) -> SchemaRef {
    let renamed = fields.iter().enumerate().map(|(index, field)| Field::clone(field).with_name(format!("c{index}")));
    Arc::new(Schema::new(renamed.collect::<Fields>()))
}

impl Planner<'_> {
    pub(super) async fn share_subplans(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        while let Some(repeated) = find_repeated(&plan)? {
            let spooled = self.run_analyzed(LogicalPlan::clone(&repeated), OutputSpec::Rows).await?;
            plan = replace(plan, &repeated, &spooled)?;
        }
        Ok(plan)
    }

    pub(super) fn read_shared(&self, shared: &Shared, scan: &TableScan) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::try_from_qualified_schema(scan.table_name.clone(), &shared.schema)?);
        let estimate = Estimate::unknown(&schema, shared.spooled.rows() as f64);
        let leaf = self.spool_leaf(shared.spooled.clone(), schema, estimate).into_plan();
        Ok(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(leaf), scan.projected_schema.clone())))
    }
}

/// The innermost, so that whatever contains it reads the same rows as its other uses do.
pub(crate) fn find_repeated(plan: &LogicalPlan) -> Result<Option<Arc<LogicalPlan>>> {
    let mut named = Vec::new();
    plan.apply_with_subqueries(|node| {
        match node {
            _ if is_opaque(node) => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) if is_worth_sharing(input)? => {
                named.push(input.clone())
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut uses = HashMap::<_, usize>::new();
    named.iter().for_each(|input| *uses.entry(input).or_default() += 1);
    Ok(named.iter().rev().find(|input| uses[input] > 1).cloned())
}

fn is_worth_sharing(plan: &LogicalPlan) -> Result<bool> {
    let (mut worth, mut possible) = (false, true);
    plan.apply_with_subqueries(|node| {
        worth |= matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Limit(_));
        possible &= !node.contains_outer_reference() && !node.expressions().iter().any(Expr::is_volatile);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(worth && possible)
}

fn replace(plan: LogicalPlan, repeated: &Arc<LogicalPlan>, spooled: &Arc<Spooled>) -> Result<LogicalPlan> {
    let replaced = plan.transform_down_with_subqueries(|node| {
        if !matches!(&node, LogicalPlan::SubqueryAlias(alias) if alias.input == *repeated) {
            return Ok(Transformed::no(node));
        }
        // Plans compare scans by name alone.
        let name = TableReference::bare(format!("stage {}", spooled.id));
        let shared = Shared { spooled: spooled.clone(), schema: numbered(node.schema().fields()) };
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(Provider(shared))), None)?;
        let renamed = scan.schema().columns().into_iter().zip(node.schema().iter());
        let renamed =
            renamed.map(|(column, (table, field))| Expr::Column(column).alias_qualified(table.cloned(), field.name()));
        let renamed: Vec<_> = renamed.collect();
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(renamed, Arc::new(scan.build()?))?)))
    });
    Ok(replaced?.data)
}

impl Relation for Shared {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
