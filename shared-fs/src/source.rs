//! An open file as the readers of `formats` take it, which do not wait but block.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use gleaner_formats::Source;
use tokio::task::spawn_blocking;

use crate::{Error, OpenFile, Result};

pub struct Fetched {
    file: OpenFile,
    /// What was read beforehand, and where it starts.
    held: (u64, Bytes),
    read_bytes: Arc<AtomicU64>,
    abandoned: AtomicBool,
}

struct Abandon(Arc<Fetched>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.abandoned.store(true, Relaxed);
    }
}

impl Fetched {
    /// Reads `ahead` at once. It and all later reads are added to `read_bytes`.
    pub async fn new(file: OpenFile, ahead: Range<u64>, read_bytes: Arc<AtomicU64>) -> Result<Self> {
        let held = (ahead.start, if ahead.is_empty() { Bytes::new() } else { file.read(ahead).await? });
        read_bytes.fetch_add(held.1.len() as u64, Relaxed);
        Ok(Self { file, held, read_bytes, abandoned: AtomicBool::new(false) })
    }

    /// Does long work on a thread of its own. If the future is dropped, the work's next read fails.
    pub async fn apart<T: Send + 'static>(
        self,
        work: impl FnOnce(&Arc<dyn Source>) -> gleaner_formats::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = Abandon(Arc::new(self));
        let source: Arc<dyn Source> = this.0.clone();
        let done = spawn_blocking(move || work(&source)).await;
        Ok(done.map_err(|_| Error::damaged(this.0.name(), "it cannot be decoded"))??)
    }
}

impl Source for Fetched {
    fn name(&self) -> &str {
        &self.file.version().path
    }

    fn size(&self) -> u64 {
        self.file.version().size.0
    }

    fn read(&self, range: Range<u64>) -> gleaner_formats::Result<Bytes> {
        let (start, held) = &self.held;
        if *start <= range.start && range.start <= range.end && range.end <= start + held.len() as u64 {
            return Ok(held.slice((range.start - start) as usize..(range.end - start) as usize));
        }
        let read = match self.abandoned.load(Relaxed) {
            true => Err(Error::unreadable(self.name(), "the query has ended")),
            false => self.file.read_blocking(range),
        };
        let read = read.inspect(|bytes| _ = self.read_bytes.fetch_add(bytes.len() as u64, Relaxed));
        read.map_err(|error| gleaner_formats::Error::Source(Box::new(error)))
    }
}

impl From<gleaner_formats::Error> for Error {
    fn from(error: gleaner_formats::Error) -> Self {
        match error {
            gleaner_formats::Error::Source(cause) => {
                cause.downcast().map_or_else(|other| Self::Unsupported(other.to_string()), |own| *own)
            }
            other => Self::Unsupported(other.to_string()),
        }
    }
}
