//! The one folder in which Gleaner writes for its users.

use std::{
    error::Error as StdError,
    fs::{self, File, Permissions},
    io::BufWriter,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{Error, Result};

/// Holds the files of the tables that Gleaner made. Hidden, so it is not a table itself.
const TABLES: &str = ".tables";

pub struct Workspace {
    root: PathBuf,
    /// A user's own process may write wherever that user can.
    confined: bool,
}

fn unwritten(path: &Path, cause: impl ToString) -> Error {
    Error::Unwritten { path: path.display().to_string(), cause: cause.to_string() }
}

impl Workspace {
    pub fn open(root: &Path, confined: bool) -> Result<Self> {
        let root =
            fs::create_dir_all(root).and_then(|()| root.canonicalize()).map_err(|cause| unwritten(root, cause))?;
        Ok(Self { root, confined })
    }

    /// Where a path written in SQL leads, if a file may be put there.
    pub fn target(&self, written: &str, overwrite: bool) -> Result<PathBuf> {
        let path = match self.confined {
            true => self.root.join(written),
            false => std::path::absolute(written).map_err(|cause| unwritten(Path::new(written), cause))?,
        };
        let folder = path.ancestors().skip(1).find_map(|ancestor| ancestor.canonicalize().ok());
        let inside = folder
            .is_some_and(|real| real.starts_with(&self.root) && !real.starts_with(self.root.join(TABLES)))
            && !path.components().any(|part| part == Component::ParentDir || part.as_os_str() == TABLES);
        if written.contains("://") || self.confined && !inside {
            return Err(Error::NotWritable(written.to_owned()));
        }
        if !overwrite && path.symlink_metadata().is_ok() { Err(Error::Exists(written.to_owned())) } else { Ok(path) }
    }

    /// A folder, not yet made, for a new table's files.
    pub fn new_table(&self) -> PathBuf {
        self.root.join(TABLES).join(stamp())
    }

    /// A name for one more file of a table, which sorts after the earlier ones.
    pub fn new_part(table: &Path) -> PathBuf {
        table.join(stamp()).with_extension("parquet")
    }

    /// Deletes a folder from [`Self::new_table`], and nothing else.
    pub fn remove_table(&self, table: &Path) -> Result<()> {
        let is_ours = table.parent() == Some(&self.root.join(TABLES)) && table.exists();
        if is_ours { fs::remove_dir_all(table).map_err(|cause| unwritten(table, cause)) } else { Ok(()) }
    }

    /// The file appears only once `fill` has written all of it.
    pub fn write(
        path: &Path,
        overwrite: bool,
        fill: impl FnOnce(BufWriter<&File>) -> std::result::Result<(), Box<dyn StdError + Send + Sync>>,
    ) -> Result<()> {
        let write = || -> std::result::Result<(), Box<dyn StdError + Send + Sync>> {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let partial = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            fill(BufWriter::with_capacity(1 << 20, partial.as_file()))?;
            partial.as_file().sync_all()?;
            if overwrite { partial.persist(path) } else { partial.persist_noclobber(path) }
                .map_err(|error| error.error)?;
            Ok(())
        };
        write().map_err(|cause| unwritten(path, cause))
    }
}

fn stamp() -> String {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
}
