//! What a leaf reads, and the slices into which that can be cut.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use gleaner_formats::Format;
use gleaner_operators::{Selection, scan::Scan};
use gleaner_protocol::{BucketRule, Encoding, InputId, KeyFilter, KeyRange, PieceRange, Slice, Trim};

use super::{Spooled, cost, describe_column::width};
use crate::{
    catalog::{Projection, Table},
    scheduler::Cost,
};

#[derive(Clone)]
pub(super) struct Input {
    pub(super) id: InputId,
    pub(super) data: Data,
    pub(super) key_filters: Vec<KeyFilter>,
}

#[derive(Clone)]
pub(super) enum Data {
    Files(Arc<Files>),
    Spool(Arc<Spooled>),
    /// One part, which is read in one go.
    Database(Arc<Selection>),
}

/// The splits of a table that may hold wanted rows.
#[derive(Clone)]
pub(super) struct Files {
    pub(super) table: Arc<Table>,
    pub(super) columns: SchemaRef,
    pub(super) projection: Arc<Projection>,
    /// Positions in the table's splits.
    pub(super) splits: Vec<usize>,
    pub(super) work: f64,
    /// For each column on which the files are clustered, the keys of each of `splits`.
    pub(super) clusters: BTreeMap<usize, Vec<Span>>,
}

/// The keys that one split may hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// The least and the greatest; `None` if it holds only NULL.
    pub(super) keys: Option<(i64, i64)>,
    pub(super) null: bool,
}

impl Span {
    fn meets(&self, range: &KeyRange) -> bool {
        let overlaps = |(min, max)| range.low.is_none_or(|low| max >= low) && range.high.is_none_or(|high| min < high);
        self.null && range.low.is_none() || self.keys.is_some_and(overlaps)
    }
}

impl Files {
    pub(super) fn new(
        table: Arc<Table>,
        scan: &Scan,
        columns: Vec<usize>,
        splits: Vec<usize>,
        clusters: BTreeMap<usize, Vec<Span>>,
    ) -> Result<Self> {
        let projection = Arc::new(table.project(columns)?);
        let files = Self { table, columns: scan.columns.clone(), projection, splits, work: 0.0, clusters };
        let tests = files.rows().sum::<f64>() * cost::VALUE * scan.predicates.len() as f64;
        Ok(Self { work: files.read_work().sum::<f64>() + tests, ..files })
    }

    fn read_bytes(&self) -> impl Iterator<Item = f64> {
        let splits = self.splits.iter().map(|&split| self.table.splits[split]);
        splits.map(|split| self.table.read_bytes(split.file, split.index, &self.projection.columns) as f64)
    }

    /// Of each split.
    fn read_work(&self) -> impl Iterator<Item = f64> {
        let work = |(&split, bytes): (&usize, f64)| {
            let (split, wanted) = (self.table.splits[split], self.projection.columns.len() as f64);
            let outline = self.table.files[split.file].outline();
            let text = outline.filter(|outline| !matches!(outline.layout.format, Format::Orc | Format::Arrow));
            let skipped = text.map_or(0.0, |outline| outline.columns.len() as f64 * cost::SKIP_VALUE);
            let byte = if self.table.encoding == Encoding::Findings { cost::SURVEY_BYTE } else { cost::READ_BYTE };
            let opening = if split.index == 0 { cost::OPEN_FILE } else { 0.0 };
            let is_read = bytes > 0.0 || self.table.encoding != Encoding::Files;
            let reading = if is_read { opening + bytes * byte + split.rows as f64 * skipped } else { 0.0 };
            reading + split.rows as f64 * wanted * cost::VALUE
        };
        self.splits.iter().zip(self.read_bytes()).map(work)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = f64> {
        self.splits.iter().map(|&split| self.table.splits[split].rows as f64)
    }

    /// Its first splits, with at least `rows` rows if it has so many.
    pub(super) fn first(&self, rows: f64) -> Self {
        let mut taken = 0.0;
        let count = self
            .rows()
            .take_while(|more| {
                let wanted = taken < rows;
                taken += more;
                wanted
            })
            .count();
        let work = self.work * count as f64 / self.splits.len().max(1) as f64;
        Self { splits: self.splits[..count].to_vec(), work, clusters: BTreeMap::new(), ..self.clone() }
    }

    fn slice(&self, splits: impl Iterator<Item = usize>, keys: Option<KeyRange>, trim: Trim) -> Slice {
        let splits: Vec<_> = splits.map(|split| self.table.splits[split]).collect();
        let files =
            splits.chunk_by(|a, b| a.file == b.file).map(|splits| self.table.file_splits(splits, &self.projection));
        Slice::Files { files: files.collect(), keys, trim }
    }

    pub(super) fn within(&self, range: KeyRange) -> Slice {
        let spans = self.splits.iter().zip(&self.clusters[&(range.column as usize)]);
        self.slice(spans.filter(|(_, span)| span.meets(&range)).map(|(&split, _)| split), Some(range), Trim::NONE)
    }
}

impl Input {
    pub(super) fn name(&self) -> String {
        match &self.data {
            Data::Files(files) => files.table.name.clone(),
            Data::Spool(spooled) => format!("stage {}", spooled.id),
            Data::Database(selection) => format!("{}.{}", selection.export, selection.select.table.name),
        }
    }

    /// The export whose agent alone can read it.
    pub(super) fn export(&self) -> Option<&str> {
        match &self.data {
            Data::Files(files) => files.table.export.as_deref(),
            Data::Spool(_) => None,
            Data::Database(selection) => Some(&selection.export),
        }
    }

    /// Of the whole table, as Arrow.
    pub(super) fn stored_bytes(&self) -> f64 {
        match &self.data {
            Data::Files(files) => {
                let columns = 0..files.table.schema.fields().len();
                files.table.rows() * columns.map(|column| width(&files.table, column)).sum::<f64>()
            }
            Data::Spool(spooled) => spooled.bytes.0 as f64,
            Data::Database(selection) => {
                let table = &selection.select.table;
                table.rows * table.columns.iter().map(|column| column.bytes).sum::<f64>()
            }
        }
    }

    pub(super) fn dealt_starts(&self) -> Option<&[i64]> {
        match &self.data {
            Data::Spool(spooled) if let Some(BucketRule::Ranges { starts }) = &spooled.rule => Some(starts),
            _ => None,
        }
    }

    /// What it reads of a table's data files.
    pub(super) fn file_bytes(&self) -> f64 {
        match &self.data {
            Data::Files(files) if files.table.encoding != Encoding::Files => files.read_bytes().sum(),
            _ => 0.0,
        }
    }

    /// To read all of it once.
    pub(super) fn cost(&self) -> Cost {
        match &self.data {
            Data::Files(files) => cost::work(files.work),
            Data::Spool(spooled) => cost::transfer(spooled.bytes.0 as f64),
            Data::Database(_) => cost::work(self.stored_bytes() * cost::PARSE_BYTE),
        }
    }

    /// The work of reading each of its parts, which are splits or pieces.
    pub(super) fn parts(&self) -> Vec<f64> {
        let weights: Vec<f64> = match &self.data {
            Data::Files(files) => files.read_work().collect(),
            Data::Spool(spooled) => spooled.pieces.iter().map(|piece| piece.rows as f64).collect(),
            Data::Database(_) => vec![1.0],
        };
        let (work, total) = (self.cost().work, weights.iter().sum::<f64>().max(f64::MIN_POSITIVE));
        weights.iter().map(|weight| weight / total * work).collect()
    }

    pub(super) fn part_count(&self) -> usize {
        match &self.data {
            Data::Files(files) => files.splits.len(),
            Data::Spool(spooled) => spooled.pieces.len(),
            Data::Database(_) => 1,
        }
    }

    /// Into how many runs of rows each part is worth cutting. Only Parquet and pieces can be cut so.
    pub(super) fn most_cuts(&self) -> usize {
        const LEAST_ROWS: u64 = 2;
        let rows = match &self.data {
            Data::Files(files) if files.table.encoding != Encoding::Parquet => None,
            Data::Database(_) => None,
            Data::Files(files) => files.rows().map(|rows| rows as u64).max(),
            Data::Spool(spooled) => spooled.pieces.iter().map(|piece| piece.rows).max(),
        };
        (rows.unwrap_or(0) / LEAST_ROWS) as usize
    }

    pub(super) fn slice(&self, parts: Range<usize>) -> Slice {
        self.cut_slice(parts, 1)
    }

    /// Some `atoms`, where each part makes `cuts` of them.
    pub(super) fn cut_slice(&self, atoms: Range<usize>, cuts: usize) -> Slice {
        let parts = if atoms.is_empty() { 0..0 } else { atoms.start / cuts..atoms.end.div_ceil(cuts) };
        let trim = Trim {
            cuts: cuts as u32,
            head: (atoms.start % cuts) as u32,
            tail: (atoms.end.next_multiple_of(cuts) - atoms.end) as u32,
        };
        match &self.data {
            Data::Files(files) => files.slice(files.splits[parts].iter().copied(), None, trim),
            Data::Spool(spooled) => {
                Slice::Spool(PieceRange { stage: spooled.id, pieces: parts.start as u32..parts.end as u32 }, trim)
            }
            Data::Database(_) => Slice::Database { read: !parts.is_empty() },
        }
    }
}
