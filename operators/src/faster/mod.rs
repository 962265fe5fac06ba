//! Stand-ins for DataFusion's operators in the cases where the profile shows that one pays. Each
//! hands its input back to DataFusion's own if that turns out not to be such a case.

mod sort;
mod window;
mod window_kernel;

use std::{fmt, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::{
    common::{
        internal_datafusion_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, coop::make_cooperative,
        execution_plan::replace_children_if_necessary, recursive_query::RecursiveQueryExec,
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;

type Plan = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What the units of one column of a stage share.
#[derive(Default)]
pub(crate) struct Kept {}

/// The plan that comes back can be executed once.
pub(crate) fn speed_up(
    plan: Plan,
    worker: &crate::Worker,
    _: &Kept,
    _follows_rows: &dyn Fn(&Plan) -> bool,
) -> Result<Plan> {
    let task = &worker.task;
    // A recursive query executes its inputs many times.
    if plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    let replaced = plan.transform_up(|node| {
        let batches = match sort::stand_in(&node, task)? {
            None => window::stand_in(&node, task)?,
            sorted => sorted,
        };
        Ok(match batches {
            Some(batches) => Transformed::yes(StreamExec::like(&node, batches)),
            None => Transformed::no(node),
        })
    });
    Ok(replaced?.data)
}

/// Runs DataFusion's own operator over `input`.
fn hand_back(operator: Plan, input: Batches, task: Arc<TaskContext>) -> Result<Batches> {
    let input = StreamExec::like(operator.children()[0], input);
    Ok(replace_children_if_necessary(operator, vec![input])?.execute(0, task)?.boxed())
}

fn evaluate<'a>(
    exprs: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    rows: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows())).collect()
}

/// A stream, standing in for a plan that has the same columns and order.
struct StreamExec {
    properties: Arc<PlanProperties>,
    batches: Mutex<Option<Batches>>,
}

impl StreamExec {
    fn like(plan: &Plan, batches: Batches) -> Plan {
        Arc::new(Self { properties: plan.properties().clone(), batches: Mutex::new(Some(batches)) })
    }
}

impl fmt::Debug for StreamExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for StreamExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for StreamExec {
    fn name(&self) -> &str {
        "StreamExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.batches.lock().take().ok_or_else(|| internal_datafusion_err!("a stream was read twice"))?;
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}
