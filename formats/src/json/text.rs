//! A moving view of a file's text, which knows its lines.

use std::{io::Read, sync::Arc};

use bytes::Bytes;
use memchr::memchr_iter;

use crate::{Error, Result, STRETCH_BYTES, Source, coding::Coding};

const MOST_RECORD_BYTES: usize = 256 << 20;
/// What is read past the end of a stretch, for its last record.
const SLACK_BYTES: u64 = 16 << 10;

pub(super) struct Text {
    pub(super) source: Arc<dyn Source>,
    pub(super) bytes: Bytes,
    /// The first of `bytes` that is still wanted.
    pub(super) at: usize,
    /// Whether the text ends with `bytes`.
    pub(super) is_all: bool,
    /// `None` for a plain file, which is read by its ranges with no copy.
    decoded: Option<Box<dyn Read + Send>>,
    /// Of `bytes`, in the text.
    offset: u64,
    /// No record that starts here or later is wanted.
    end: u64,
    /// A place among `bytes`, and its line.
    counted: (usize, u64),
}

impl Text {
    pub(super) fn open(source: &Arc<dyn Source>, coding: &Coding, from: u64, end: u64, line: u64) -> Result<Self> {
        let (decoded, offset, end) = match coding.is_plain() {
            true => (None, from.max(coding.mark_bytes), end),
            false => (Some(coding.open(source, 0)?), 0, u64::MAX),
        };
        let (source, bytes) = (source.clone(), Bytes::new());
        Ok(Self { source, bytes, at: 0, is_all: false, decoded, offset, end, counted: (0, line) })
    }

    pub(super) fn position(&self) -> u64 {
        self.offset + self.at as u64
    }

    pub(super) fn is_past_end(&self) -> bool {
        self.position() >= self.end
    }

    pub(super) fn line(&mut self) -> u64 {
        self.line_of(self.at)
    }

    /// The places that are asked about only move forward.
    pub(super) fn line_of(&mut self, place: usize) -> u64 {
        let (from, line) = self.counted;
        self.counted = (place, line + lines(&self.bytes[from..place]));
        self.counted.1
    }

    pub(super) fn restart(&mut self, at: usize) {
        (self.at, self.counted) = (at, (at, 0));
    }

    /// Drops what is before `at`, and reads more.
    pub(super) fn refill(&mut self) -> Result<()> {
        let (line, from, left) = (self.line(), self.position(), &self.bytes[self.at..]);
        if left.len() > MOST_RECORD_BYTES {
            let cause = format!("a record is longer than {} MiB", MOST_RECORD_BYTES >> 20);
            return Err(Error::at_line(&*self.source, line, cause));
        }
        let more = self.end.saturating_sub(from).min(STRETCH_BYTES).max(left.len() as u64) + SLACK_BYTES;
        match &mut self.decoded {
            None => {
                let end = self.source.size().min(from + left.len() as u64 + more);
                (self.bytes, self.is_all) = (self.source.read(from..end)?, end == self.source.size());
            }
            Some(decoded) => {
                // A small file is not worth a large buffer.
                let mut bytes = Vec::with_capacity(left.len() + more.min(32 * self.source.size()) as usize);
                bytes.extend_from_slice(left);
                let read = decoded.take(more).read_to_end(&mut bytes).map_err(|it| Error::of_io(&*self.source, it))?;
                (self.bytes, self.is_all) = (bytes.into(), (read as u64) < more);
            }
        }
        (self.offset, self.at, self.counted) = (from, 0, (0, line));
        Ok(())
    }
}

pub(super) fn lines(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
