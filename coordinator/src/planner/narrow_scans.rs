//! Applies the rewrites that let scans read or give less.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    logical_expr::LogicalPlan,
    optimizer::{Optimizer, optimize_projections::OptimizeProjections},
};

use super::{
    Planner,
    count_keys::count_keys,
    fetch_late::fetch_late,
    group_windows::{join_aggregates, keep_firsts},
};

impl Planner<'_> {
    pub(super) fn narrow_scans(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let narrowed = plan.transform_up(|node| {
            let rewritten = match &node {
                LogicalPlan::Aggregate(aggregate) => count_keys(aggregate)?,
                LogicalPlan::Sort(sort) => fetch_late(sort, &self.pool)?,
                LogicalPlan::Window(window) => join_aggregates(window, &self.pool)?,
                LogicalPlan::Filter(filter) => keep_firsts(filter, &self.pool)?,
                _ => None,
            };
            Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
        })?;
        if !narrowed.transformed {
            return Ok(narrowed.data);
        }
        Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]).optimize(
            narrowed.data,
            self.session,
            |_, _| {},
        )
    }
}
