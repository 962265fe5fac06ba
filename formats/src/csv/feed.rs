//! A file's text, a block at a time.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bytes::{Buf, Bytes};

use super::dialect::lines;
use crate::{Error, Result, Source, coding::Coding};

const MOST_RECORD_BYTES: usize = 64 << 20;
const BLOCK_BYTES: u64 = 8 << 20;
/// What is read of a file's head, or past a stretch's end, at first.
const STEP_BYTES: u64 = 32 << 10;

pub(super) struct Feed {
    pub(super) source: Arc<dyn Source>,
    /// It starts a line.
    pub(super) text: Bytes,
    /// Of the start of `text`.
    pub(super) position: u64,
    pub(super) line: u64,
    /// Whether nothing follows `text`.
    pub(super) is_last: bool,
    /// How far the text is likely to be needed, and how far it may be read.
    needed: u64,
    end: u64,
    /// `None` for a plain file.
    decoded: Option<Box<dyn Read + Send>>,
}

impl Feed {
    /// From the start of `needed`, on `line`. A plain file is taken to stop at `end`.
    pub(super) fn new(
        source: &Arc<dyn Source>,
        coding: &Coding,
        needed: Range<u64>,
        end: u64,
        line: u64,
    ) -> Result<Self> {
        let mut decoded = (!coding.is_plain()).then(|| coding.open(source, 0)).transpose()?;
        if let Some(decoded) = &mut decoded {
            io::copy(&mut decoded.take(needed.start), &mut io::sink())
                .map_err(|cause| Error::of_io(&**source, cause))?;
        }
        let (source, text, position) = (source.clone(), Bytes::new(), needed.start);
        let mut feed = Self { source, text, position, line, is_last: false, needed: needed.end, end, decoded };
        feed.extend()?;
        Ok(feed)
    }

    pub(super) fn extend(&mut self) -> Result<()> {
        if self.text.len() >= MOST_RECORD_BYTES {
            let cause = format!("a record is longer than {} MiB; is a quote left open?", MOST_RECORD_BYTES >> 20);
            return Err(Error::at_line(&*self.source, self.line, cause));
        }
        let from = self.position + self.text.len() as u64;
        let count = match self.needed.saturating_sub(from).min(BLOCK_BYTES) {
            0 => STEP_BYTES.max(self.text.len() as u64),
            needed => needed,
        };
        let count = count.min((MOST_RECORD_BYTES - self.text.len()) as u64);
        if let Some(decoded) = &mut self.decoded {
            let mut text = self.text.to_vec();
            let read =
                decoded.take(count).read_to_end(&mut text).map_err(|cause| Error::of_io(&*self.source, cause))?;
            (self.text, self.is_last) = (text.into(), (read as u64) < count);
        } else {
            let to = self.end.min(from + count);
            let more = if from < to { self.source.read(from..to)? } else { Bytes::new() };
            self.text = if self.text.is_empty() { more } else { [&self.text[..], &more].concat().into() };
            self.is_last = to == self.end;
        }
        Ok(())
    }

    /// Moves past whole lines, which hold `lines` line ends.
    pub(super) fn advance(&mut self, bytes: usize, lines: u64) {
        self.text.advance(bytes);
        self.position += bytes as u64;
        self.line += lines;
    }

    pub(super) fn pass(&mut self, bytes: usize) {
        self.advance(bytes, lines(&self.text[..bytes]));
    }

    /// The length of the next line, with its end: 0 after the last.
    pub(super) fn line_bytes(&mut self) -> Result<usize> {
        loop {
            match super::dialect::next_line(&self.text, 0, self.is_last) {
                Some(bytes) => return Ok(bytes),
                None => self.extend()?,
            }
        }
    }
}
