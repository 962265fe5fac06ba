//! Keeps relayed byte ranges on this machine's disk, under a cap.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    ops::Range,
    path::PathBuf,
};

use bytes::Bytes;
use gleaner_protocol::{ByteCount, FileVersion};
use parking_lot::Mutex;

type Key = (FileVersion, Range<u64>);

/// A full or failing disk only makes it forget. The least recently used range goes first.
pub struct Cache {
    folder: PathBuf,
    cap: ByteCount,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// Each range's file, and when it was last used.
    entries: HashMap<Key, (u64, u64)>,
    by_use: BTreeMap<u64, Key>,
    bytes: u64,
    clock: u64,
}

impl Index {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}

impl Cache {
    /// `folder` must be private to this process.
    pub fn new(folder: PathBuf, cap: ByteCount) -> Self {
        Self { folder, cap, index: Mutex::default() }
    }

    fn path(&self, file: u64) -> PathBuf {
        self.folder.join(format!("range-{file}"))
    }

    pub(crate) fn get(&self, version: &FileVersion, range: &Range<u64>) -> Option<Bytes> {
        let key = (version.clone(), range.clone());
        let file = {
            let mut index = self.index.lock();
            let now = index.tick();
            let (file, used) = index.entries.get_mut(&key)?;
            let (file, last_used) = (*file, std::mem::replace(used, now));
            index.by_use.remove(&last_used);
            index.by_use.insert(now, key);
            file
        };
        fs::read(self.path(file)).ok().filter(|bytes| bytes.len() as u64 == range.end - range.start).map(Bytes::from)
    }

    pub(crate) fn put(&self, version: &FileVersion, range: &Range<u64>, bytes: &[u8]) {
        let (key, size) = ((version.clone(), range.clone()), bytes.len() as u64);
        let mut index = self.index.lock();
        if size > self.cap.0 || index.entries.contains_key(&key) {
            return;
        }
        while index.bytes + size > self.cap.0
            && let Some((_, oldest)) = index.by_use.pop_first()
            && let Some((file, _)) = index.entries.remove(&oldest)
        {
            index.bytes -= oldest.1.end - oldest.1.start;
            _ = fs::remove_file(self.path(file));
        }
        let now = index.tick();
        index.entries.insert(key.clone(), (now, now));
        index.by_use.insert(now, key);
        index.bytes += size;
        // Under the lock, so that the file is never written after it has been evicted.
        _ = fs::write(self.path(now), bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_was_used_last_and_only_for_its_version() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), ByteCount(8));
        let version = FileVersion { path: "/t".into(), size: ByteCount(12), modified_ns: 1, footer_hash: 1 };
        cache.put(&version, &(0..4), b"abcd");
        cache.put(&version, &(4..8), b"efgh");
        assert!(cache.get(&version, &(0..4)).is_some());
        cache.put(&version, &(8..12), b"ijkl");
        assert_eq!([0..4, 4..8].map(|range| cache.get(&version, &range)), [Some(Bytes::from("abcd")), None]);
        assert_eq!(cache.get(&FileVersion { modified_ns: 2, ..version }, &(0..4)), None);
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
