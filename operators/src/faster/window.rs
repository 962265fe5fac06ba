//! Common window functions over many small partitions.
//!
//! DataFusion keeps state for each partition and steps through it a value at a time, which takes
//! most of such a query's time. Here whole runs of partitions go through one pass over arrays.
//! Any other function, and any input with a very large partition, is left to DataFusion.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    compute::{concat_batches, partition},
};
use datafusion::{
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{PhysicalExpr, window::WindowExpr},
    physical_plan::{
        InputOrderMode,
        windows::{BoundedWindowAggExec, WindowAggExec},
    },
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Plan, evaluate, hand_back, window_kernel::Kernel};

/// An unfinished partition is copied with each batch, so this bounds the copying.
const MOST_PARTITION_ROWS: usize = 16 << 10;

pub(super) fn stand_in(node: &Plan, task: &Arc<TaskContext>) -> Result<Option<Batches>> {
    let exprs = match (node.downcast_ref::<BoundedWindowAggExec>(), node.downcast_ref::<WindowAggExec>()) {
        (Some(bounded), _) if bounded.input_order_mode == InputOrderMode::Sorted => bounded.window_expr(),
        (_, Some(whole)) => whole.window_expr(),
        _ => return Ok(None),
    };
    let (input, keys) = (node.children()[0], exprs.first().map_or(&[][..], |first| first.partition_by()).to_vec());
    let kernel = |expr: &Arc<dyn WindowExpr>| Kernel::of(expr, &input.schema()).filter(|_| expr.partition_by() == keys);
    let Some(kernels) = exprs.iter().map(kernel).collect::<Option<_>>().filter(|_| !keys.is_empty()) else {
        return Ok(None);
    };
    let (unfinished, input) = (RecordBatch::new_empty(input.schema()), input.execute(0, task.clone())?);
    let window = Window { general: node.clone(), task: task.clone(), keys, kernels, input, unfinished };
    Ok(Some(stream::try_unfold(Some(window), Window::step).try_flatten().boxed()))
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
            return Ok(Some((hand_back(window.general, rest, window.task)?, None)));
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
