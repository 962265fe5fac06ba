//! A piece in the spool, and its reading from wherever it is.

use std::{iter, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use memmap2::{Mmap, UncheckedAdvice};

use super::shelf::Bundle;
use crate::{Result, bucket::wait};

const READS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Stored {
    pub bucket: u32,
    pub rows: u64,
    pub(super) place: Place,
}

#[derive(Clone)]
pub(super) enum Place {
    Memory(Bytes),
    Disk(Arc<Mmap>, Range<usize>),
    Shelf(Arc<Bundle>, Range<u64>),
}

struct Mapped {
    map: Arc<Mmap>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.map[self.range.clone()]
    }
}

impl Drop for Mapped {
    /// Pages that have been read would otherwise count as the process's memory until the end.
    fn drop(&mut self) {
        // SAFETY: the map is a read-only view of a file, so its pages come back unchanged.
        _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, self.range.start, self.range.len()) };
    }
}

impl Stored {
    /// Stands in for a piece of a stage that has not been run.
    pub fn pretended(bucket: u32, rows: u64) -> Self {
        Self { bucket, rows, place: Place::Memory(Bytes::new()) }
    }
}

/// The bytes of each piece, in order. It never waits for a bucket on the calling thread.
pub fn read(pieces: impl IntoIterator<Item = Stored, IntoIter: Send + 'static>) -> BoxStream<'static, Result<Bytes>> {
    let mut places = pieces.into_iter().map(|piece| piece.place).peekable();
    let runs = iter::from_fn(move || {
        Some(match places.next()? {
            Place::Memory(bytes) => ready(Ok(vec![bytes])).left_future(),
            Place::Disk(map, range) => ready(Ok(vec![Bytes::from_owner(Mapped { map, range })])).left_future(),
            Place::Shelf(bundle, range) => {
                let mut ranges = vec![range];
                let is_beside = |place: &Place| matches!(place, Place::Shelf(next, _) if Arc::ptr_eq(next, &bundle));
                while let Some(Place::Shelf(_, range)) = places.next_if(is_beside) {
                    ranges.push(range);
                }
                bundle.read(ranges).right_future()
            }
        })
    });
    stream::iter(runs).buffered(READS_AT_ONCE).map_ok(|run| stream::iter(run).map(Ok)).try_flatten().boxed()
}

/// Likewise, for code that cannot await. Not for the thread that serves the network.
pub fn read_blocking(
    pieces: impl IntoIterator<Item = Stored, IntoIter: Send + 'static>,
) -> impl Iterator<Item = Result<Bytes>> {
    let mut contents = read(pieces);
    iter::from_fn(move || wait(contents.next()))
}
