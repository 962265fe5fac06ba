//! Batches as messages that any client will take.

use arrow::{
    array::{Array, RecordBatch},
    datatypes::Schema,
    error::ArrowError,
    ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions},
};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;

use super::{Result, status::internal};

const USUAL_BYTES: usize = 1 << 20;
/// gRPC's usual limit is 4 MiB. Only a single row goes past this.
const MOST_BYTES: usize = 3 << 20;

pub(super) fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))
        .map(|message| message.0)
        .map_err(internal)
}

pub(super) fn schema_message(schema: &Schema) -> FlightData {
    SchemaAsIpc::new(schema, &IpcWriteOptions::default()).into()
}

/// The batch holds no dictionary.
pub(super) fn messages(batch: RecordBatch) -> std::result::Result<Vec<FlightData>, ArrowError> {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    let mut messages = Vec::new();
    cut(&batch, sizes.sum::<std::result::Result<usize, _>>()?, &mut messages)?;
    Ok(messages)
}

/// Rows may differ in size, so a part that proves too large is cut again.
fn cut(batch: &RecordBatch, bytes: usize, into: &mut Vec<FlightData>) -> std::result::Result<(), ArrowError> {
    let (all, options) = (batch.num_rows(), IpcWriteOptions::default());
    let rows = all.div_ceil(bytes.div_ceil(USUAL_BYTES).max(1)).max(1);
    for part in (0..all).step_by(rows).map(|start| batch.slice(start, rows.min(all - start))) {
        let (mut dictionaries, mut context) = (DictionaryTracker::new(false), IpcWriteContext::default());
        let (_, encoded) = IpcDataGenerator::default().encode(&part, &mut dictionaries, &options, &mut context)?;
        match encoded.arrow_data.len() {
            bytes if bytes > MOST_BYTES && part.num_rows() > 1 => cut(&part, bytes, into)?,
            _ => into.push(encoded.into()),
        }
    }
    Ok(())
}
