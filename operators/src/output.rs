//! Turns a unit's batches into pieces for the spool.

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::{concat_batches, take_record_batch},
    error::ArrowError,
};
use gleaner_protocol::{ByteCount, OutputSpec, Piece};
use gleaner_shared_fs::{parts, spool, write::ROW_GROUP_ROWS};

use crate::{buckets, coalesce::BATCH_BYTES, volume::slices};

/// Pieces are the atoms of later stages, so they stay small; but each has a fixed cost.
const PIECE_ROWS: usize = 32 << 10;
const HELD_BYTES: usize = 24 << 20;

pub(crate) struct Output<'a> {
    spec: &'a OutputSpec,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// Of all the rows that it has been given, as Arrow.
    pub(crate) volume: ByteCount,
}

impl<'a> Output<'a> {
    pub(crate) fn new(spec: &'a OutputSpec) -> Self {
        Self { spec, held: Vec::new(), rows: 0, bytes: 0, volume: ByteCount(0) }
    }

    /// Takes a batch, and gives pieces once enough is held.
    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<Vec<Piece>, ArrowError> {
        let (most_rows, most_bytes) = match self.spec {
            OutputSpec::Rows => (PIECE_ROWS, BATCH_BYTES),
            OutputSpec::Buckets(bucketing) => (PIECE_ROWS * bucketing.rule.buckets().min(8), HELD_BYTES),
            OutputSpec::File(_) => (ROW_GROUP_ROWS, HELD_BYTES),
        };
        let mut pieces = Vec::new();
        for (slice, bytes) in slices(batch, BATCH_BYTES) {
            if self.rows + slice.num_rows() > most_rows || self.bytes >= most_bytes {
                pieces.extend(self.flush()?);
            }
            (self.rows, self.bytes) = (self.rows + slice.num_rows(), self.bytes + bytes);
            self.volume += bytes.into();
            self.held.push(slice);
        }
        Ok(pieces)
    }

    pub(crate) fn flush(&mut self) -> Result<Vec<Piece>, ArrowError> {
        let Self { spec, held, rows, .. } =
            std::mem::replace(self, Self { volume: self.volume, ..Self::new(self.spec) });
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
