//! A piece's bytes: one Arrow IPC stream.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    buffer::Buffer,
    datatypes::{DataType, Field, Schema},
    error::ArrowError,
    ipc::{
        CompressionType, MetadataVersion,
        reader::{StreamDecoder, StreamReader},
        writer::{IpcWriteOptions, StreamWriter},
    },
};
use bytes::Bytes;

use super::narrow::{narrow, widen, widen_to};

/// Fewer rows than this are not worth compressing.
const COMPRESSED_ROWS: usize = 128;
const ALIGNMENT: usize = 16;

pub fn encode(batch: &RecordBatch) -> Result<Bytes, ArrowError> {
    let batch = map_columns(batch, narrow)?;
    let compression = (batch.num_rows() >= COMPRESSED_ROWS).then_some(CompressionType::LZ4_FRAME);
    let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options.try_with_compression(compression)?)?;
    writer.write(&batch)?;
    let mut bytes = writer.into_inner()?;
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

pub fn decode(piece: Bytes) -> Result<RecordBatch, ArrowError> {
    map_columns(&as_stored(piece)?, widen)
}

/// Text that is stored plainly comes as `Utf8`, for a reader that would only undo its views.
pub fn decode_without_views(piece: Bytes) -> Result<RecordBatch, ArrowError> {
    map_columns(&as_stored(piece)?, |field, column| widen_to(field, column, DataType::Utf8))
}

fn as_stored(piece: Bytes) -> Result<RecordBatch, ArrowError> {
    StreamDecoder::new().decode(&mut Buffer::from(piece))?.ok_or_else(empty)
}

/// One column of a piece. The others are not decompressed.
pub fn decode_column(piece: Bytes, index: usize) -> Result<ArrayRef, ArrowError> {
    let batch = StreamReader::try_new(&piece[..], Some(vec![index]))?.next().ok_or_else(empty)??;
    Ok(map_columns(&batch, widen)?.column(0).clone())
}

fn empty() -> ArrowError {
    ArrowError::IpcError("a piece holds no batch".into())
}

fn map_columns(
    batch: &RecordBatch,
    map: impl Fn(&Field, &ArrayRef) -> Result<(Field, ArrayRef), ArrowError>,
) -> Result<RecordBatch, ArrowError> {
    let mapped = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| map(field, column));
    let (fields, columns): (Vec<_>, _) = mapped.collect::<Result<_, _>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)
}
