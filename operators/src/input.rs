//! The leaf of every stage's plan. It is shipped unbound, and bound to a slice for each unit.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
use bytes::Bytes;
use datafusion::{
    common::{internal_err, tree_node::TreeNodeRecursion},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
        coop::make_cooperative,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{
    StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use gleaner_protocol::{Exchange, Failure, FileSplits, FileVersion, InputId, KeyFilter, PieceRange, Slice, Trim};
use gleaner_shared_fs::{Relay, Storage, spool};
use tokio::sync::OnceCell;

use crate::{
    coalesce::coalesce,
    export::{Exports, Selection},
    external,
    scan::{Overlaps, Scan},
};

#[derive(Clone, Debug)]
pub enum Source {
    Files(Arc<Scan>),
    Spool,
    Database(Arc<Selection>),
}

/// Where an attempt reads from, and how much it has read.
#[derive(Clone)]
pub(crate) struct Reads {
    pub(crate) exports: Arc<Exports>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) exchange: Arc<dyn Exchange>,
    pub(crate) overlaps: Arc<Overlaps>,
    pub(crate) file_bytes: Arc<AtomicU64>,
    pub(crate) fetched_bytes: Arc<AtomicU64>,
}

impl Relay for Reads {
    fn read(&self, version: FileVersion, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, Failure>> {
        self.fetched_bytes.fetch_add(ranges.iter().map(|range| range.end - range.start).sum(), Relaxed);
        self.exchange.relay(version, ranges)
    }
}

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) slice: Slice,
    pub(crate) key_filters: Vec<KeyFilter>,
    pub(crate) reads: Arc<Reads>,
    /// Keeps the pieces of a slice that unit after unit will read.
    pub(crate) kept: Option<Arc<OnceCell<Vec<Bytes>>>>,
}

#[derive(Clone)]
pub struct InputExec {
    pub id: InputId,
    pub source: Source,
    binding: Option<Binding>,
    properties: Arc<PlanProperties>,
}

impl InputExec {
    pub fn new(id: InputId, source: Source, schema: SchemaRef) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { id, source, binding: None, properties: Arc::new(properties) }
    }

    /// The same rows as at most `count` inputs, which can be read at once.
    pub fn parts(&self, count: usize) -> Vec<Self> {
        let Some(binding @ Binding { slice: Slice::Files { files, keys, trim: Trim::NONE }, .. }) = &self.binding
        else {
            return vec![self.clone()];
        };
        let splits: Vec<_> = files.iter().flat_map(|file| (0..file.splits.len()).map(|at| alone(file, at))).collect();
        let part = |files: &[FileSplits]| Slice::Files { files: files.to_vec(), keys: *keys, trim: Trim::NONE };
        let parts = splits.chunks(splits.len().div_ceil(count).max(1));
        parts.map(|files| self.bind(Binding { slice: part(files), ..binding.clone() })).collect()
    }

    pub(crate) fn bind(&self, binding: Binding) -> Self {
        Self { binding: Some(binding), ..self.clone() }
    }
}

fn alone(file: &FileSplits, at: usize) -> FileSplits {
    FileSplits {
        file: file.file.clone(),
        splits: vec![file.splits[at]],
        places: Vec::from_iter(file.places.get(at).cloned()),
        form: file.form.clone(),
        constants: file.constants.clone(),
    }
}

async fn fetch(reads: Arc<Reads>, range: PieceRange) -> Result<BoxStream<'static, Result<Bytes>>> {
    if range.pieces.is_empty() {
        return Ok(stream::empty().boxed());
    }
    let pieces = reads.exchange.fetch(range).await.map_err(external)?.map_err(external);
    Ok(pieces.inspect_ok(move |piece| _ = reads.fetched_bytes.fetch_add(piece.len() as u64, Relaxed)).boxed())
}

fn read_spool(
    binding: Binding,
    range: PieceRange,
    trim: Trim,
    schema: SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let count = range.pieces.len();
    let pieces = async move {
        let Some(kept) = binding.kept else { return fetch(binding.reads, range).await };
        let pieces = kept.get_or_try_init(|| fetch(binding.reads, range).and_then(TryStreamExt::try_collect)).await?;
        Ok(stream::iter(pieces.clone()).map(Ok).boxed())
    };
    let batches = pieces.try_flatten_stream().enumerate().map(move |(index, piece)| {
        let batch = spool::decode(piece?)?;
        let kept = trim.of(index, count).kept(batch.num_rows());
        let (_, columns, rows) = batch.slice(kept.start, kept.len()).into_parts();
        let rows = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
    });
    batches.boxed()
}

impl fmt::Debug for InputExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "InputExec {}", self.id)
    }
}

impl DisplayAs for InputExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input {}", self.id)?;
        match &self.source {
            Source::Files(scan) => scan.predicates.iter().try_for_each(|predicate| write!(f, ", {predicate}")),
            Source::Spool | Source::Database(_) => Ok(()),
        }
    }
}

impl ExecutionPlan for InputExec {
    fn name(&self) -> &str {
        "InputExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(binding) = self.binding.clone() else { return internal_err!("{self:?} is not bound") };
        let batches = match (&self.source, binding.slice.clone()) {
            (Source::Files(scan), Slice::Files { files, keys, trim }) => {
                let reads = match &scan.export {
                    Some(name) => Arc::new(Reads {
                        storage: binding.reads.exports.storage(name)?,
                        ..Reads::clone(&binding.reads)
                    }),
                    None => binding.reads,
                };
                scan.read(files, keys, trim, &binding.key_filters, reads, self.schema())?
            }
            (Source::Database(selection), Slice::Database { read: true }) => {
                selection.read(binding.key_filters, binding.reads, self.schema())?
            }
            (Source::Database(_), Slice::Database { read: false }) => stream::empty().boxed(),
            (Source::Spool, Slice::Spool(range, trim)) => read_spool(binding, range, trim, self.schema()),
            _ => return internal_err!("{self:?} is bound to the wrong kind of slice"),
        };
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), coalesce(batches, self.schema())))))
    }
}
