//! Turns a unit's batches into pieces for the spool.

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::{concat_batches, take_record_batch},
    error::ArrowError,
};
use gleaner_protocol::{Bucketing, Piece};
use gleaner_shared_fs::spool;

use crate::hash::hash_rows;

/// Pieces are the atoms of later stages, so they stay small; but each has a fixed cost.
const PIECE_ROWS: usize = 32 << 10;
const HELD_BYTES: usize = 16 << 20;

pub(crate) struct Output<'a> {
    bucketing: Option<&'a Bucketing>,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl<'a> Output<'a> {
    pub(crate) fn new(bucketing: Option<&'a Bucketing>) -> Self {
        Self { bucketing, held: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Takes a batch, and gives pieces once enough is held.
    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<Vec<Piece>, ArrowError> {
        if batch.num_rows() > 0 {
            self.rows += batch.num_rows();
            self.bytes += batch.columns().iter().map(used_bytes).sum::<usize>();
            self.held.push(batch);
        }
        let full = self.rows >> self.bucketing.map_or(0, |bucketing| bucketing.bits) >= PIECE_ROWS;
        if full || self.bytes >= HELD_BYTES { self.flush() } else { Ok(Vec::new()) }
    }

    pub(crate) fn flush(&mut self) -> Result<Vec<Piece>, ArrowError> {
        let held = std::mem::take(&mut self.held);
        (self.rows, self.bytes) = (0, 0);
        let Some(first) = held.first() else { return Ok(Vec::new()) };
        let all = concat_batches(first.schema_ref(), &held)?;
        drop(held);
        let Some(bucketing) = self.bucketing else { return Ok(vec![piece(0, all)?]) };

        let keys: Vec<_> = bucketing.columns.iter().map(|&column| all.column(column as usize).clone()).collect();
        let mut members = vec![Vec::with_capacity((all.num_rows() * 9 / 8) >> bucketing.bits); 1 << bucketing.bits];
        for (row, hash) in (0u32..).zip(hash_rows(&keys, all.num_rows())?) {
            members[hash.unbounded_shr(64 - u32::from(bucketing.bits)) as usize].push(row);
        }
        let kept = all.project(&(0..bucketing.kept as usize).collect::<Vec<_>>())?;
        let filled = (0..).zip(members).filter(|(_, rows)| !rows.is_empty());
        filled
            .map(|(bucket, rows)| match kept.num_columns() {
                0 => piece(bucket, kept.slice(0, rows.len())),
                _ => piece(bucket, take_record_batch(&kept, &UInt32Array::from(rows))?),
            })
            .collect()
    }
}

fn piece(bucket: u32, batch: RecordBatch) -> Result<Piece, ArrowError> {
    Ok(Piece { bucket, rows: batch.num_rows() as u64, data: spool::encode(&batch.schema(), &[batch])? })
}

/// Leaves out the parts of shared buffers that the array does not point to.
fn used_bytes(column: &ArrayRef) -> usize {
    match column.as_string_view_opt() {
        Some(text) => text.views().inner().len() + text.total_buffer_bytes_used(),
        None => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size()),
    }
}
