//! Standard output, or a file that appears only when it is whole.

use std::{
    fs::{File, Permissions},
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::terminal::Screen;

pub(crate) struct Destination {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, and the name that it will take.
    pending: Option<(TempPath, PathBuf)>,
    /// Some encoders turn an I/O error into text, which hides its kind.
    pub(crate) reader_left: bool,
    pub(crate) is_terminal: bool,
}

impl Destination {
    pub(crate) fn open(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| -> io::Result<(Box<dyn Write + Send>, _)> {
            // A pipe or a device is written in place, and a symlink is followed.
            if path.exists() && !path.is_file() {
                return Ok((Box::new(File::create(path)?), None));
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mode = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
            let partial = tempfile::Builder::new()
                .prefix(".gleaner-")
                .permissions(mode)
                .tempfile_in(path.parent().unwrap_or(&path));
            let (file, partial) = partial.map_err(|error| io::Error::from(error.kind()))?.into_parts();
            Ok((Box::new(file), Some((partial, path))))
        };
        let is_terminal = path.is_none() && io::stdout().is_terminal();
        let (writer, pending) = match path {
            Some(path) => open(path).with_context(|| format!("cannot write {}", path.display()))?,
            None if is_terminal => (Box::new(Screen::default()) as _, None),
            None => (Box::new(io::stdout()) as _, None),
        };
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, writer), pending, reader_left: false, is_terminal })
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.flush()?;
        let Some((partial, path)) = self.pending else { return Ok(()) };
        partial.persist(&path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.reader_left |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.writer.write(bytes);
        self.watch(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.writer.flush();
        self.watch(flushed)
    }
}
