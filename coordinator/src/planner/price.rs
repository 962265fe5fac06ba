//! Prices a plan before it runs, so that a batch can choose whether to share.

use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    error::Result,
    logical_expr::LogicalPlan,
};
use gleaner_protocol::OutputSpec;

use super::{Planner, Spooled, cost, estimate::Estimate, leaf::Leaf, order_joins::order_joins};

/// A plan whose scans are bound.
pub struct Priced {
    plan: LogicalPlan,
    pub work: f64,
    /// What it costs to write the plan's rows to the spool, or to read them from it.
    pub moving: f64,
}

impl Planner<'_> {
    /// The plan must be optimised already.
    pub async fn price(&self, plan: LogicalPlan) -> Result<Priced> {
        let plan = self.bind_scans_sampled(plan, true).await?;
        let (work, output) = work(&order_joins(plan.clone(), &self.pool)?)?;
        Ok(Priced { plan, work, moving: self.pool.price(cost::transfer(cost::spooled_bytes(&output))) })
    }

    pub async fn run_priced(&self, priced: Priced) -> Result<std::sync::Arc<Spooled>> {
        self.run_optimized(priced.plan, OutputSpec::Rows).await
    }
}

fn work(node: &LogicalPlan) -> Result<(f64, Estimate)> {
    if let Some(leaf) = Leaf::of(node) {
        return Ok((leaf.input.cost().work, leaf.estimate.clone()));
    }
    let (beneath, inputs): (Vec<_>, Vec<_>) = node.inputs().into_iter().map(work).collect::<Result<_>>()?;
    let (output, read) = (Estimate::after(node, &inputs), inputs.iter().map(|input| input.rows).sum::<f64>());
    let mut operations = 0.0;
    node.apply_expressions(|root| {
        root.apply(|expr| {
            operations += f64::from(expr.exists(|part| Ok(!std::ptr::eq(part, expr)))?);
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    let own = match node {
        LogicalPlan::Join(_) => {
            read * cost::PROBE_ROW + output.rows * cost::VALUE * (operations + output.columns.len() as f64)
        }
        LogicalPlan::Aggregate(_) => read * (cost::GROUP_ROW + cost::VALUE * operations),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => read * cost::SORT_ROW,
        LogicalPlan::Window(_) => read * cost::SORT_ROW,
        _ => read * cost::VALUE * operations,
    };
    Ok((own + beneath.iter().sum::<f64>(), output))
}
