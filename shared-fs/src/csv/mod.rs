//! CSV files. Every field is first read as text, and a column gets a type only if all of the
//! file's values have it, so nothing is lost to a guess.

mod header;
mod types;

use std::sync::Arc;

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    csv::{ReaderBuilder, reader::Format},
    datatypes::{DataType, Field, Schema, SchemaRef},
    error::ArrowError,
};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};

pub use types::{convert, widen};

use crate::{Error, OpenFile, Result, read_ahead};

const READ_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 8192;

/// What the user has said of a file's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub delimiter: Option<u8>,
    pub header: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { delimiter: None, header: true }
    }
}

/// A file's separator and its columns, all as text.
pub struct Layout {
    format: Format,
    /// What has been read of the records, below any title.
    head: Bytes,
    pub schema: SchemaRef,
}

impl Layout {
    pub async fn read(file: &OpenFile, options: Options) -> Result<Self> {
        let head = file.read(0..READ_BYTES.min(file.version().size.0)).await?;
        let header = header::find(&head, options).ok_or_else(|| malformed(file, "it is empty"))?;
        if header.fields.as_slice().contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(malformed(file, "its first record is not UTF-8 text"));
        }
        let format = Format::default().with_header(options.header).with_delimiter(header.delimiter);
        let mut fields: Vec<Field> = Vec::new();
        for (position, field) in header.fields.iter().enumerate() {
            let mut name = field.trim().to_owned();
            if name.is_empty() || !options.header {
                name = format!("column_{}", position + 1);
            }
            while fields.iter().any(|earlier| *earlier.name() == name) {
                name = format!("{name}_{}", position + 1);
            }
            fields.push(Field::new(name, DataType::Utf8View, true));
        }
        Ok(Self { format, head: head.slice(header.offset as usize..), schema: Arc::new(Schema::new(fields)) })
    }

    /// All records of the file, as text.
    pub fn records(&self, file: Arc<OpenFile>) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let builder = ReaderBuilder::new(self.schema.clone()).with_format(self.format.clone());
        let (size, source) = (file.version().size.0, file.clone());
        let loads = (READ_BYTES..size).step_by(READ_BYTES as usize).map(move |start| {
            let file = source.clone();
            Ok((READ_BYTES, async move { file.read(start..size.min(start + READ_BYTES)).await }))
        });
        let blocks = read_ahead(file.is_far(), stream::iter(loads)).fuse();
        let start = (builder.with_batch_size(BATCH_ROWS).build_decoder(), self.head.clone(), blocks, file);
        stream::try_unfold(start, |(mut decoder, mut unread, mut blocks, file)| async move {
            while decoder.capacity() > 0 {
                if unread.is_empty() {
                    unread = blocks.try_next().await?.unwrap_or_default();
                }
                // An empty buffer tells the decoder that the file has ended.
                match decoder.decode(&unread).map_err(|cause| malformed(&file, cause))? {
                    0 => break,
                    used => unread = unread.slice(used..),
                }
            }
            let batch = decoder
                .flush()
                .and_then(|batch| batch.map(without_blanks).transpose())
                .map_err(|cause| malformed(&file, cause))?;
            Ok(batch.map(|batch| (batch, (decoder, unread, blocks, file))))
        })
    }
}

/// Spreadsheets save an empty row as separators alone.
fn without_blanks(records: RecordBatch) -> std::result::Result<RecordBatch, ArrowError> {
    let filled: Option<Vec<_>> =
        records.columns().iter().map(|column| column.nulls().map(|nulls| nulls.inner().clone())).collect();
    match filled.filter(|columns| columns.len() > 1).and_then(|columns| columns.into_iter().reduce(|a, b| &a | &b)) {
        Some(filled) => filter_record_batch(&records, &BooleanArray::new(filled, None)),
        None => Ok(records),
    }
}

/// A file's typed columns and its number of rows, from reading all of it.
pub async fn survey(file: OpenFile, options: Options) -> Result<(Schema, u64)> {
    let layout = Layout::read(&file, options).await?;
    let mut types = vec![DataType::Null; layout.schema.fields().len()];
    let mut rows = 0;
    let mut records = std::pin::pin!(layout.records(Arc::new(file)));
    while let Some(batch) = records.try_next().await? {
        rows += batch.num_rows() as u64;
        for (so_far, column) in types.iter_mut().zip(batch.columns()) {
            if *so_far != DataType::Utf8View {
                *so_far = widen(so_far, &types::narrowest(column));
            }
        }
    }
    let fields = layout.schema.fields().iter().zip(types).map(|(field, kind)| Field::new(field.name(), kind, true));
    Ok((Schema::new(fields.collect::<Vec<_>>()), rows))
}

fn malformed(file: &OpenFile, cause: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!("cannot read {} as CSV: {cause}", file.version().path))
}
