//! What a coordinator asks of an agent that exports a folder or a database.

use rkyv::{Archive, Deserialize, Serialize};

use crate::{FileVersion, QueryId};

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum Question {
    Tables,
    /// `known` is the digest of the last survey of this table that the coordinator has.
    Describe {
        table: String,
        options: Vec<(String, String)>,
        known: Option<u64>,
    },
    /// Fixes what the query will see of a database, until `End` or the end of the connection.
    Begin(QueryId),
    End(QueryId),
    /// Asks for this many bytes, to time the link.
    Probe(u32),
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Tables(Vec<String>),
    NoTable,
    /// The survey that the coordinator has still holds.
    Unchanged,
    Survey {
        digest: u64,
        encoding: Encoding,
        passed_over: u64,
        files: Vec<FileSurvey>,
    },
    /// A table of a database, as JSON.
    Described(String),
    Padding(Vec<u8>),
}

/// What a table's rows are of its files.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize,
)]
pub enum Encoding {
    Parquet,
    /// The records of any other format.
    Records,
    /// The records that were set aside.
    Rejects,
    /// Each stretch of a file is one row, of what a survey finds there.
    Findings,
    /// Each file is one row.
    Files,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct FileSurvey {
    /// The way to it from the exported folder.
    pub name: String,
    pub version: FileVersion,
    /// A Parquet file's footer, or another's outline as JSON.
    pub content: Vec<u8>,
}
