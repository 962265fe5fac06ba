//! Scans the row groups of a Parquet file.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, FieldRef, Schema},
};
use bytes::{Buf, Bytes};
use datafusion::error::{DataFusionError, Result};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{FileSplits, FileVersion, KeyRange, Trim};
use gleaner_shared_fs::{Error, Footer, OpenFile, Storage, read_ahead};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder},
    },
    errors::ParquetError,
    file::reader::{ChunkReader, Length},
};

use super::{
    Scan, WINDOW_ROWS,
    column::{Absent, Column, Rows},
    flat,
    sieve::{Sieve, Split},
};
use crate::{as_integers, external, input::Reads};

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
    let openings = stream::iter(files).enumerate().map(move |(index, FileSplits { file, splits })| {
        let reads = opener.clone();
        Ok::<_, DataFusionError>((FOOTER_BYTES, async move {
            let (open, footer) = reads.storage.open_parquet(&file, Some(reads.clone())).await.map_err(external)?;
            Ok((Arc::new(open), footer, splits, trim.of(index, count)))
        }))
    });
    let loads = read_ahead(far, openings).map_ok(move |(open, footer, splits, trim)| {
        let (sieve, reads, count) = (sieve.clone(), reads.clone(), splits.len());
        stream::iter(splits).enumerate().map(move |(index, split)| {
            let wanted = Wanted::new(footer.clone(), split as usize, sieve.clone())?;
            let (open, reads, bytes) = (open.clone(), reads.clone(), wanted.bytes());
            Ok((bytes, async move {
                let group = RowGroup::load(&open, wanted, trim.of(index, count)).await?;
                reads.file_bytes.fetch_add(bytes, Relaxed);
                Ok::<_, DataFusionError>(stream::iter(group))
            }))
        })
    });
    read_ahead(far, loads.try_flatten()).try_flatten().boxed()
}

/// The share of the first rows of a split that pass a scan's predicates.
pub async fn sample_selectivity(storage: &Storage, scan: &Scan, file: &FileVersion, split: u32) -> Result<f64> {
    let sieve = Arc::new(Sieve::new(scan, None, &[], Arc::new(Schema::empty()))?);
    let (open, footer) = storage.open_parquet(file, None).await.map_err(external)?;
    let mut group = RowGroup::load(&open, Wanted::new(footer, split as usize, sieve)?, Trim::NONE).await?;
    let passed = group.next().transpose()?.map_or(0, |batch| batch.num_rows());
    // No row passing says only that few do.
    Ok((passed as f64).max(0.5) / group.rows.clamp(1, WINDOW_ROWS) as f64)
}

/// What a scan needs of one row group.
struct Wanted {
    footer: Arc<Footer>,
    index: usize,
    sieve: Arc<Sieve>,
    rows: usize,
    /// Where each of the scan's columns is among the file's, if it is there.
    roots: Vec<Option<usize>>,
    ranges: Vec<Range<u64>>,
}

impl Wanted {
    fn new(footer: Arc<Footer>, index: usize, sieve: Arc<Sieve>) -> Result<Self> {
        let damaged = |cause: &str| external(Error::damaged(&footer.version.path, cause));
        let group = footer.parquet().row_groups().get(index).ok_or_else(|| damaged("a row group is missing"))?;
        let rows = usize::try_from(group.num_rows()).map_err(|_| damaged("a row count is negative"))?;
        let roots: Vec<_> = sieve.columns.fields().iter().map(|f| footer.schema().index_of(f.name()).ok()).collect();
        let mut ranges = Vec::new();
        for leaf in roots.iter().flatten().flat_map(|&root| footer.leaves(root)) {
            let (start, length) = guarded(&footer, || Ok(group.column(leaf).byte_range()))?;
            ranges.push(start..start.saturating_add(length));
        }
        Ok(Self { footer, index, sieve, rows, roots, ranges })
    }

    fn bytes(&self) -> u64 {
        self.ranges.iter().fold(0, |sum, range| sum.saturating_add(range.end - range.start))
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
}

impl RowGroup {
    async fn load(file: &OpenFile, wanted: Wanted, trim: Trim) -> Result<Self> {
        let Wanted { footer, index, sieve, rows, roots, ranges } = wanted;
        let group = footer.parquet().row_group(index);
        let contents = file.read_all(&ranges).await.map_err(external)?;
        let chunks = Chunks(ranges.iter().map(|range| range.start).zip(contents).collect());

        let open = |(root, field): (&Option<usize>, &FieldRef)| -> Result<Box<dyn Column>> {
            let Some(root) = *root else { return Ok(Box::new(Absent(field.data_type().clone()))) };
            if let [leaf] = footer.leaves(root)[..]
                && footer.schema().field(root).data_type() == field.data_type()
                && let Some(column) = flat::open(chunks.clone(), group.column(leaf), rows, field.data_type())?
            {
                return Ok(column);
            }
            let next_row = trim.kept(rows).start / WINDOW_ROWS * WINDOW_ROWS;
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), footer.arrow.clone())
                .with_projection(ProjectionMask::roots(footer.arrow.parquet_schema(), [root]))
                .with_row_groups(vec![index])
                .with_batch_size(WINDOW_ROWS)
                .with_offset(next_row)
                .build()?;
            Ok(Box::new(General { reader, kind: field.data_type().clone(), window: None, next_row }))
        };
        let columns = guarded(&footer, || roots.iter().zip(sieve.columns.fields()).map(open).collect())?;
        let within_keys = sieve.keys.is_some_and(|keys| lies_within(&footer, index, &sieve, keys));
        Ok(Self { split: sieve.split(columns, within_keys), footer, sieve, rows, wanted: trim.kept(rows) })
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

/// The column chunks that have been read, by their offsets in the file.
#[derive(Clone)]
pub(super) struct Chunks(Arc<[(u64, Bytes)]>);

impl Chunks {
    fn from(&self, offset: u64) -> parquet::errors::Result<Bytes> {
        let holding = self.0.iter().find(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset));
        let (start, bytes) = holding.ok_or_else(|| ParquetError::EOF("a page lies outside its chunk".into()))?;
        Ok(bytes.slice((offset - start) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let rest = Some(self.from(start)?).filter(|rest| rest.len() >= length);
        Ok(rest.ok_or_else(|| ParquetError::EOF("a page is longer than its chunk".into()))?.slice(..length))
    }
}

/// Any column, through the Parquet library's own reader, which decodes every row.
struct General {
    reader: ParquetRecordBatchReader,
    kind: DataType,
    window: Option<ArrayRef>,
    next_row: usize,
}

impl Column for General {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        while self.next_row < rows.window.end {
            let batch = self.reader.next().transpose().map_err(ParquetError::from)?;
            let batch = batch.ok_or_else(|| ParquetError::EOF("a column ends early".into()))?;
            self.next_row += batch.num_rows();
            self.window = Some(batch.column(0).clone());
        }
        let window = self.window.as_ref().filter(|window| window.len() == rows.window.len());
        let window = window.ok_or_else(|| ParquetError::General("columns differ in length".into()))?;
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        Ok(cast_with_options(&rows.pick(window)?, &self.kind, &strict)?)
    }
}
