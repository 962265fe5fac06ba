//! A file that appears whole or not at all, in a folder or a bucket.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::NamedTempFile;

use crate::{
    Error, Result,
    bucket::{Address, Upload},
};

const BUFFER_BYTES: usize = 1 << 20;
const PARTIAL: &str = ".gleaner-partial-";
/// A partial file that has not grown for this long was left by a crash.
const ABANDONED: Duration = Duration::from_secs(3600);

/// Every call may block. Dropping it unfinished discards it.
pub struct NewFile {
    path: PathBuf,
    overwrite: bool,
    sink: Sink,
}

enum Sink {
    Folder(BufWriter<NamedTempFile>),
    /// It gathers its own parts.
    Bucket(Box<Upload>),
}

impl NewFile {
    pub(crate) fn begin(path: &Path, overwrite: bool) -> Result<Self> {
        let sink = match Address::of(path)? {
            Some(object) => Upload::begin(object, overwrite).map(Box::new).map(Sink::Bucket).map_err(io::Error::other),
            None => partial(path).map(|partial| Sink::Folder(BufWriter::with_capacity(BUFFER_BYTES, partial))),
        };
        Ok(Self {
            path: path.to_owned(),
            overwrite,
            sink: sink.map_err(|cause| Error::unwritten(path.display(), cause))?,
        })
    }

    pub fn finish(self) -> Result<()> {
        let placed = match self.sink {
            Sink::Folder(partial) => persist(partial, &self.path, self.overwrite),
            Sink::Bucket(upload) => upload.finish().map_err(io::Error::other),
        };
        let path = self.path.display();
        if placed.map_err(|cause| Error::unwritten(&path, cause))? {
            Ok(())
        } else {
            Err(Error::Exists(path.to_string()))
        }
    }

    fn sink(&mut self) -> &mut dyn Write {
        match &mut self.sink {
            Sink::Folder(partial) => partial,
            Sink::Bucket(upload) => upload,
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink().flush()
    }
}

/// In the nearest folder that exists, so that a write which fails has made none.
fn partial(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes())) {
        if entry.metadata().and_then(|found| found.modified()).is_ok_and(|time| time + ABANDONED < SystemTime::now()) {
            _ = fs::remove_file(entry.path());
        }
    }
    tempfile::Builder::new().prefix(PARTIAL).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// False if another file has the name and may not be replaced.
fn persist(partial: BufWriter<NamedTempFile>, path: &Path, overwrite: bool) -> io::Result<bool> {
    let partial = partial.into_inner().map_err(io::IntoInnerError::into_error)?;
    partial.as_file().sync_all()?;
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    match if overwrite { partial.persist(path) } else { partial.persist_noclobber(path) } {
        Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(refused) => Err(refused.error),
        Ok(_) => {
            // This makes the new name last through a power cut. Some file systems cannot.
            _ = File::open(folder).and_then(|folder| folder.sync_all());
            Ok(true)
        }
    }
}
