//! Common window functions over many small partitions.
//!
//! DataFusion keeps state for each partition and steps through it a value at a time, which takes
//! most of such a query's time. Here whole runs of partitions go through one pass over arrays.
//! Any other function, and any input with a very large partition, is left to DataFusion.

mod kernel;

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::{concat_batches, partition},
};
use datafusion::{
    common::{
        internal_datafusion_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{PhysicalExpr, window::WindowExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
        execution_plan::replace_children_if_necessary,
        recursive_query::RecursiveQueryExec,
        stream::RecordBatchStreamAdapter,
        windows::{BoundedWindowAggExec, WindowAggExec},
    },
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;

use self::kernel::Kernel;

type Plan = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// An unfinished partition is copied with each batch, so this bounds the copying.
const MOST_PARTITION_ROWS: usize = 16 << 10;

/// Replaces each window that the kernels can compute. The plan can then be executed once.
pub(crate) fn speed_up(plan: Plan, task: &Arc<TaskContext>) -> Result<Plan> {
    // A recursive query executes its inputs many times.
    if plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    let replaced = plan.transform_up(|node| {
        let exprs = match (node.downcast_ref::<BoundedWindowAggExec>(), node.downcast_ref::<WindowAggExec>()) {
            (Some(bounded), _) if bounded.input_order_mode == InputOrderMode::Sorted => bounded.window_expr(),
            (_, Some(whole)) => whole.window_expr(),
            _ => return Ok(Transformed::no(node)),
        };
        let keys = exprs.first().map_or(&[][..], |first| first.partition_by()).to_vec();
        let kernel = |expr: &Arc<dyn WindowExpr>| {
            Kernel::of(expr, &node.children()[0].schema()).filter(|_| expr.partition_by() == keys)
        };
        let Some(kernels) = exprs.iter().map(kernel).collect::<Option<_>>().filter(|_| !keys.is_empty()) else {
            return Ok(Transformed::no(node));
        };
        let input = node.children()[0].execute(0, task.clone())?;
        let unfinished = RecordBatch::new_empty(input.schema());
        let window = Window { general: node.clone(), task: task.clone(), keys, kernels, input, unfinished };
        Ok(Transformed::yes(StreamExec::like(
            &node,
            stream::try_unfold(Some(window), Window::step).try_flatten().boxed(),
        )))
    });
    Ok(replaced?.data)
}

struct Window {
    /// DataFusion's own operator.
    general: Plan,
    task: Arc<TaskContext>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    kernels: Vec<Kernel>,
    input: SendableRecordBatchStream,
    /// The rows of the last partition seen, which may go on.
    unfinished: RecordBatch,
}

impl Window {
    async fn step(window: Option<Self>) -> Result<Option<(Batches, Option<Self>)>> {
        let Some(mut window) = window else { return Ok(None) };
        if window.unfinished.num_rows() > MOST_PARTITION_ROWS {
            let rest = stream::iter([Ok(window.unfinished)]).chain(window.input).boxed();
            let rest = StreamExec::like(window.general.children()[0], rest);
            let general = replace_children_if_necessary(window.general, vec![rest])?;
            return Ok(Some((general.execute(0, window.task)?.boxed(), None)));
        }
        let next = window.input.try_next().await?;
        let rows = concat_batches(window.unfinished.schema_ref(), [&window.unfinished].into_iter().chain(&next))?;
        let keys = evaluate(&window.keys, &rows)?;
        let mut partitions = partition(&keys)?.ranges();
        let end = if next.is_some() { partitions.pop().map_or(0, |last| last.start) } else { rows.num_rows() };
        window.unfinished = rows.slice(end, rows.num_rows() - end);

        let finished = rows.slice(0, end);
        let mut columns = finished.columns().to_vec();
        for kernel in &window.kernels {
            columns.push(kernel.run(&finished, &partitions)?);
        }
        let output = RecordBatch::try_new(window.general.schema(), columns)?;
        Ok(Some((stream::iter([Ok(output)]).boxed(), next.map(|_| window))))
    }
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
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
