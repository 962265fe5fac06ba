//! Scans a CSV file.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::FieldRef,
};
use datafusion::{common::exec_datafusion_err, error::Result};
use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{FileSplits, FileVersion};
use gleaner_shared_fs::{
    csv::{Layout, convert},
    read_ahead,
};

use super::{
    CsvColumns,
    column::{Absent, Column, Rows},
    sieve::Sieve,
};
use crate::{external, input::Reads};

struct Text {
    text: ArrayRef,
    field: FieldRef,
    path: Arc<str>,
}

impl Column for Text {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        convert(&rows.pick(&self.text)?, self.field.data_type())
            .map_err(|cause| exec_datafusion_err!("column {} of {}: {cause}", self.field.name(), self.path))
    }
}

pub(super) fn read(
    files: Vec<FileSplits>,
    far: bool,
    csv: CsvColumns,
    sieve: Arc<Sieve>,
    reads: Arc<Reads>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let openings = stream::iter(files)
        .map(move |FileSplits { file, .. }| Ok((file.size.0, open(file, csv.clone(), sieve.clone(), reads.clone()))));
    read_ahead(far, openings).try_flatten().boxed()
}

async fn open(
    version: FileVersion,
    csv: CsvColumns,
    sieve: Arc<Sieve>,
    reads: Arc<Reads>,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let file = reads.storage.open(&version, Some(reads.clone())).map_err(external)?;
    let layout = Layout::read(&file, csv.options).await.map_err(external)?;
    reads.file_bytes.fetch_add(version.size.0, Relaxed);
    let path = Arc::<str>::from(version.path);
    Ok(layout.records(Arc::new(file)).map(move |records| {
        let records = records.map_err(external)?;
        let column = |(index, field): (usize, &FieldRef)| -> Box<dyn Column> {
            let text = match &csv.positions {
                Some(positions) => records.columns().get(positions[index] as usize),
                None => records.column_by_name(field.name()),
            };
            match text {
                Some(text) => Box::new(Text { text: text.clone(), field: field.clone(), path: path.clone() }),
                None => Box::new(Absent(field.data_type().clone())),
            }
        };
        let columns = sieve.columns.fields().iter().enumerate().map(column).collect();
        sieve.sift(&mut sieve.split(columns, false), Rows { window: 0..records.num_rows(), picked: None })
    }))
}
