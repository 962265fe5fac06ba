//! The cache on disk: extents of files, appended to segments that are deleted whole.
//!
//! A segment is a file of bytes and a file of records that say whose they are. Nothing is synced.
//! Each record holds a checksum, so whatever a crash has torn is only a miss.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    ops::{Bound, Range},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bytes::Bytes;
use rustix::fs::statvfs;

use super::record::{Key, Place, RECORD_BYTES, checksum, decode, encode};
use crate::open_file::read_exactly;

/// Names the layout's version.
const FOLDER: &str = "v1";
/// The disk is its owner's first.
const LEFT_FREE_BYTES: u64 = 1 << 30;
const MOST_SEGMENT_BYTES: u64 = 16 << 20;
const LEAST_SEGMENTS: u64 = 32;
const MOST_SEGMENT_EXTENTS: usize = 4096;
/// The index is in memory, so it holds one extent for this much of the cap, however small they are.
const BYTES_PER_EXTENT: u64 = 32 << 10;
const LEAST_EXTENTS: usize = 16 * MOST_SEGMENT_EXTENTS;

#[derive(Default)]
struct Segment {
    /// Of both its files.
    bytes: u64,
    used: Option<SystemTime>,
}

struct Tail {
    segment: u64,
    data: File,
    records: File,
    position: u64,
    extents: usize,
}

pub(super) struct Segments {
    folder: PathBuf,
    cap: u64,
    /// The cap, or less on a disk that is nearly full.
    room: u64,
    /// By file, and offset in it.
    extents: BTreeMap<(Key, u64), Place>,
    segments: BTreeMap<u64, Segment>,
    tail: Option<Tail>,
    next_segment: u64,
    last_used: Option<u64>,
}

/// Some bytes that were on disk a moment ago.
pub(super) struct Extent {
    key: Key,
    pub(super) span: Range<u64>,
    path: PathBuf,
    place: Place,
}

impl Extent {
    pub(super) fn read(&self) -> Option<Bytes> {
        let start = u64::from(self.place.position);
        let bytes = read_exactly(&File::open(&self.path).ok()?, &(start..start + u64::from(self.place.length))).ok()?;
        (checksum(self.key, self.span.start, &bytes) == self.place.checksum).then_some(bytes)
    }
}

impl Segments {
    pub(super) fn open(folder: &Path, cap: u64) -> Self {
        let folder = folder.join(FOLDER);
        let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let numbers = names.filter_map(|path| path.file_stem()?.to_str()?.parse().ok());
        let mut segments: BTreeMap<u64, Segment> = numbers.map(|number| (number, Segment::default())).collect();
        let mut extents = BTreeMap::new();
        for (&number, segment) in &mut segments {
            let records = fs::read(records_path(&folder, number)).unwrap_or_default();
            extents.extend(records.as_chunks().0.iter().filter_map(|record| decode(number, record)));
            let data = fs::metadata(data_path(&folder, number)).ok();
            segment.bytes = records.len() as u64 + data.as_ref().map_or(0, |data| data.len());
            segment.used = data.and_then(|data| data.modified().ok());
        }
        let next_segment = segments.last_key_value().map_or(0, |(last, _)| last.wrapping_add(1));
        let mut opened = Self { folder, cap, room: cap, extents, segments, tail: None, next_segment, last_used: None };
        opened.measure_room();
        opened.make_room(0);
        opened
    }

    /// The extent that holds the byte at `offset`. This counts as a use of its segment.
    pub(super) fn holding(&mut self, key: Key, offset: u64) -> Option<Extent> {
        let (&(_, start), &place) = self.extents.range((key, 0)..=(key, offset)).next_back()?;
        let span = Some(start..start + u64::from(place.length)).filter(|span| span.contains(&offset))?;
        self.touch(place.segment);
        Some(Extent { key, span, path: data_path(&self.folder, place.segment), place })
    }

    pub(super) fn next_start(&self, key: Key, offset: u64) -> Option<u64> {
        let later = (Bound::Excluded((key, offset)), Bound::Included((key, u64::MAX)));
        self.extents.range(later).next().map(|(&(_, start), _)| start)
    }

    /// A data file's time carries the order of use to the next run.
    fn touch(&mut self, number: u64) {
        if self.last_used.replace(number) != Some(number) {
            let now = SystemTime::now();
            self.segments.entry(number).or_default().used = Some(now);
            _ = File::open(data_path(&self.folder, number)).and_then(|data| data.set_modified(now));
        }
    }

    pub(super) fn put(&mut self, key: Key, offset: u64, bytes: &[u8], checksum: u64) -> io::Result<()> {
        let size = (bytes.len() + RECORD_BYTES) as u64;
        let most_bytes = MOST_SEGMENT_BYTES.min(self.cap / LEAST_SEGMENTS);
        self.tail.take_if(|tail| tail.position >= most_bytes || tail.extents >= MOST_SEGMENT_EXTENTS);
        if self.tail.is_none() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            self.measure_room();
        }
        if size > self.room {
            self.make_room(0);
            return Ok(());
        }
        self.make_room(size);
        // A tail whose write fails is not put back, since its length is then unknown.
        let mut tail = self.tail.take().map_or_else(|| self.begin(), Ok)?;
        let place =
            Place { segment: tail.segment, position: tail.position as u32, length: bytes.len() as u32, checksum };
        self.segments.entry(tail.segment).or_default().bytes += size;
        tail.data.write_all(bytes)?;
        tail.records.write_all(encode(key, offset, place).as_flattened())?;
        self.extents.insert((key, offset), place);
        self.touch(tail.segment);
        self.tail = Some(Tail { position: tail.position + bytes.len() as u64, extents: tail.extents + 1, ..tail });
        Ok(())
    }

    fn begin(&mut self) -> io::Result<Tail> {
        let segment = self.next_segment;
        self.next_segment = segment.wrapping_add(1);
        let create = |path| File::options().write(true).create_new(true).mode(0o600).open(path);
        let (data, records) = (create(data_path(&self.folder, segment))?, create(records_path(&self.folder, segment))?);
        Ok(Tail { segment, data, records, position: 0, extents: 0 })
    }

    fn held(&self) -> u64 {
        self.segments.values().map(|segment| segment.bytes).sum()
    }

    fn measure_room(&mut self) {
        let free = statvfs(&self.folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        self.room = self.cap.min(self.held().saturating_add(free).saturating_sub(LEFT_FREE_BYTES));
    }

    fn make_room(&mut self, size: u64) {
        let most_extents = LEAST_EXTENTS.max((self.cap / BYTES_PER_EXTENT) as usize);
        let mut held = self.held();
        while held + size > self.room || self.extents.len() >= most_extents {
            let Some((&oldest, segment)) = self.segments.iter().min_by_key(|(_, segment)| segment.used) else { return };
            held -= segment.bytes;
            self.segments.remove(&oldest);
            self.extents.retain(|_, place| place.segment != oldest);
            self.tail.take_if(|tail| tail.segment == oldest);
            _ = fs::remove_file(records_path(&self.folder, oldest));
            _ = fs::remove_file(data_path(&self.folder, oldest));
        }
    }
}

fn data_path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("{segment}.data"))
}

fn records_path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("{segment}.records"))
}
