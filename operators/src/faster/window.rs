//! Common window functions.
//!
//! DataFusion keeps state for each partition and steps through it a value at a time, which takes
//! most of such a query's time. Here whole runs of partitions go through one pass over arrays.
//! Any other function, and any input with a partition that does not fit in memory, is left to DataFusion.

use std::sync::Arc;

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::{
    error::Result,
    execution::{
        SendableRecordBatchStream, TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    physical_expr::{PhysicalExpr, window::WindowExpr},
    physical_plan::{
        InputOrderMode,
        windows::{BoundedWindowAggExec, WindowAggExec},
    },
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Batches, Plan, evaluate, hand_back, slices,
    window_kernel::{Kernel, runs},
};
use crate::{coalesce::BATCH_ROWS, volume::volume};

/// The batches, and their copy in one.
const COPIES: usize = 2;
/// For each row: a kernel's output, and what it makes on the way.
const KERNEL_BYTES: usize = 48;
/// Keeps positions and text offsets within 32 bits.
const MOST_BYTES: usize = 2 << 30;

pub(super) fn stand_in(node: &Plan, task: &Arc<TaskContext>) -> Result<Option<Batches>> {
    let exprs = match (node.downcast_ref::<BoundedWindowAggExec>(), node.downcast_ref::<WindowAggExec>()) {
        (Some(bounded), _) if bounded.input_order_mode == InputOrderMode::Sorted => bounded.window_expr(),
        (_, Some(whole)) => whole.window_expr(),
        _ => return Ok(None),
    };
    let (input, keys) = (node.children()[0], exprs.first().map_or(&[][..], |first| first.partition_by()).to_vec());
    let kernel = |expr: &Arc<dyn WindowExpr>| Kernel::of(expr, &input.schema()).filter(|_| expr.partition_by() == keys);
    let Some(kernels) = exprs.iter().map(kernel).collect::<Option<_>>() else { return Ok(None) };
    let (memory, input) = (MemoryConsumer::new("window").register(task.memory_pool()), input.execute(0, task.clone())?);
    let window = Window { general: node.clone(), task: task.clone(), keys, kernels, input, held: Vec::new(), memory };
    Ok(Some(stream::try_unfold(Some(window), Window::step).try_flatten().boxed()))
}

struct Window {
    /// DataFusion's own operator.
    general: Plan,
    task: Arc<TaskContext>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    kernels: Vec<Kernel>,
    input: SendableRecordBatchStream,
    /// Rows whose last partition may go on.
    held: Vec<RecordBatch>,
    memory: MemoryReservation,
}

impl Window {
    async fn step(window: Option<Self>) -> Result<Option<(Batches, Option<Self>)>> {
        let Some(mut window) = window else { return Ok(None) };
        while let Some(batch) = window.input.try_next().await? {
            let last = runs(&evaluate(&window.keys, &batch)?, batch.num_rows())?.pop().unwrap_or_default();
            let rest = batch.slice(last.start, last.len());
            if last.start > 0 {
                window.held.push(batch.slice(0, last.start));
                let output = window.finish()?;
                window.held.push(rest);
                return Ok(Some((output, Some(window))));
            }
            let bytes = COPIES * volume(&rest) + KERNEL_BYTES * window.kernels.len() * last.len();
            window.held.push(rest);
            if window.memory.try_grow(bytes).is_err() || window.memory.size() > MOST_BYTES {
                let rest = stream::iter(window.held).map(Ok).chain(window.input).boxed();
                return Ok(Some((hand_back(window.general, rest, window.task)?, None)));
            }
        }
        Ok(Some((window.finish()?, None)))
    }

    /// The output for the rows held, whose partitions are whole.
    fn finish(&mut self) -> Result<Batches> {
        let rows = concat_batches(&self.input.schema(), &std::mem::take(&mut self.held))?;
        let partitions = runs(&evaluate(&self.keys, &rows)?, rows.num_rows())?;
        let mut columns = rows.columns().to_vec();
        for kernel in &self.kernels {
            columns.push(kernel.run(&rows, &partitions)?);
        }
        let (output, memory) = (RecordBatch::try_new(self.general.schema(), columns)?, self.memory.take());
        // Up to two batches' worth stays whole, which is all that small partitions come to.
        let batches: Vec<_> = slices(&output, 2 * BATCH_ROWS).collect();
        Ok(stream::iter(batches).inspect(move |_| _ = &memory).map(Ok).boxed())
    }
}
