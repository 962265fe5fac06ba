//! What plans need of Parquet footers. A parsed footer is far larger, so a run of files with the
//! same columns keeps only this, a column at a time.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::concat,
    datatypes::{Field, SchemaRef},
};
use datafusion::error::Result;
use gleaner_protocol::FileVersion;
use gleaner_shared_fs::{Bounds, Footer};

use super::{Content, Outcome, Surveyed, Surveyor, share::in_batches};
use crate::external;

/// A dictionary this small is taken to hold all of a column's values.
const COMPLETE_DICTIONARY_BYTES: i64 = 32 << 10;

/// The row groups of one file.
#[derive(Debug)]
pub struct Groups {
    run: Arc<Run>,
    /// Among the run's.
    pub range: Range<usize>,
}

#[derive(Debug)]
struct Run {
    schema: SchemaRef,
    rows: Vec<u64>,
    columns: HashMap<String, Chunks>,
}

/// One column of each row group of a run.
#[derive(Debug)]
pub struct Chunks {
    pub stored_bytes: Vec<u64>,
    pub decoded_bytes: Vec<u64>,
    /// At most how many values it has, if its first dictionary tells.
    pub values: Option<f64>,
    pub bounds: Option<Bounds>,
}

impl Groups {
    pub fn schema(&self) -> &SchemaRef {
        &self.run.schema
    }

    pub fn rows(&self) -> &[u64] {
        &self.run.rows[self.range.clone()]
    }

    /// To be indexed by `range`.
    pub fn chunks(&self, column: &str) -> Option<&Chunks> {
        self.run.columns.get(column)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        const CHUNK_BYTES: usize = 64;
        self.range.len() * self.run.columns.len() * CHUNK_BYTES
    }

    /// One for each of `footers`.
    pub(crate) fn of(footers: &[Arc<Footer>]) -> Result<Vec<Arc<Surveyed>>> {
        let mut files = Vec::new();
        for footers in footers.chunk_by(|a, b| a.schema().fields() == b.schema().fields()) {
            let schema = footers[0].schema().clone();
            let groups = footers.iter().flat_map(|footer| footer.parquet().row_groups());
            let rows = groups.map(|group| group.num_rows().max(0) as u64).collect();
            // Of two columns with one name, the first is read.
            let columns = schema.fields().iter().enumerate().rev();
            let columns = columns.map(|(root, field)| Ok((field.name().clone(), Chunks::of(footers, root, field)?)));
            let (run, mut end) = (Arc::new(Run { columns: columns.collect::<Result<_>>()?, schema, rows }), 0);
            for footer in footers {
                let range = end..end + footer.parquet().num_row_groups();
                end = range.end;
                let content = Content::Parquet(Self { run: run.clone(), range });
                files.push(Arc::new(Surveyed { version: footer.version.clone(), content }));
            }
        }
        Ok(files)
    }
}

impl Chunks {
    fn of(footers: &[Arc<Footer>], root: usize, field: &Field) -> Result<Self> {
        let mut chunks = Self { stored_bytes: Vec::new(), decoded_bytes: Vec::new(), values: None, bounds: None };
        for footer in footers {
            let leaves = footer.leaves(root);
            for group in footer.parquet().row_groups() {
                // A damaged footer may give any size.
                let sum = |sizes: &mut dyn Iterator<Item = i64>| sizes.fold(0, i64::saturating_add).max(0) as u64;
                let leaves = || leaves.iter().map(|&leaf| group.column(leaf));
                let stored = sum(&mut leaves().map(|leaf| leaf.compressed_size()));
                let mut decoded =
                    leaves().map(|leaf| leaf.unencoded_byte_array_data_bytes().unwrap_or(leaf.uncompressed_size()));
                if chunks.stored_bytes.is_empty()
                    && let Some(leaf) = leaves().next().filter(|leaf| leaf.num_values() > COMPLETE_DICTIONARY_BYTES)
                    && let Some(start) = leaf.dictionary_page_offset()
                    && let bytes @ 1..COMPLETE_DICTIONARY_BYTES = leaf.data_page_offset().saturating_sub(start)
                {
                    chunks.values = Some((bytes as f64 / 4.0).max(1.0));
                }
                chunks.stored_bytes.push(stored.min(footer.version.size.0));
                chunks.decoded_bytes.push(sum(&mut decoded));
            }
        }
        if !field.data_type().is_nested() {
            let parts = footers.iter().map(|footer| footer.bounds(field, 0..footer.parquet().num_row_groups()));
            let all = Self::join(&parts.collect::<Vec<_>>())?;
            chunks.bounds = Some(Bounds { min: compact(all.min), max: compact(all.max), ..all });
        }
        Ok(chunks)
    }

    /// There must be at least one part.
    pub fn join(parts: &[Bounds]) -> Result<Bounds> {
        let all = |part: fn(&Bounds) -> &dyn Array| concat(&parts.iter().map(part).collect::<Vec<_>>());
        Ok(Bounds { min: all(|b| &b.min)?, max: all(|b| &b.max)?, nulls: all(|b| &b.nulls)?.as_primitive().clone() })
    }
}

/// Views would keep every file's own buffer.
fn compact(values: ArrayRef) -> ArrayRef {
    match (values.as_string_view_opt(), values.as_binary_view_opt()) {
        (Some(text), _) => Arc::new(text.gc()),
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => values,
    }
}

impl Surveyor {
    pub(super) async fn read_footers(&self, files: Vec<FileVersion>) -> Result<Vec<Outcome>> {
        let far = files.iter().any(|file| !self.storage.is_mounted(file));
        let read = |files: Vec<FileVersion>| {
            let storage = self.storage.clone();
            async move {
                let mut footers = Vec::new();
                for file in &files {
                    footers.push(storage.open_parquet(file, None).await.map(|(_, footer)| footer).map_err(external));
                }
                let mut sound = Groups::of(&footers.iter().flatten().cloned().collect::<Vec<_>>())?.into_iter();
                Ok(footers.into_iter().filter_map(|footer| footer.map(|_| sound.next()).transpose()).collect())
            }
        };
        in_batches(files, far, read).await
    }
}
