//! Remembers what was found of each version of a file, and lets one query at a time find out more.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use gleaner_formats::{Bounds, Column, Outline, Split};
use gleaner_protocol::FileVersion;
use gleaner_shared_fs::Listed;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::{Content, Method, Surveyed};

/// Past this, the tables that were used longest ago are forgotten. The last one never is.
const MOST_BYTES: usize = 256 << 20;
/// Of an entry, beside its outline or its row groups.
const ENTRY_BYTES: usize = 400;

#[derive(Default)]
pub(super) struct Memory {
    hasher: RandomState,
    known: Mutex<Known>,
    /// By the first file that is being surveyed.
    turns: Mutex<HashMap<u64, Weak<AsyncMutex<()>>>>,
}

#[derive(Default)]
struct Known {
    /// By a hash of path and method, so that a file's new version takes its old one's place.
    entries: HashMap<u64, Entry>,
    bytes: usize,
    /// Counts the recalls.
    clock: u64,
}

struct Entry {
    file: Arc<Surveyed>,
    method: Method,
    used: u64,
}

fn weight(file: &Surveyed) -> usize {
    let split = |split: &Split| size_of::<Split>() + size_of::<Option<Bounds>>() * split.bounds.len();
    ENTRY_BYTES
        + match &file.content {
            Content::Parquet(groups) => groups.memory_bytes(),
            Content::Outline(outline) => {
                let columns = outline.columns.iter().map(|column| size_of::<Column>() + column.name.len());
                size_of::<Outline>() + columns.chain(outline.splits.iter().map(split)).sum::<usize>()
            }
            Content::Unknown | Content::Stretches(_) => 0,
        }
}

/// A listing does not know a footer's hash.
fn is_same(a: &FileVersion, b: &FileVersion) -> bool {
    (&a.path, a.size, a.modified_ns, &a.tag) == (&b.path, b.size, b.modified_ns, &b.tag)
}

impl Memory {
    fn key(&self, file: &FileVersion, method: u64) -> u64 {
        self.hasher.hash_one((&file.path, method))
    }

    /// What is known of each file. If any is missing, it first waits for whoever is surveying that,
    /// and then others wait while the guard is held.
    pub(super) async fn recall(
        &self,
        files: &[Listed],
        method: &Method,
    ) -> (Vec<Option<Arc<Surveyed>>>, Option<OwnedMutexGuard<()>>) {
        let known = self.look_up(files, method);
        let Some(first) = known.iter().position(Option::is_none) else { return (known, None) };
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let shared = turns.entry(self.key(&files[first].version, self.hasher.hash_one(method))).or_default();
            let turn = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&turn);
            turn
        };
        let guard = turn.lock_owned().await;
        (self.look_up(files, method), Some(guard))
    }

    fn look_up(&self, files: &[Listed], method: &Method) -> Vec<Option<Arc<Surveyed>>> {
        let (Known { entries, clock, .. }, hash) = (&mut *self.known.lock(), self.hasher.hash_one(method));
        *clock += 1;
        let find = |Listed { version, .. }: &Listed| {
            let entry = entries.get_mut(&self.key(version, hash));
            let entry = entry.filter(|entry| is_same(&entry.file.version, version) && entry.method == *method)?;
            entry.used = *clock;
            Some(entry.file.clone())
        };
        files.iter().map(find).collect()
    }

    pub(super) fn keep<'a>(&self, files: impl Iterator<Item = &'a Arc<Surveyed>>, method: &Method) {
        let (Known { entries, bytes, clock }, hash) = (&mut *self.known.lock(), self.hasher.hash_one(method));
        let before = *bytes;
        for file in files {
            let entry = Entry { file: file.clone(), method: method.clone(), used: *clock };
            *bytes += weight(file);
            *bytes -= entries.insert(self.key(&file.version, hash), entry).map_or(0, |old| weight(&old.file));
        }
        if *bytes <= MOST_BYTES.max(before) {
            return;
        }
        let mut by_use = BTreeMap::<_, usize>::new();
        entries.values().for_each(|entry| *by_use.entry(entry.used).or_default() += weight(&entry.file));
        while *bytes > MOST_BYTES
            && by_use.len() > 1
            && let Some((_, forgotten)) = by_use.pop_first()
        {
            *bytes -= forgotten;
        }
        entries.retain(|_, entry| by_use.contains_key(&entry.used));
    }
}
