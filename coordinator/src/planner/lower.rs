//! Turns a fragment's logical plan into a physical plan with one partition.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::Session,
    config::ConfigOptions,
    error::Result,
    execution::SessionStateBuilder,
    logical_expr::{LogicalPlan, UserDefinedLogicalNode, physical_planning_context::PhysicalPlanningContext},
    physical_optimizer::{
        PhysicalOptimizerRule, combine_partial_final_agg::CombinePartialFinalAggregate,
        ensure_requirements::EnsureRequirements, limit_pushdown::LimitPushdown,
        output_requirements::OutputRequirements, projection_pushdown::ProjectionPushdown,
        update_aggr_exprs::OptimizeAggregateOrder,
    },
    physical_plan::ExecutionPlan,
    physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner},
};

use super::{Planner, calls::functions_under, leaf::Leaf};

/// DataFusion's rules, less those that swap a join's sides, answer from a whole file's statistics
/// or share a filter among operators: a unit sees only part of its inputs.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    vec![
        Arc::new(OutputRequirements::new_add_mode()),
        Arc::new(EnsureRequirements::new()),
        Arc::new(OptimizeAggregateOrder::new()),
        Arc::new(ProjectionPushdown::new()),
        Arc::new(OutputRequirements::new_remove_mode()),
        Arc::new(LimitPushdown::new()),
        Arc::new(ProjectionPushdown::new()),
    ]
}

impl Planner<'_> {
    /// Each aggregate is left in two halves, until [`combine_aggregates`].
    pub(super) async fn lower(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Leaves)]);
        if functions_under(plan).is_empty() {
            return planner.create_physical_plan(plan, self.session).await;
        }
        // This rule moves a projection beneath a filter, and so a call ahead of its guard.
        let mut rules = physical_rules();
        rules.retain(|rule| rule.name() != ProjectionPushdown::new().name());
        let session = SessionStateBuilder::new_from_existing(self.session.clone()).with_physical_optimizer_rules(rules);
        planner.create_physical_plan(plan, &session.build()).await
    }
}

pub(super) fn combine_aggregates(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    CombinePartialFinalAggregate::new().optimize(plan, &ConfigOptions::default())
}

struct Leaves;

#[async_trait]
impl ExtensionPlanner for Leaves {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(node.as_any().downcast_ref::<Leaf>().map(|leaf| leaf.plan.clone()))
    }
}
