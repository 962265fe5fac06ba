//! Where a file's bytes come from.

use std::ops::Range;

use bytes::Bytes;

use crate::Result;

/// One version of one file. Calls may block.
pub trait Source: Send + Sync {
    /// The file, as messages name it.
    fn name(&self) -> &str;

    fn size(&self) -> u64;

    /// All of `range`, which lies within the file. A failure is an [`Error::Source`](crate::Error::Source).
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

/// A file that has been fetched whole.
pub struct InMemory {
    pub name: String,
    pub bytes: Bytes,
}

impl Source for InMemory {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.bytes.slice(range.start as usize..range.end as usize))
    }
}
