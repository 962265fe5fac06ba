//! Keeps the bytes of files that were read from afar, and fetches only those that it lacks.

mod record;
mod segments;

use std::{ops::Range, path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Shared, WeakShared},
    stream,
};
use gleaner_protocol::{ByteCount, Failure, FileVersion};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

use self::{
    record::{Key, checksum},
    segments::{Extent, Segments},
};
use crate::Relay;

/// An extent is read whole to check it, however little of it is wanted.
const MOST_EXTENT_BYTES: u64 = 4 << 20;
/// With the next, this bounds what one read makes the coordinator hold.
const MOST_FETCH_BYTES: u64 = 8 << 20;
const FETCHES_AT_ONCE: usize = 4;

type Fetched = Result<Vec<Bytes>, Failure>;
/// Whoever waits for a fetch also drives it, so it outlives a reader that is paused or cancelled.
type Fetch = Shared<BoxFuture<'static, Fetched>>;

/// A full or failing disk only makes it forget. What was used longest ago goes first.
pub struct Cache {
    state: Mutex<State>,
}

struct State {
    segments: Segments,
    fetches: Vec<Begun>,
}

struct Begun {
    key: Key,
    spans: Vec<Range<u64>>,
    fetch: WeakShared<BoxFuture<'static, Fetched>>,
}

/// Where one read will find its bytes.
struct Plan {
    /// For each range, what holds it, in order.
    sources: Vec<Vec<Source>>,
    /// Spans on their way, each with its fetch and its position there. Other readers' come first.
    coming: Vec<(Range<u64>, Fetch, usize)>,
    own: Vec<Fetch>,
}

enum Source {
    Held(Extent),
    /// A position in `coming`.
    Coming(usize),
}

/// One version of a file, behind a cache.
#[derive(Clone)]
pub(crate) struct Cached {
    cache: Arc<Cache>,
    origin: Arc<dyn Relay>,
    version: FileVersion,
    key: Key,
}

impl Cache {
    /// Takes up what an earlier process left in `folder`, which one process uses at a time.
    pub fn new(folder: PathBuf, cap: ByteCount) -> Self {
        Self { state: Mutex::new(State { segments: Segments::open(&folder, cap.0), fetches: Vec::new() }) }
    }
}

impl Cached {
    pub(crate) fn new(cache: Arc<Cache>, origin: Arc<dyn Relay>, version: &FileVersion) -> Self {
        let FileVersion { path, size, modified_ns, tag, footer_hash } = version;
        let hash = digest(&SHA256, format!("{} {modified_ns} {footer_hash} {tag}\0{path}", size.0).as_bytes());
        let words = hash.as_ref().as_chunks().0;
        Self { cache, origin, version: version.clone(), key: [words[0], words[1]].map(u64::from_le_bytes) }
    }

    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Fetched {
        let Plan { sources, coming, own } = self.plan(ranges);
        stream::iter(own).buffer_unordered(FETCHES_AT_ONCE).map_ok(drop).try_collect::<()>().await?;
        let mut contents = Vec::with_capacity(ranges.len());
        for (range, sources) in ranges.iter().zip(sources) {
            let (mut parts, mut at) = (Vec::new(), range.start);
            for source in sources {
                let (span, found) = match source {
                    Source::Held(extent) => (extent.span.clone(), extent.read()),
                    Source::Coming(index) => {
                        let (span, fetch, position) = coming[index].clone();
                        (span, fetch.await.ok().map(|mut fetched| fetched.swap_remove(position)))
                    }
                };
                let bytes = match found {
                    Some(bytes) => bytes,
                    // It was damaged or evicted, or another reader failed to fetch it.
                    None => self.clone().fetch(vec![span.clone()]).await?.remove(0),
                };
                let end = span.end.min(range.end);
                parts.push(bytes.slice((at - span.start) as usize..(end - span.start) as usize));
                at = end;
            }
            contents.push(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() });
        }
        Ok(contents)
    }

    fn plan(&self, ranges: &[Range<u64>]) -> Plan {
        let mut state = self.cache.state.lock();
        let mut coming = Vec::new();
        state.fetches.retain(|begun| {
            let Some(fetch) = begun.fetch.upgrade() else { return false };
            if begun.key == self.key {
                coming.extend(begun.spans.iter().cloned().zip(0..).map(|(span, at)| (span, fetch.clone(), at)));
            }
            true
        });
        let mut spans: Vec<_> = coming.iter().map(|(span, ..)| span.clone()).collect();
        let sources = ranges.iter().map(|range| self.cover(range, &mut state.segments, &mut spans)).collect();

        let mut own = Vec::new();
        while coming.len() < spans.len() {
            let mut bytes = 0;
            let fits = |span: &&Range<u64>| {
                bytes += span.end - span.start;
                bytes <= MOST_FETCH_BYTES
            };
            let batch: Vec<_> = spans[coming.len()..].iter().take_while(fits).cloned().collect();
            let fetch = self.clone().fetch(batch.clone()).boxed().shared();
            coming.extend(batch.iter().cloned().zip(0..).map(|(span, at)| (span, fetch.clone(), at)));
            state.fetches.extend(fetch.downgrade().map(|fetch| Begun { key: self.key, spans: batch, fetch }));
            own.push(fetch);
        }
        Plan { sources, coming, own }
    }

    /// Adds to `coming` the parts of `range` that are neither there nor on disk.
    fn cover(&self, range: &Range<u64>, segments: &mut Segments, coming: &mut Vec<Range<u64>>) -> Vec<Source> {
        let (mut sources, mut at) = (Vec::new(), range.start);
        while at < range.end {
            if let Some(extent) = segments.holding(self.key, at) {
                at = extent.span.end;
                sources.push(Source::Held(extent));
                continue;
            }
            let index = coming.iter().position(|span| span.contains(&at)).unwrap_or_else(|| {
                let starts = coming.iter().map(|span| span.start).chain(segments.next_start(self.key, at));
                let furthest = range.end.min(at.saturating_add(MOST_EXTENT_BYTES));
                coming.push(at..starts.filter(|&start| start > at).fold(furthest, u64::min));
                coming.len() - 1
            });
            at = coming[index].end;
            sources.push(Source::Coming(index));
        }
        sources
    }

    async fn fetch(self, spans: Vec<Range<u64>>) -> Fetched {
        let contents = self.origin.read(self.version.clone(), spans.clone()).await?;
        if !contents.iter().map(|bytes| bytes.len() as u64).eq(spans.iter().map(|span| span.end - span.start)) {
            return Err(Failure::Machine(format!("parts of {} arrived with the wrong lengths", self.version.path)));
        }
        for (span, bytes) in spans.iter().zip(&contents) {
            let checksum = checksum(self.key, span.start, bytes);
            if let Err(cause) = self.cache.state.lock().segments.put(self.key, span.start, bytes, checksum) {
                tracing::debug!(%cause, "cannot write to the cache");
            }
        }
        Ok(contents)
    }
}
