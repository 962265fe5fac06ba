//! Reads a join's build side into blocks, on all threads, once for each column of a stage.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::{
    common::internal_datafusion_err,
    error::{DataFusionError, Result},
    execution::{
        SendableRecordBatchStream,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    physical_plan::{
        displayable, execution_plan::replace_children_if_necessary, filter::FilterExec, projection::ProjectionExec,
    },
};
use futures::{
    FutureExt, TryFutureExt, TryStreamExt,
    future::{BoxFuture, Shared, join_all, try_join_all},
};
use gleaner_kernels::{Block, Join, Kernel, Side};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{choose::beneath_widening, gather::Layout};
use crate::{
    InputExec, Worker,
    coalesce::BATCH_ROWS,
    faster::{Plan, slices, speed_up},
    function::spawn_shared,
    volume::volume,
};

/// A block is one launch on a GPU, and is prepared without yielding.
const BLOCK_ROWS: usize = 1 << 16;
const BLOCK_BYTES: usize = 48 << 20;

/// It gives a [`Build`].
pub(super) type Building = Shared<BoxFuture<'static, Result<Arc<dyn Any + Send + Sync>, Arc<DataFusionError>>>>;

/// What the units of one column of a stage share.
#[derive(Default)]
pub(crate) struct Kept(Mutex<HashMap<String, Building>>);

impl Kept {
    /// A join's text names its inputs, so it is the same in each unit and unlike any other join's.
    pub(super) fn get_or(&self, join: &Plan, read: impl FnOnce() -> Result<Building>) -> Result<Building> {
        let (key, mut kept) = (displayable(&**join).indent(false).to_string(), self.0.lock());
        if let Some(building) = kept.get(&key).filter(|building| !matches!(building.peek(), Some(Err(_)))) {
            return Ok(building.clone());
        }
        Ok(kept.entry(key).insert_entry(read()?).get().clone())
    }

    /// Waits for the builds that plans have asked for. A plan whose build failed fails when it is run.
    pub(crate) async fn built(&self) {
        let building: Vec<_> = self.0.lock().values().cloned().collect();
        join_all(building).await;
    }
}

pub(super) struct Build<K: Kernel> {
    pub(super) join: Join<K>,
    blocks: Vec<(RecordBatch, Block<K>)>,
    turn: AtomicUsize,
    memory: MemoryReservation,
}

impl<K: Kernel> Build<K> {
    pub(super) fn read(join: Join<K>, input: &Plan, layout: Arc<Layout>, worker: &Worker) -> Result<Building> {
        let (mut streams, (input, columns)) = (Vec::new(), without_widening(input, &layout)?);
        for part in parts(&input, Handle::current().metrics().num_workers())? {
            streams.push(speed_up(part, worker, &Kept::default(), &|_| false)?.execute(0, worker.task.clone())?);
        }
        let memory = MemoryConsumer::new(K::NAME).register(worker.task.memory_pool());
        let empty = Arc::new(Self { join, blocks: Vec::new(), turn: AtomicUsize::new(0), memory });
        let built = async move {
            let tasks = streams
                .into_iter()
                .map(|stream| spawn_shared(empty.clone().read_part(stream, columns.clone(), layout.clone())));
            let blocks = try_join_all(tasks).await?.into_iter().flatten().collect();
            let empty =
                Arc::into_inner(empty).ok_or_else(|| internal_datafusion_err!("a build is still being read"))?;
            Ok(Arc::new(Self { blocks, ..empty }) as Arc<dyn Any + Send + Sync>)
        };
        Ok(built.map_err(Arc::new).boxed().shared())
    }

    async fn read_part(
        self: Arc<Self>,
        mut input: SendableRecordBatchStream,
        columns: Vec<usize>,
        layout: Arc<Layout>,
    ) -> Result<Vec<(RecordBatch, Block<K>)>> {
        let (mut blocks, mut held, schema) = (Vec::new(), Vec::<RecordBatch>::new(), input.schema());
        let mut close = |held: &mut Vec<RecordBatch>| {
            let rows = concat_batches(&schema, &std::mem::take(held))?;
            let (bytes, rows) = (rows.get_array_memory_size(), rows.project(&columns)?);
            let block = self.join.block(&layout.inputs(Side::Build, &rows)?)?;
            self.memory.try_grow(bytes + self.join.block_bytes(rows.num_rows()))?;
            blocks.push((rows, block));
            Ok::<_, DataFusionError>(())
        };
        while let Some(batch) = input.try_next().await? {
            for slice in slices(&batch, BATCH_ROWS) {
                held.push(slice);
                let (rows, bytes) = (held.iter().map(RecordBatch::num_rows), held.iter().map(volume));
                if rows.sum::<usize>() >= BLOCK_ROWS || bytes.sum::<usize>() >= BLOCK_BYTES {
                    close(&mut held)?;
                }
                tokio::task::yield_now().await;
            }
        }
        if !held.is_empty() {
            close(&mut held)?;
        }
        Ok(blocks)
    }

    pub(super) async fn wait(building: Building) -> Result<Arc<Self>> {
        let built = building.await.map_err(DataFusionError::Shared)?;
        built.downcast().map_err(|_| internal_datafusion_err!("a join was given another's build"))
    }

    pub(super) fn rows(&self) -> usize {
        self.blocks.iter().map(|(rows, _)| rows.num_rows()).sum()
    }

    pub(super) fn batches(&self) -> Vec<RecordBatch> {
        self.blocks.iter().map(|(rows, _)| rows.clone()).collect()
    }

    /// Each block with its number. Each caller starts at another, so threads share the work of
    /// readying blocks for a processor, and do not queue for it.
    pub(super) fn in_turn(&self) -> impl Iterator<Item = (usize, &(RecordBatch, Block<K>))> {
        let first = self.turn.fetch_add(1, Relaxed) % self.blocks.len().max(1);
        (first..self.blocks.len()).chain(0..first).map(|number| (number, &self.blocks[number]))
    }
}

/// `EXPLAIN ANALYZE` puts these between the nodes that it measures.
fn is_meter(plan: &Plan) -> bool {
    plan.name() == "MeterExec"
}

/// Plans that together give the rows of `plan`, and can run at once.
fn parts(plan: &Plan, count: usize) -> Result<Vec<Plan>> {
    if let Some(input) = plan.downcast_ref::<InputExec>() {
        return Ok(input.parts(count).into_iter().map(|part| Arc::new(part) as Plan).collect());
    }
    if !(is_meter(plan) || plan.is::<ProjectionExec>() || plan.is::<FilterExec>() && plan.fetch().is_none()) {
        return Ok(vec![plan.clone()]);
    }
    let over = |part| replace_children_if_necessary(plan.clone(), vec![part]);
    parts(plan.children()[0], count)?.into_iter().map(over).collect()
}

/// A plan that leaves the kernel's vectors as they were read, and where each of the old columns is in
/// it. As doubles they would take twice the memory, beside the originals.
fn without_widening(plan: &Plan, layout: &Layout) -> Result<(Plan, Vec<usize>)> {
    if is_meter(plan) {
        let (input, columns) = without_widening(plan.children()[0], layout)?;
        return Ok((replace_children_if_necessary(plan.clone(), vec![input])?, columns));
    }
    let unchanged = Ok((plan.clone(), (0..plan.schema().fields().len()).collect()));
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return unchanged };
    let Some(vectors) = layout.bare_inputs(Side::Build).next().flatten() else { return unchanged };
    let (mut exprs, input) = (projection.expr().to_vec(), projection.input());
    let narrow = beneath_widening(&exprs[vectors].expr, &input.schema()).clone();
    if narrow == exprs[vectors].expr.clone() {
        return unchanged;
    }
    let mut columns: Vec<_> = (0..exprs.len()).collect();
    match exprs[..vectors].iter().position(|other| other.expr == narrow.clone()) {
        Some(original) => {
            exprs.remove(vectors);
            columns.pop();
            columns.insert(vectors, original);
        }
        None => exprs[vectors].expr = narrow,
    }
    Ok((Arc::new(ProjectionExec::try_new(exprs, input.clone())?), columns))
}
