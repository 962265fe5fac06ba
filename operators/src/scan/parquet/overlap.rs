//! The bytes of row groups that several units each need a part of, kept so that a machine reads them once.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use gleaner_protocol::FileVersion;
use gleaner_shared_fs::{OpenFile, Result};

/// For each stage. Neighbouring units run at about the same time, so little needs keeping.
const MOST_BYTES: u64 = 16 << 20;

type Read = Arc<tokio::sync::Mutex<HashMap<Range<u64>, Bytes>>>;

#[derive(Default)]
pub(crate) struct Overlaps(parking_lot::Mutex<VecDeque<Group>>);

/// The oldest comes first.
struct Group {
    file: FileVersion,
    index: usize,
    read: Read,
    bytes: u64,
}

impl Overlaps {
    /// Some ranges of a row group, and how many of their bytes had to be read.
    pub(super) async fn read(&self, file: &OpenFile, index: usize, ranges: &[Range<u64>]) -> Result<(Vec<Bytes>, u64)> {
        let read = self.group(file.version(), index);
        let mut known = read.lock().await;
        let missing: Vec<_> = ranges.iter().filter(|range| !known.contains_key(range)).cloned().collect();
        let bytes = missing.iter().map(|range| range.end - range.start).sum();
        if !missing.is_empty() {
            known.extend(missing.iter().cloned().zip(file.read_all(&missing).await?));
        }
        let mut groups = self.0.lock();
        groups.iter_mut().filter(|group| Arc::ptr_eq(&group.read, &read)).for_each(|group| group.bytes += bytes);
        while groups.iter().map(|group| group.bytes).sum::<u64>() > MOST_BYTES {
            groups.pop_front();
        }
        Ok((ranges.iter().map(|range| known[range].clone()).collect(), bytes))
    }

    fn group(&self, file: &FileVersion, index: usize) -> Read {
        let mut groups = self.0.lock();
        let known = groups.iter().find(|group| group.index == index && group.file == *file);
        known.map(|group| group.read.clone()).unwrap_or_else(|| {
            let read = Read::default();
            groups.push_back(Group { file: file.clone(), index, read: read.clone(), bytes: 0 });
            read
        })
    }
}
