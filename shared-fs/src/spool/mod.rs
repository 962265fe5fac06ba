//! The spool: stage outputs, in memory up to a budget and on disk beyond it.
//!
//! Files are created without a name, so the spool is empty once its owners are dropped or the
//! process dies, however that happens.

mod ipc;
mod narrow;

use std::{
    fs::File,
    io::Write,
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use gleaner_protocol::{ByteCount, Piece};
use memmap2::{Mmap, UncheckedAdvice};

pub use ipc::{decode, decode_column, encode};

use crate::{Error, Result};

/// Arrow reads a buffer in place only if it is aligned.
const ALIGNMENT: usize = 64;

pub struct Spool {
    folder: PathBuf,
    budget: ByteCount,
    in_memory: AtomicU64,
    on_disk: AtomicU64,
}

impl Spool {
    pub fn new(folder: PathBuf, budget: ByteCount) -> Arc<Self> {
        Arc::new(Self { folder, budget, in_memory: AtomicU64::new(0), on_disk: AtomicU64::new(0) })
    }

    pub fn size(&self) -> ByteCount {
        ByteCount(self.in_memory.load(Relaxed) + self.on_disk.load(Relaxed))
    }

    pub fn writer(self: &Arc<Self>) -> ObjectWriter {
        let object = Object { spool: self.clone(), pieces: Vec::new(), in_memory: 0, on_disk: 0 };
        ObjectWriter { object, file: None, index: Vec::new() }
    }

    fn failed(&self, cause: std::io::Error) -> Error {
        Error::Spool { path: self.folder.display().to_string(), cause }
    }
}

/// A piece in the spool.
#[derive(Clone)]
pub struct Stored {
    pub bucket: u32,
    pub rows: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    Disk(Mapped),
}

#[derive(Clone)]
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

    pub fn data(&self) -> Bytes {
        match &self.place {
            Place::Memory(bytes) => bytes.clone(),
            Place::Disk(mapped) => Bytes::from_owner(mapped.clone()),
        }
    }
}

/// One attempt's output.
pub struct Object {
    spool: Arc<Spool>,
    pieces: Vec<Stored>,
    in_memory: u64,
    on_disk: u64,
}

impl Object {
    pub fn pieces(&self) -> &[Stored] {
        &self.pieces
    }

    pub fn rows(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub fn size(&self) -> ByteCount {
        ByteCount(self.in_memory + self.on_disk)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.spool.in_memory.fetch_sub(self.in_memory, Relaxed);
        self.spool.on_disk.fetch_sub(self.on_disk, Relaxed);
    }
}

pub struct ObjectWriter {
    object: Object,
    file: Option<File>,
    /// For each piece in the file: its position in the object, its offset and its length.
    index: Vec<(usize, usize, usize)>,
}

impl ObjectWriter {
    pub fn put(&mut self, mut piece: Piece) -> Result<()> {
        let spool = self.object.spool.clone();
        let size = piece.data.len() as u64;
        let within_budget = |held: u64| Some(held + size).filter(|&total| total <= spool.budget.0);
        if spool.in_memory.fetch_update(Relaxed, Relaxed, within_budget).is_ok() {
            self.object.in_memory += size;
        } else {
            self.append(&std::mem::take(&mut piece.data)).map_err(|cause| spool.failed(cause))?;
        }
        self.object.pieces.push(Stored { bucket: piece.bucket, rows: piece.rows, place: Place::Memory(piece.data) });
        Ok(())
    }

    fn append(&mut self, data: &[u8]) -> std::io::Result<()> {
        let object = &mut self.object;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&object.spool.folder)?),
        };
        let padded = data.len().next_multiple_of(ALIGNMENT);
        file.write_all(data)?;
        file.write_all(&[0; ALIGNMENT][..padded - data.len()])?;
        self.index.push((object.pieces.len(), object.on_disk as usize, data.len()));
        object.on_disk += padded as u64;
        object.spool.on_disk.fetch_add(padded as u64, Relaxed);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Object> {
        if let Some(file) = &self.file {
            // SAFETY: the file has no name and this is its only handle, so nothing can change it.
            let map = unsafe { Mmap::map(file) }.map_err(|cause| self.object.spool.failed(cause))?;
            let map = Arc::new(map);
            for (position, offset, length) in self.index {
                self.object.pieces[position].place =
                    Place::Disk(Mapped { map: map.clone(), range: offset..offset + length });
            }
        }
        Ok(self.object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_past_the_budget_come_back_from_disk_and_leave_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::new(folder.path().to_owned(), ByteCount(150));
        let contents = [vec![1; 100], vec![2; 100], vec![3; 10], vec![4; 70]];
        let mut writer = spool.writer();
        for content in &contents {
            writer.put(Piece { bucket: 0, rows: 1, data: content.clone().into() }).unwrap();
        }
        let object = writer.finish().unwrap();
        assert_eq!((object.in_memory, object.on_disk), (110, 256));
        assert_eq!(object.pieces().iter().map(|piece| piece.data().to_vec()).collect::<Vec<_>>(), contents);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        drop(object);
        assert_eq!(spool.size(), ByteCount(0));
    }
}
