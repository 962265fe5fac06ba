//! A piece's bytes: one Arrow IPC stream.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions},
    buffer::Buffer,
    datatypes::{DataType, SchemaRef},
    error::ArrowError,
    ipc::{
        CompressionType,
        reader::{StreamDecoder, StreamReader},
        writer::{IpcWriteOptions, StreamWriter},
    },
};
use bytes::Bytes;

/// Fewer rows than this are not worth compressing.
const COMPRESSED_ROWS: usize = 512;

pub fn encode(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Bytes, ArrowError> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let compression = (rows >= COMPRESSED_ROWS).then_some(CompressionType::LZ4_FRAME);
    let options = IpcWriteOptions::default().try_with_compression(compression)?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
    for batch in batches {
        let columns = batch.columns().iter().map(compact).collect();
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        writer.write(&RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)?;
    }
    let mut bytes = writer.into_inner()?;
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

/// A piece's batches. One with no rows gives one empty batch, which carries the schema.
pub fn decode(piece: Bytes) -> Result<Vec<RecordBatch>, ArrowError> {
    let (mut decoder, mut buffer) = (StreamDecoder::new(), Buffer::from(piece));
    let mut batches = Vec::new();
    while !buffer.is_empty() {
        batches.extend(decoder.decode(&mut buffer)?);
    }
    decoder.finish()?;
    if batches.is_empty() {
        batches.extend(decoder.schema().map(RecordBatch::new_empty));
    }
    Ok(batches)
}

/// One column of each of a piece's batches. The others are not decompressed.
pub fn decode_column(piece: Bytes, index: usize) -> Result<Vec<ArrayRef>, ArrowError> {
    StreamReader::try_new(&piece[..], Some(vec![index]))?.map(|batch| Ok(batch?.column(0).clone())).collect()
}

/// IPC writes every buffer that a view array points into, however little of it is used.
fn compact(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => column.clone(),
    }
}
