//! Runs scalar subqueries first and puts their values in their place, so all units see one value.

use std::{collections::HashMap, sync::Arc};

use datafusion::{
    common::{
        ScalarValue, exec_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    logical_expr::{Expr, LogicalPlan, expr_rewriter::NamePreserver, lit},
};
use futures::future::try_join_all;
use gleaner_protocol::OutputSpec;

use super::{Planner, cut::is_opaque};

impl Planner<'_> {
    pub(crate) async fn inline_subqueries(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut subqueries: Vec<Arc<LogicalPlan>> = Vec::new();
        plan.apply(|node| {
            if is_opaque(node) {
                return Ok(TreeNodeRecursion::Jump);
            }
            node.apply_expressions(|root| {
                root.apply(|expr| {
                    subqueries.extend(uncorrelated(expr).filter(|subquery| !subqueries.contains(subquery)).cloned());
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        if subqueries.is_empty() {
            return Ok(plan);
        }
        let values = try_join_all(subqueries.iter().map(|subquery| self.value_of(subquery))).await?;
        let values: HashMap<_, _> = subqueries.iter().zip(values).collect();
        let inlined = plan.transform_down(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|root| {
                let name = names.save(&root);
                let inlined = root.transform_down(|expr| match uncorrelated(&expr).and_then(|s| values.get(s)) {
                    Some(value) => Ok(Transformed::yes(lit(value.clone()))),
                    None => Ok(Transformed::no(expr)),
                });
                Ok(inlined?.update_data(|expr| name.restore(expr)))
            })
        });
        Ok(inlined?.data)
    }

    async fn value_of(&self, subquery: &LogicalPlan) -> Result<ScalarValue> {
        let spooled = self.run_optimized(subquery.clone(), OutputSpec::Rows).await?;
        if spooled.rows() > 1 && !spooled.is_pretended() {
            return exec_err!("a scalar subquery returned more than one row");
        }
        match spooled.batches()?.iter().find(|batch| batch.num_rows() > 0) {
            Some(batch) => ScalarValue::try_from_array(batch.column(0), 0),
            None => ScalarValue::try_new_null(spooled.schema.field(0).data_type()),
        }
    }
}

fn uncorrelated(expr: &Expr) -> Option<&Arc<LogicalPlan>> {
    match expr {
        Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => Some(&subquery.subquery),
        _ => None,
    }
}
