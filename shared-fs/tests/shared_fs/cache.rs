//! The cache, seen from a reader of relayed files.

use std::{
    fs,
    ops::Range,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use gleaner_protocol::{ByteCount, FileVersion};
use gleaner_shared_fs::{Cache, Error, Roots, Storage, read_ahead};

use crate::relay::{Counting, content, file};

const ROOMY: u64 = 1 << 30;

fn agent(folder: &Path, cap: u64) -> Storage {
    Storage::new(Roots::Mounts(Vec::new())).unwrap().with_cache(Cache::new(folder.join("cache"), ByteCount(cap)))
}

async fn check(storage: &Storage, relay: &Arc<Counting>, version: &FileVersion, ranges: &[Range<u64>]) {
    let read = storage.open(version, Some(relay.clone())).unwrap().read_all(ranges).await.unwrap();
    assert!(read.into_iter().eq(ranges.iter().map(|range| content(version, range.clone()))), "{ranges:?}");
}

/// The bytes that reading all of a file took from the relay.
async fn whole(storage: &Storage, version: &FileVersion) -> u64 {
    let relay = Counting::new();
    check(storage, &relay, version, &[0..0, 0..version.size.0]).await;
    relay.asked()
}

fn stored(folder: &Path) -> Vec<PathBuf> {
    folder.join("cache/v1").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn size(folder: &Path) -> u64 {
    stored(folder).iter().map(|path| path.metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn each_byte_is_relayed_once_whatever_the_ranges_and_restarts() {
    let (version, relay) = (file("/t", 20_000), Counting::new());
    for seed in 0..10 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let (mut storage, mut seen) = (agent(folder.path(), ROOMY), vec![false; 20_000]);
        for _ in 0..40 {
            let range = |_| {
                let start = random.u64(..18_000);
                start..start + random.u64(..2_000)
            };
            let ranges: Vec<_> = (0..3).map(range).collect();
            let new = ranges.iter().cloned().flatten().filter(|&at| !std::mem::replace(&mut seen[at as usize], true));
            let new = new.count() as u64;
            check(&storage, &relay, &version, &ranges).await;
            assert_eq!(relay.asked(), new, "seed {seed}");
            if random.u8(..5) == 0 {
                storage = agent(folder.path(), ROOMY);
            }
        }
    }
}

#[tokio::test]
async fn a_large_range_comes_in_parts_with_a_cache_of_any_size() {
    let (folder, version) = (tempfile::tempdir().unwrap(), file("/t", (9 << 20) + 5));
    assert_eq!(whole(&agent(folder.path(), 0), &version).await, version.size.0);
    assert_eq!(whole(&agent(folder.path(), ROOMY), &version).await, version.size.0);
    assert_eq!(whole(&agent(folder.path(), ROOMY), &version).await, 0);
}

#[tokio::test]
async fn another_version_is_never_served() {
    let (folder, first) = (tempfile::tempdir().unwrap(), file("/t", 100));
    let versions = [
        first.clone(),
        FileVersion { path: "/u".into(), ..first.clone() },
        FileVersion { size: ByteCount(101), ..first.clone() },
        FileVersion { modified_ns: 2, ..first.clone() },
        FileVersion { tag: "b".into(), ..first.clone() },
        FileVersion { footer_hash: 1, ..first },
    ];
    for version in &versions {
        assert_eq!(whole(&agent(folder.path(), ROOMY), version).await, version.size.0);
    }
}

#[tokio::test]
async fn the_least_recently_used_goes_first_across_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b, c, d] = ["/a", "/b", "/c", "/d"].map(|path| file(path, 1000));
    let storage = agent(folder.path(), 3500);
    for version in [&a, &b, &c, &a] {
        whole(&storage, version).await;
    }
    let storage = agent(folder.path(), 3500);
    assert_eq!(whole(&storage, &d).await, 1000);
    assert!(size(folder.path()) <= 3500);
    assert_eq!([whole(&storage, &c).await, whole(&storage, &a).await, whole(&storage, &b).await], [0, 0, 1000]);

    let storage = agent(folder.path(), 1500);
    assert!(size(folder.path()) <= 1500);
    assert_eq!(whole(&storage, &b).await, 0);
}

#[tokio::test]
async fn what_a_crash_tears_is_fetched_again() {
    let versions = ["/a", "/b", "/c"].map(|path| file(path, 1001));
    let mut refetched = 0;
    for seed in 0..200 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let read_all = async || {
            let storage = agent(folder.path(), ROOMY);
            stream::iter(&versions).then(|version| whole(&storage, version)).collect::<Vec<_>>().await
        };
        read_all().await;
        let mut paths = stored(folder.path());
        paths.sort();
        let path = random.choice(paths).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        let at = random.usize(..bytes.len());
        match seed % 4 {
            0 => bytes.truncate(at),
            1 => bytes[at..].fill(0),
            2 => bytes[at] ^= 1 << random.u8(..8),
            _ => bytes.rotate_left(at.max(1)),
        }
        fs::write(&path, bytes).unwrap();
        refetched += usize::from(read_all().await != [0; 3]);
    }
    assert!(refetched > 180, "{refetched}");
}

#[tokio::test]
async fn a_disk_that_fails_only_makes_it_forget() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cache"), "not a folder").unwrap();
    let (storage, version) = (agent(folder.path(), ROOMY), file("/t", 100));
    assert_eq!([whole(&storage, &version).await, whole(&storage, &version).await], [100, 100]);
}

#[tokio::test]
async fn tiny_files_share_private_files() {
    let folder = tempfile::tempdir().unwrap();
    for asked in [10, 0] {
        let storage = agent(folder.path(), ROOMY);
        for index in 0..5000 {
            assert_eq!(whole(&storage, &file(&format!("/{index}"), 10)).await, asked);
        }
    }
    let paths = stored(folder.path());
    assert_eq!(paths.len(), 4);
    for path in paths.into_iter().chain([folder.path().join("cache")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[tokio::test]
async fn readers_share_a_fetch_and_outlive_its_owner() {
    #[derive(PartialEq)]
    enum Owner {
        Paused,
        Cancelled,
        Failed,
    }
    for fate in [Owner::Paused, Owner::Cancelled, Owner::Failed] {
        let (folder, version) = (tempfile::tempdir().unwrap(), file("/t", 300));
        let (storage, first, second) = (agent(folder.path(), ROOMY), Counting::new(), Counting::new());
        let closed = first.gate.write().await;
        let mut owner = Some(Box::pin(check(&storage, &first, &version, &[0..100, 100..200])));
        assert!(owner.as_mut().unwrap().now_or_never().is_none());
        let mut other = Box::pin(check(&storage, &second, &version, &[50..150, 200..300]));
        assert!(other.as_mut().now_or_never().is_none());

        owner.take_if(|_| fate == Owner::Cancelled);
        first.fails.store(fate == Owner::Failed, SeqCst);
        drop(closed);
        other.await;
        assert_eq!((first.asked(), second.asked()), (200, if fate == Owner::Failed { 300 } else { 100 }));
    }
}

#[tokio::test]
async fn later_reads_are_sent_before_an_earlier_one_is_used_but_not_all() {
    let (folder, version, relay) = (tempfile::tempdir().unwrap(), file("/t", 100), Counting::new());
    let open = Arc::new(agent(folder.path(), ROOMY).open(&version, Some(relay.clone())).unwrap());
    let loads = stream::iter(0..100).map(move |at| {
        let open = open.clone();
        Ok::<_, Error>((1 << 20, async move { open.read(at..at + 1).await }))
    });
    let mut bytes = read_ahead(true, loads);
    let mut all = vec![bytes.try_next().await.unwrap().unwrap()];
    assert_eq!(relay.asked(), 5);
    all.extend(bytes.try_collect::<Vec<_>>().await.unwrap());
    assert_eq!(all.concat(), content(&version, 0..100));
}
