//! A folder of code and files, each named by its hash.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::PathBuf,
    pin::pin,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use gleaner_protocol::{ByteCount, CodeHash, Failure};
use ring::digest::{Context, SHA256};
use tempfile::NamedTempFile;

/// A file used this recently may be in use still, by this process or another.
const FRESH: Duration = Duration::from_secs(3600);

/// The folder is made when the first file is added.
pub struct CodeFolder(pub PathBuf);

impl CodeFolder {
    pub fn path(&self, hash: CodeHash) -> PathBuf {
        self.0.join(hash.0.map(|byte| format!("{byte:02x}")).concat())
    }

    /// The file appears only when it is whole and on the disk.
    pub async fn add(&self, parts: impl Stream<Item = Result<Bytes, Failure>>) -> Result<CodeHash, Failure> {
        let unwritten = |cause| Failure::Machine(format!("cannot keep code in {}: {cause}", self.0.display()));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let mut file = made.and_then(|()| NamedTempFile::new_in(&self.0)).map_err(unwritten)?;
        let (mut parts, mut digest) = (pin!(parts), Context::new(&SHA256));
        while let Some(part) = parts.next().await.transpose()? {
            digest.update(&part);
            file.write_all(&part).map_err(unwritten)?;
        }
        let digest = digest.finish();
        let hash = CodeHash(std::array::from_fn(|index| digest.as_ref()[index]));
        let keep = || -> io::Result<()> {
            file.as_file().set_permissions(Permissions::from_mode(0o444))?;
            file.as_file().sync_all()?;
            file.persist(self.path(hash))?;
            File::open(&self.0)?.sync_all()
        };
        keep().map(|()| hash).map_err(unwritten)
    }

    /// Whether the file is here. If so, it counts as just used.
    pub(crate) fn touch(&self, hash: CodeHash) -> bool {
        File::open(self.path(hash)).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    /// Deletes every other file.
    pub fn keep_only(&self, hashes: impl Iterator<Item = CodeHash>) {
        let kept: Vec<_> = hashes.map(|hash| self.path(hash)).collect();
        self.files().filter(|path| !kept.contains(path)).for_each(|path| _ = fs::remove_file(path));
    }

    /// Deletes the files that were used longest ago, until the rest come to `most`.
    pub(crate) fn trim(&self, most: ByteCount) {
        let describe = |path: PathBuf| {
            let found = path.metadata().ok()?;
            Some((found.modified().ok()?.elapsed().unwrap_or_default(), found.len(), path))
        };
        let (mut files, mut total): (Vec<_>, _) = (self.files().filter_map(describe).collect(), 0);
        files.sort();
        for (age, size, path) in files {
            total += size;
            if total > most.0 && age > FRESH {
                _ = fs::remove_file(path);
            }
        }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    }
}
