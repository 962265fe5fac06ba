//! A recursive query cannot be sent to an agent, so what it reads of an export goes to the spool first.

use std::collections::HashMap;

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    error::Result,
    logical_expr::LogicalPlan,
};
use gleaner_protocol::OutputSpec;

use super::{Planner, cut::is_opaque, leaf::Leaf};

impl Planner<'_> {
    pub(super) async fn fetch_for_recursion(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut leaves = Vec::new();
        plan.apply(|node| {
            if !is_opaque(node) {
                return Ok(TreeNodeRecursion::Continue);
            }
            node.apply(|node| {
                leaves.extend(Leaf::of(node).filter(|leaf| leaf.input.export().is_some()).cloned());
                Ok(TreeNodeRecursion::Continue)
            })?;
            Ok(TreeNodeRecursion::Jump)
        })?;
        let mut fetched = HashMap::new();
        for leaf in leaves {
            let rows = self.run_optimized(leaf.clone().into_plan(), OutputSpec::Rows).await?;
            fetched.insert(leaf.input.id, self.spool_leaf(rows, leaf.schema, leaf.estimate).into_plan());
        }
        let replaced = plan.transform_up(|node| {
            let spooled = Leaf::of(&node).and_then(|leaf| fetched.remove(&leaf.input.id));
            Ok(spooled.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(replaced?.data)
    }
}
