//! What a finished stage leaves in the spool.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{Schema, SchemaRef},
};
use bytes::Bytes;
use datafusion::error::Result;
use futures::{Stream, TryStreamExt};
use gleaner_operators::external;
use gleaner_protocol::{BucketRule, ByteCount, OutputSpec, StageId};
use gleaner_shared_fs::spool::{self, Object, Stored};

/// Dropping it frees its part of the spool.
pub struct Spooled {
    pub id: StageId,
    pub schema: SchemaRef,
    /// In order of bucket, then of unit, then as written.
    pub pieces: Vec<Stored>,
    pub bytes: ByteCount,
    pub(super) rule: Option<BucketRule>,
    /// `None` if the stage has not really been run.
    objects: Option<Vec<Object>>,
}

impl Spooled {
    pub(super) fn new(id: StageId, planned: SchemaRef, output: &OutputSpec, objects: Vec<Object>) -> Self {
        let mut fields = planned.fields().to_vec();
        fields.truncate(output.bucketing().map_or(usize::MAX, |bucketing| bucketing.kept as usize));
        let mut pieces: Vec<_> = objects.iter().flat_map(Object::pieces).cloned().collect();
        pieces.sort_by_key(|piece| piece.bucket);
        Self {
            id,
            schema: Arc::new(Schema::new(fields)),
            pieces,
            bytes: objects.iter().map(Object::size).sum(),
            rule: output.bucketing().map(|bucketing| bucketing.rule.clone()),
            objects: Some(objects),
        }
    }

    pub(super) fn pretend(self, rows: f64, bytes: f64) -> Self {
        const PIECES: usize = 64;
        let count = self.rule.as_ref().map_or((rows as usize).clamp(1, PIECES), BucketRule::buckets) as u32;
        let buckets = (0..count).map(|index| if self.rule.is_some() { index } else { 0 });
        let pieces = buckets.map(|bucket| Stored::pretended(bucket, (rows / f64::from(count)).ceil() as u64)).collect();
        Self { pieces, bytes: ByteCount(bytes as u64), objects: None, ..self }
    }

    pub fn rows(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub(super) fn is_pretended(&self) -> bool {
        self.objects.is_none()
    }

    pub fn data(&self) -> impl Iterator<Item = Result<Bytes>> {
        let pieces = if self.is_pretended() { Vec::new() } else { self.pieces.clone() };
        spool::read_blocking(pieces).map(|piece| piece.map_err(external))
    }

    pub fn read(&self) -> impl Stream<Item = Result<Bytes>> + Unpin + use<> {
        spool::read(if self.is_pretended() { Vec::new() } else { self.pieces.clone() }).map_err(external)
    }

    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        self.data().map(|piece| Ok(spool::decode(piece?)?)).collect()
    }

    pub(super) fn column(&self, index: usize) -> Result<Vec<ArrayRef>> {
        self.data().map(|piece| Ok(spool::decode_column(piece?, index)?)).collect()
    }
}

impl fmt::Debug for Spooled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the output of stage {}", self.id)
    }
}
