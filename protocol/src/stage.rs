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
    /// How the output is dealt into hash buckets, if it is.
    pub bucketing: Option<Bucketing>,
}

/// One leaf of a stage's plan.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct InputSpec {
    pub id: InputId,
    pub cut: InputCut,
    pub key_filters: Vec<KeyFilter>,
}

/// Rows whose value in a table's `column` is not among `keys` would be dropped by a later join.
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

/// A row goes to the bucket named by the top `bits` bits of the hash of its `columns`, so a
/// coarse bucket is a run of finer ones.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Bucketing {
    pub columns: Vec<u32>,
    pub bits: u8,
    /// How many of the plan's columns are output. Any after them are there only to be hashed.
    pub kept: u32,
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
    Files { files: Vec<FileSplits>, keys: Option<KeyRange> },
    Spool(PieceRange),
}

/// Some splits of one file: row groups of Parquet, or the only split of a CSV file.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct FileSplits {
    pub file: FileVersion,
    pub splits: Vec<u32>,
}

/// A file as it was when the query was planned.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct FileVersion {
    /// Absolute and free of symlinks, as the coordinator sees it.
    pub path: String,
    pub size: ByteCount,
    pub modified_ns: i128,
    /// A hash of a Parquet file's footer; 0 for other formats.
    pub footer_hash: u64,
}

/// The rows whose key is at least `low` and below `high`. The range with no `low` also owns NULL.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct KeyRange {
    /// The key's position among the table's columns.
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
