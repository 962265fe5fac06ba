//! Scans the row groups of a Parquet file.

mod chunks;
mod general;
mod overlap;

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{FieldRef, Schema},
};
use datafusion::error::{DataFusionError, Result};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{FileSplits, FileVersion, KeyRange, Trim};
use gleaner_shared_fs::{Error, Footer, OpenFile, Storage, read_ahead};
use parquet::basic::Compression;

pub(super) use self::chunks::Chunk;
use self::chunks::{Chunks, is_read_whole};
pub(crate) use self::overlap::Overlaps;
use super::{
    Scan, WINDOW_ROWS,
    column::{Absent, Column, Rows},
    flat,
    sieve::{Sieve, Split},
};
use crate::{as_integers, external, input::Reads};

/// About the most that is held of a row group at once.
const RUN_BYTES: u64 = 128 << 20;
/// What a footer is taken to cost before it is read, which sets how many are read ahead.
const FOOTER_BYTES: u64 = 512 << 10;

pub(super) fn read(
    files: Vec<FileSplits>,
    far: bool,
    trim: Trim,
    sieve: Arc<Sieve>,
    reads: Arc<Reads>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (count, opener) = (files.len(), reads.clone());
    let openings = stream::iter(files).enumerate().map(move |(index, wanted)| {
        let (sieve, reads) = (sieve.of_file(&wanted)?, opener.clone());
        let FileSplits { file, splits, .. } = wanted;
        Ok::<_, DataFusionError>((FOOTER_BYTES, async move {
            let (open, footer) = reads.storage.open_parquet(&file, Some(reads.clone())).await.map_err(external)?;
            Ok((Arc::new(open), footer, sieve, splits, trim.of(index, count)))
        }))
    });
    let loads = read_ahead(far, openings).map_ok(move |(open, footer, sieve, splits, trim)| {
        let (reads, count) = (reads.clone(), splits.len());
        let runs = stream::iter(splits).enumerate().map(move |(index, split)| {
            let wanted = Wanted::new(footer.clone(), split as usize, sieve.clone(), trim.of(index, count))?;
            Ok::<_, DataFusionError>(stream::iter(wanted.runs()).map(Ok))
        });
        runs.try_flatten().map_ok(move |wanted| {
            let (open, reads) = (open.clone(), reads.clone());
            (wanted.bytes, async move {
                let group = RowGroup::load(&open, wanted, &reads.overlaps).await?;
                reads.file_bytes.fetch_add(group.bytes, Relaxed);
                Ok::<_, DataFusionError>(stream::iter(group))
            })
        })
    });
    read_ahead(far, loads.try_flatten()).try_flatten().boxed()
}

/// The share of the first rows of a split that pass a scan's predicates.
pub(super) async fn sample_selectivity(storage: &Storage, scan: &Scan, file: &FileVersion, split: u32) -> Result<f64> {
    let sieve = Arc::new(Sieve::new(scan, None, &[], Arc::new(Schema::empty()))?);
    let (open, footer) = storage.open_parquet(file, None).await.map_err(external)?;
    let mut wanted = Wanted::new(footer, split as usize, sieve, Trim::NONE)?;
    wanted.kept.end = wanted.rows.min(WINDOW_ROWS);
    let mut group = RowGroup::load(&open, wanted, &Overlaps::default()).await?;
    let passed = group.next().transpose()?.map_or(0, |batch| batch.num_rows());
    // No row passing says only that few do.
    Ok((passed as f64).max(0.5) / group.rows.clamp(1, WINDOW_ROWS) as f64)
}

/// What a scan needs of one row group.
#[derive(Clone)]
struct Wanted {
    footer: Arc<Footer>,
    index: usize,
    sieve: Arc<Sieve>,
    rows: usize,
    kept: Range<usize>,
    /// Where each of the scan's columns is among the file's, if it is there.
    roots: Vec<Option<usize>>,
    leaves: Vec<usize>,
    /// Of the kept rows, if rows are alike in size.
    bytes: u64,
}

impl Wanted {
    fn new(footer: Arc<Footer>, index: usize, sieve: Arc<Sieve>, trim: Trim) -> Result<Self> {
        let damaged = |cause: &str| external(Error::damaged(&footer.version.path, cause));
        let group = footer.parquet().row_groups().get(index).ok_or_else(|| damaged("a row group is missing"))?;
        let rows = usize::try_from(group.num_rows()).map_err(|_| damaged("a row count is negative"))?;
        let roots: Vec<_> = sieve.columns.fields().iter().map(|f| footer.schema().index_of(f.name()).ok()).collect();
        let leaves: Vec<_> = roots.iter().flatten().flat_map(|&root| footer.leaves(root)).collect();
        let mut bytes = 0.0;
        for chunk in leaves.iter().map(|&leaf| group.column(leaf)) {
            if chunk.compression() == Compression::LZO {
                let cause = "it is compressed with LZO, which Gleaner lacks; write it with zstd or Snappy".into();
                return Err(external(Error::Unreadable { path: footer.version.path.clone(), cause }));
            }
            bytes += guarded(&footer, || Ok(chunk.byte_range()))?.1 as f64;
        }
        let kept = trim.kept(rows);
        let bytes = (bytes * kept.len() as f64 / rows.max(1) as f64) as u64;
        Ok(Self { footer, index, sieve, rows, kept, roots, leaves, bytes })
    }

    /// Its rows in runs that fit in memory, unless each would read most of the bytes again.
    fn runs(self) -> impl Iterator<Item = Self> {
        let chunks = self.leaves.iter().map(|&leaf| self.footer.parquet().row_group(self.index).column(leaf));
        let again: f64 = chunks.filter(|chunk| is_read_whole(chunk)).map(|it| it.compressed_size() as f64).sum();
        let count = self.bytes.div_ceil(RUN_BYTES.max(2 * again as u64)).max(1);
        let length = self.kept.len().div_ceil(count as usize).max(1).next_multiple_of(WINDOW_ROWS);
        self.kept.clone().step_by(length).map(move |start| Self {
            kept: start..self.kept.end.min(start + length),
            bytes: self.bytes / count,
            ..self.clone()
        })
    }
}

/// Gives one batch for each window.
struct RowGroup {
    footer: Arc<Footer>,
    sieve: Arc<Sieve>,
    split: Split,
    rows: usize,
    /// The rows that are still to be read.
    wanted: Range<usize>,
    /// As read from the file.
    bytes: u64,
}

impl RowGroup {
    async fn load(file: &OpenFile, wanted: Wanted, overlaps: &Overlaps) -> Result<Self> {
        let Wanted { footer, index, sieve, rows, kept, roots, leaves, .. } = wanted;
        let windows = kept.start / WINDOW_ROWS * WINDOW_ROWS..kept.end.next_multiple_of(WINDOW_ROWS).min(rows);
        let within_keys = sieve.keys.is_some_and(|keys| lies_within(&footer, index, &sieve, keys));
        let is_shared = kept.len() < rows || sieve.keys.is_some() && !within_keys;
        let chunks = Chunks::read(file, &footer, index, &leaves, windows, is_shared.then_some(overlaps))
            .await
            .map_err(external)?;

        let open = |(root, field): (&Option<usize>, &FieldRef)| -> Result<Box<dyn Column>> {
            let kind = field.data_type();
            let Some(root) = *root else { return Ok(Box::new(Absent(kind.clone()))) };
            if let [leaf] = footer.leaves(root)[..]
                && footer.arrow.schema().field(root).data_type() == kind
                && let Some(column) = flat::open(chunks.pages(leaf)?, chunks.group().column(leaf), kind)
            {
                return Ok(column);
            }
            general::open(&chunks, root, kind)
        };
        let columns = guarded(&footer, || roots.iter().zip(sieve.columns.fields()).map(open).collect())?;
        let bytes = chunks.bytes;
        Ok(Self { split: sieve.split(columns, within_keys), footer, sieve, rows, wanted: kept, bytes })
    }
}

impl Iterator for RowGroup {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        // Windows stay in step with the general reader's batches, wherever the wanted rows begin.
        let start = self.wanted.start / WINDOW_ROWS * WINDOW_ROWS;
        let window = start..(start + WINDOW_ROWS).min(self.rows);
        let kept = self.wanted.start..self.wanted.end.min(window.end);
        if kept.is_empty() {
            return None;
        }
        self.wanted.start = kept.end;
        let picked = (kept != window).then(|| kept.map(|row| (row - start) as u32).collect());
        Some(guarded(&self.footer, || self.sieve.sift(&mut self.split, Rows { window, picked })))
    }
}

fn lies_within(footer: &Footer, index: usize, sieve: &Sieve, keys: KeyRange) -> bool {
    let bounds = footer.bounds(sieve.columns.field(keys.column as usize), index..index + 1);
    let only = |values: &ArrayRef| as_integers(values).ok()?.iter().next()?;
    let no_nulls = bounds.nulls.iter().next() == Some(Some(0));
    keys.low.is_none_or(|low| no_nulls && only(&bounds.min).is_some_and(|min| min >= low))
        && keys.high.is_none_or(|high| only(&bounds.max).is_some_and(|max| max < high))
}

/// Names the file in a decoding error. The Parquet library panics on some damaged pages.
fn guarded<T>(footer: &Footer, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let damaged = |cause: String| external(Error::damaged(&footer.version.path, cause));
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Err(DataFusionError::ParquetError(cause))) => Err(damaged(cause.to_string())),
        Ok(decoded) => decoded,
        Err(_) => Err(damaged("a page cannot be decoded".into())),
    }
}
