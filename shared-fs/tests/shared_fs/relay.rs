//! A stand-in for the coordinator's relay, whose files are made up from their versions.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use futures::future::BoxFuture;
use gleaner_protocol::{ByteCount, Failure, FileVersion};
use gleaner_shared_fs::Relay;
use tokio::sync::RwLock;

#[derive(Default)]
pub(crate) struct Counting {
    asked: AtomicU64,
    /// While this is held for writing, nothing is answered.
    pub(crate) gate: RwLock<()>,
    pub(crate) fails: AtomicBool,
}

impl Counting {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    /// The bytes asked for since the last call.
    pub(crate) fn asked(&self) -> u64 {
        self.asked.swap(0, SeqCst)
    }
}

impl Relay for Counting {
    fn read(&self, version: FileVersion, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, Failure>> {
        self.asked.fetch_add(ranges.iter().map(|range| range.end - range.start).sum(), SeqCst);
        Box::pin(async move {
            drop(self.gate.read().await);
            match self.fails.load(SeqCst) {
                true => Err(Failure::Link("the stage is over".into())),
                false => Ok(ranges.into_iter().map(|range| content(&version, range)).collect()),
            }
        })
    }
}

pub(crate) fn file(path: &str, size: u64) -> FileVersion {
    FileVersion { path: path.into(), size: ByteCount(size), modified_ns: 1, tag: "a".into(), footer_hash: 0 }
}

pub(crate) fn content(version: &FileVersion, range: Range<u64>) -> Bytes {
    let seed = format!("{version:?}").bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    range.map(|at| (at.wrapping_add(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}
