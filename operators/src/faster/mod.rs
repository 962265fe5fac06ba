//! Stand-ins for DataFusion's operators in the cases where the profile shows that one pays. Each
//! hands its input back to DataFusion's own if that turns out not to be such a case.

mod pairs;
mod sort;
mod window;
mod window_fold;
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

use crate::Worker;
pub(crate) use pairs::Kept;
pub use pairs::{PairWork, among_nearest, nearest_marker, pair_work};

type Plan = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The plan that comes back can be executed once.
pub(crate) fn speed_up(plan: Plan, worker: &Worker, kept: &Kept, follows_rows: &dyn Fn(&Plan) -> bool) -> Result<Plan> {
    // A recursive query executes its inputs many times.
    if plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    Setting { worker, kept, follows_rows }.speed_up(plan)
}

struct Setting<'a> {
    worker: &'a Worker,
    kept: &'a Kept,
    /// Whether a plan depends on the unit's rows.
    follows_rows: &'a dyn Fn(&Plan) -> bool,
}

impl Setting<'_> {
    fn speed_up(&self, plan: Plan) -> Result<Plan> {
        let replaced = |node, by: Option<Plan>| Ok(by.map_or(Transformed::no(node), Transformed::yes));
        // A join is seen before its inputs, since what it may keep depends on them.
        let on_the_way_down = |node: Plan| {
            let by = match pairs::stand_in(&node, self)? {
                Some(batches) => Some(StreamExec::like(&node, batches)),
                None => pairs::on_gpu(&node, &self.worker.gpus)?,
            };
            replaced(node, by)
        };
        let on_the_way_up = |node: Plan| {
            let batches = match sort::stand_in(&node, &self.worker.task)? {
                None => window::stand_in(&node, &self.worker.task)?,
                sorted => sorted,
            };
            let by = batches.map(|batches| StreamExec::like(&node, batches));
            replaced(node, by)
        };
        Ok(plan.transform_down_up(on_the_way_down, on_the_way_up)?.data)
    }
}

fn slices(batch: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..batch.num_rows()).step_by(rows).map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)))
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
