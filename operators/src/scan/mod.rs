//! Reads a table's splits, a window of rows at a time. Tests run one after another, each on the
//! rows that passed the ones before, and a column is decoded only for the rows that need it.

mod column;
pub mod files;
pub mod findings;
mod flat;
mod form;
mod hybrid;
mod page;
mod parquet;
mod records;
pub mod rejects;
mod sieve;
mod unpack;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{common::internal_err, error::Result, physical_expr::PhysicalExpr};
use futures::stream::BoxStream;
use gleaner_protocol::{Encoding, FileSplits, KeyFilter, KeyRange, Trim};
use gleaner_shared_fs::Storage;

use self::sieve::Sieve;
use crate::input::Reads;

pub use form::Form;
pub(crate) use parquet::Overlaps;

const WINDOW_ROWS: usize = 8192;

/// What is read from a table.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The output's columns, then those that only `predicates` need.
    pub columns: SchemaRef,
    /// Over `columns`, in the order in which they must be tried. None is volatile.
    pub predicates: Vec<Arc<dyn PhysicalExpr>>,
    pub encoding: Encoding,
    /// The export that the files are in.
    pub export: Option<String>,
}

impl Scan {
    /// The share of the first rows of a file's first split that pass the predicates.
    pub async fn sample_selectivity(&self, storage: &Storage, file: &FileSplits) -> Result<f64> {
        match (self.encoding, file.splits.first()) {
            (Encoding::Parquet, Some(&split)) => parquet::sample_selectivity(storage, self, &file.file, split).await,
            (Encoding::Records, _) => records::sample_selectivity(storage, self, file).await,
            _ => internal_err!("{:?} cannot be sampled", self.encoding),
        }
    }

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
            Encoding::Records => records::read(files, far, sieve()?, reads, records::windows),
            Encoding::Rejects => records::read(files, far, sieve()?, reads, rejects::windows),
            Encoding::Findings => findings::read(files, far, reads, output),
            Encoding::Files => files::read(self, files, far, key_filters, reads, output)?,
        })
    }
}
