//! Turns a unit's batches into pieces for the spool.

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::{concat_batches, take_record_batch},
    error::ArrowError,
};
use gleaner_protocol::{OutputSpec, Piece};
use gleaner_shared_fs::{parts, spool};

use crate::buckets;

/// Pieces are the atoms of later stages, so they stay small; but each has a fixed cost.
const PIECE_ROWS: usize = 32 << 10;
const HELD_BYTES: usize = 24 << 20;

pub(crate) struct Output<'a> {
    spec: &'a OutputSpec,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl<'a> Output<'a> {
    pub(crate) fn new(spec: &'a OutputSpec) -> Self {
        Self { spec, held: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Takes a batch, and gives pieces once enough is held.
    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<Vec<Piece>, ArrowError> {
        let most_rows = match self.spec {
            OutputSpec::Rows => PIECE_ROWS,
            OutputSpec::Buckets(bucketing) => PIECE_ROWS * bucketing.rule.buckets().min(8),
            OutputSpec::File(_) => parts::ROW_GROUP_ROWS,
        };
        let full = self.rows + batch.num_rows() > most_rows || self.bytes >= HELD_BYTES;
        let pieces = if full { self.flush()? } else { Vec::new() };
        if batch.num_rows() > 0 {
            self.rows += batch.num_rows();
            self.bytes += batch.columns().iter().map(used_bytes).sum::<usize>();
            self.held.push(batch);
        }
        Ok(pieces)
    }

    pub(crate) fn flush(&mut self) -> Result<Vec<Piece>, ArrowError> {
        let Self { spec, held, rows, .. } = std::mem::replace(self, Self::new(self.spec));
        let Some(schema) = held.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
        if let OutputSpec::File(encoding) = spec {
            return Ok(vec![Piece { bucket: 0, rows: rows as u64, data: parts::encode(*encoding, schema, &held)? }]);
        }
        let all = concat_batches(&schema, &held)?;
        drop(held);
        let Some(bucketing) = spec.bucketing() else { return Ok(vec![piece(0, &all)?]) };
        let kept = all.project(&(0..bucketing.kept as usize).collect::<Vec<_>>())?;
        let filled = (0..).zip(buckets::members(bucketing, &all)?).filter(|(_, rows)| !rows.is_empty());
        filled
            .map(|(bucket, rows)| match kept.num_columns() {
                0 => piece(bucket, &kept.slice(0, rows.len())),
                _ => piece(bucket, &take_record_batch(&kept, &UInt32Array::from(rows))?),
            })
            .collect()
    }
}

fn piece(bucket: u32, batch: &RecordBatch) -> Result<Piece, ArrowError> {
    Ok(Piece { bucket, rows: batch.num_rows() as u64, data: spool::encode(batch)? })
}

/// Leaves out the parts of shared buffers that the array does not point to.
fn used_bytes(column: &ArrayRef) -> usize {
    match column.as_string_view_opt() {
        Some(text) => text.views().inner().len() + text.total_buffer_bytes_used(),
        None => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size()),
    }
}
