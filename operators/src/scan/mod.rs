//! Reads a table's splits, a window of rows at a time. Tests run one after another, each on the
//! rows that passed the ones before, and a column is decoded only for the rows that need it.

mod column;
mod csv;
pub mod files;
mod flat;
mod hybrid;
mod page;
mod parquet;
mod sieve;
mod unpack;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{error::Result, physical_expr::PhysicalExpr};
use futures::stream::BoxStream;
use gleaner_protocol::{Encoding, FileSplits, KeyFilter, KeyRange, Trim};

use self::sieve::Sieve;
use crate::input::Reads;

pub use parquet::sample_selectivity;

const WINDOW_ROWS: usize = 8192;

/// What is read from a table.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The output's columns, then those that only `predicates` need. Files are matched by name.
    pub columns: SchemaRef,
    /// Over `columns`, in the order in which they must be tried. None is volatile.
    pub predicates: Vec<Arc<dyn PhysicalExpr>>,
    pub encoding: Encoding,
    pub csv: CsvColumns,
    /// The export that the files are in.
    pub export: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct CsvColumns {
    pub options: gleaner_shared_fs::csv::Options,
    /// Where each column is in a record, for a table declared with names of its own.
    pub positions: Option<Vec<u32>>,
}

impl Scan {
    pub(crate) fn read(
        &self,
        files: Vec<FileSplits>,
        keys: Option<KeyRange>,
        trim: Trim,
        key_filters: &[KeyFilter],
        reads: Arc<Reads>,
        output: SchemaRef,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let sieve = || Sieve::new(self, keys, key_filters, output.clone()).map(Arc::new);
        let far = files.iter().any(|file| !reads.storage.is_mounted(&file.file));
        Ok(match self.encoding {
            Encoding::Parquet => parquet::read(files, far, trim, sieve()?, reads),
            Encoding::Csv => csv::read(files, far, self.csv.clone(), sieve()?, reads),
            Encoding::Files => files::read(self, files, far, key_filters, reads, output)?,
        })
    }
}
