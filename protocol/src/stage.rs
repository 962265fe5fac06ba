//! What an agent is told about a stage and its units.

use std::{ops::Range, sync::Arc};

use rkyv::{Archive, Deserialize, Serialize};

use crate::{ByteCount, InputId, QueryId, StageId, Unit};

/// Sent once to each agent that runs units of the stage.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct StageSpec {
    pub id: StageId,
    pub query: QueryId,
    /// A one-partition DataFusion physical plan, as protobuf. Its leaves are numbered inputs.
    pub plan: Vec<u8>,
    pub inputs: Vec<InputSpec>,
    pub output: OutputSpec,
    /// Its attempts count the bytes that leave each operator.
    pub metered: bool,
}

/// What the pieces of a stage's output hold.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub enum OutputSpec {
    /// Arrow, in the order produced.
    #[default]
    Rows,
    /// Arrow, each piece of one bucket.
    Buckets(Bucketing),
    /// Parts of a file that the coordinator puts together.
    File(FileEncoding),
}

impl OutputSpec {
    pub fn bucketing(&self) -> Option<&Bucketing> {
        if let Self::Buckets(bucketing) = self { Some(bucketing) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum FileEncoding {
    Parquet,
    Csv { delimiter: u8, header: bool },
}

/// One leaf of a stage's plan.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct InputSpec {
    pub id: InputId,
    pub cut: InputCut,
    pub key_filters: Vec<KeyFilter>,
}

/// Rows whose value in a scan's `column` is not among `keys` would be dropped by a later join.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct KeyFilter {
    pub column: u32,
    pub keys: Arc<KeySet>,
}

/// A superset of the keys on one side of a join.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum KeySet {
    /// Bit `i` stands for the integer `first + i`.
    Bitmap { first: i64, words: Vec<u64> },
    /// Each key's hash sets a few bits of one word.
    Bloom { words: Vec<u64> },
}

/// How an input depends on the unit.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum InputCut {
    /// Every unit reads all of this.
    Whole(Slice),
    /// Cut by the unit's `rows`.
    Rows,
    /// Cut by the unit's `columns`.
    Columns,
}

/// How rows are dealt into buckets, by their values in `columns`.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Bucketing {
    pub columns: Vec<u32>,
    pub rule: BucketRule,
    /// How many of the plan's columns are output. Any after them are there only to be dealt by.
    pub kept: u32,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum BucketRule {
    /// By the top bits of a hash, so a coarse bucket is a run of finer ones.
    Hash { bits: u8 },
    /// By ranges of one integer. Bucket `i` begins at `starts[i - 1]`, and the first holds NULL.
    Ranges { starts: Vec<i64> },
    /// By ranges of a sort order, with `starts` in Arrow's row format.
    Order { directions: Vec<Direction>, starts: Vec<Vec<u8>> },
}

#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

impl BucketRule {
    pub fn buckets(&self) -> usize {
        match self {
            Self::Hash { bits } => 1 << bits,
            Self::Ranges { starts } => starts.len() + 1,
            Self::Order { starts, .. } => starts.len() + 1,
        }
    }
}

/// A unit, with what it reads.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct UnitSpec {
    pub unit: Unit,
    /// One for each of the stage's inputs; `None` for the whole ones.
    pub slices: Vec<Option<Slice>>,
}

/// The part of one input that a unit reads.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum Slice {
    Files {
        files: Vec<FileSplits>,
        keys: Option<KeyRange>,
        trim: Trim,
    },
    Spool(PieceRange, Trim),
    /// All that a database gives, or nothing.
    Database {
        read: bool,
    },
}

/// Takes each split or piece as `cuts` equal runs of rows, and leaves out the first `head` runs of
/// the slice and its last `tail`.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Trim {
    pub cuts: u32,
    pub head: u32,
    pub tail: u32,
}

impl Trim {
    pub const NONE: Self = Self { cuts: 1, head: 0, tail: 0 };

    /// The trim of one among `count` things that make up the slice.
    pub fn of(self, index: usize, count: usize) -> Self {
        Self {
            head: if index == 0 { self.head } else { 0 },
            tail: if index + 1 == count { self.tail } else { 0 },
            ..self
        }
    }

    /// What is left of one split or piece.
    pub fn kept(self, rows: usize) -> Range<usize> {
        let edge = |cut: u32| rows * cut as usize / self.cuts as usize;
        edge(self.head)..edge(self.cuts - self.tail)
    }
}

/// Some splits of one file.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct FileSplits {
    pub file: FileVersion,
    /// Their numbers within the file: for Parquet, its row groups.
    pub splits: Vec<u32>,
    /// For each of `splits`, where it lies, as JSON. Empty where the file itself says.
    pub places: Vec<String>,
    /// How the file holds the scan's columns, as JSON, or empty if it does by their own names. Files
    /// that are written alike share one, which is sent once.
    pub form: Arc<str>,
    /// The scan's columns that the file's folders give, each by its position.
    pub constants: Vec<(u32, Option<String>)>,
}

/// A file as it was when the query was planned.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct FileVersion {
    /// Absolute, as the coordinator sees it, or a URL.
    pub path: String,
    pub size: ByteCount,
    pub modified_ns: i128,
    /// Changes with the content even if size and time do not: an object's ETag, or a file's change
    /// time. A copy of a file need not share it.
    pub tag: String,
    /// A hash of a Parquet file's footer; 0 for other formats.
    pub footer_hash: u64,
}

/// The rows whose key is at least `low` and below `high`. The range with no `low` also owns NULL.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct KeyRange {
    /// The key's position among the scan's columns.
    pub column: u32,
    pub low: Option<i64>,
    pub high: Option<i64>,
}

/// A run of the pieces that a finished stage left in the spool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct PieceRange {
    pub stage: StageId,
    pub pieces: Range<u32>,
}
