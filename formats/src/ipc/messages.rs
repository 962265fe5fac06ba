//! What the footer and the messages of Arrow IPC say of themselves, read without the bodies.

use std::{ops::Range, sync::Arc};

use arrow::{
    datatypes::Schema,
    ipc::{self, Block, convert::try_fb_to_schema, reader::read_footer_length, root_as_footer, root_as_message},
};
use bytes::{Buf, Bytes};

use crate::{Error, Result, Source, typed::damaged};

const CONTINUATION: [u8; 4] = [0xff; 4];
/// Holds most headers, and several whole batches if they are tiny.
const HEADER_BYTES: u64 = 8 << 10;

pub(super) fn within(source: &dyn Source, start: u64, length: u64) -> Result<Range<u64>> {
    let end = start.checked_add(length).filter(|&end| end <= source.size());
    Ok(start..end.ok_or_else(|| damaged(source, "it is cut short"))?)
}

fn schema(source: &dyn Source, stored: Option<ipc::Schema>) -> Result<Schema> {
    let stored = stored.ok_or_else(|| damaged(source, "it has no schema"))?;
    if !stored.endianness().equals_to_target_endianness() {
        return Err(Error::malformed(source, "it was written in the other byte order"));
    }
    try_fb_to_schema(stored).map_err(|cause| damaged(source, cause))
}

/// With where each message starts.
pub(super) struct Footer {
    pub(super) schema: Schema,
    pub(super) dictionaries: Vec<u64>,
    pub(super) batches: Vec<u64>,
}

impl Footer {
    pub(super) fn read(source: &dyn Source) -> Result<Self> {
        let mut tail = [0; 10];
        let end = source.size().saturating_sub(tail.len() as u64);
        source.read(within(source, end, tail.len() as u64)?)?.copy_to_slice(&mut tail);
        let start = read_footer_length(tail).ok().and_then(|length| end.checked_sub(length as u64));
        let bytes = source.read(start.ok_or_else(|| damaged(source, "it is cut short"))?..end)?;
        let footer = root_as_footer(&bytes).map_err(|_| damaged(source, "its footer cannot be decoded"))?;
        let start = |block: &Block| block.offset() as u64;
        let mut batches: Vec<_> = footer.recordBatches().into_iter().flatten().map(start).collect();
        batches.sort_unstable();
        let dictionaries = footer.dictionaries().into_iter().flatten().map(start).collect();
        Ok(Self { schema: schema(source, footer.schema())?, dictionaries, batches })
    }
}

pub(super) struct Message {
    pub(super) bytes: Range<u64>,
    /// Where in the file its body starts.
    pub(super) body: u64,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Schema(Schema),
    /// With where each buffer lies in the body, and how many buffers of text each view has.
    Batch {
        rows: u32,
        buffers: Vec<ipc::Buffer>,
        variadic: Vec<i64>,
    },
    Other,
}

impl Message {
    pub(super) fn block(&self) -> Block {
        Block::new(self.bytes.start as i64, (self.body - self.bytes.start) as i32, (self.bytes.end - self.body) as i64)
    }
}

pub(super) struct Messages {
    source: Arc<dyn Source>,
    offset: u64,
    held: Bytes,
}

impl Messages {
    pub(super) fn new(source: &Arc<dyn Source>) -> Self {
        Self { source: source.clone(), offset: 0, held: Bytes::new() }
    }

    fn read(&mut self, start: u64, length: u64) -> Result<Bytes> {
        let end = within(&*self.source, start, length)?.end;
        if start < self.offset || end > self.offset + self.held.len() as u64 {
            self.held = self.source.read(start..end.max(self.source.size().min(start + HEADER_BYTES)))?;
            self.offset = start;
        }
        Ok(self.held.slice((start - self.offset) as usize..(end - self.offset) as usize))
    }

    /// A stream's schema, and where it ends.
    pub(super) fn schema(&mut self) -> Result<(Schema, u64)> {
        match self.at(0)? {
            Some(Message { kind: Kind::Schema(schema), bytes, .. }) => Ok((schema, bytes.end)),
            _ => Err(damaged(&*self.source, "it has no schema")),
        }
    }

    /// One that is known to be there.
    pub(super) fn listed(&mut self, start: u64) -> Result<Message> {
        self.at(start)?.ok_or_else(|| damaged(&*self.source, "a batch is missing"))
    }

    /// `None` at the end of a stream.
    pub(super) fn at(&mut self, start: u64) -> Result<Option<Message>> {
        if start == self.source.size() {
            return Ok(None);
        }
        // Files from before Arrow 0.15 have no continuation mark.
        let at = if self.read(start, 4)?[..] == CONTINUATION { start + 4 } else { start };
        let length = u64::from(self.read(at, 4)?.get_u32_le());
        if length == 0 {
            return Ok(None);
        }
        let (bytes, source, body) = (self.read(at + 4, length)?, &*self.source, at + 4 + length);
        let broken = || damaged(source, "a batch's header cannot be decoded");
        let header = root_as_message(&bytes).map_err(|_| broken())?;
        let kind = match (header.header_as_record_batch(), header.header_as_schema()) {
            (Some(batch), _) => Kind::Batch {
                rows: batch.length().try_into().map_err(|_| broken())?,
                buffers: batch.buffers().into_iter().flatten().copied().collect(),
                variadic: batch.variadicBufferCounts().into_iter().flatten().collect(),
            },
            (_, stored @ Some(_)) => Kind::Schema(schema(source, stored)?),
            _ => Kind::Other,
        };
        Ok(Some(Message { bytes: start..within(source, body, header.bodyLength() as u64)?.end, body, kind }))
    }
}
