//! A machine's own certificate and key, and the private files that keep such things.

use std::{
    fs::{self, DirBuilder},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Error, Fingerprint, Result};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub addresses: Vec<String>,
    pub authority: Fingerprint,
    /// PEM.
    pub certificate: String,
    /// PEM.
    pub key: String,
    /// On this machine's clock, as time since 1970. A file that has none is due.
    #[serde(default)]
    pub renew_at: Duration,
}

impl Identity {
    /// Until its certificate should be renewed.
    pub fn due_in(&self) -> Duration {
        self.renew_at.saturating_sub(now())
    }
}

pub(super) fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

fn failed(path: &Path, cause: impl ToString) -> Error {
    Error::File(path.to_owned(), cause.to_string())
}

/// Makes a folder, if need be, that only its owner can enter.
pub fn private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|cause| failed(path, cause))
}

/// `None` if there is no such file.
pub fn load_private<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|cause| failed(path, cause))?,
    };
    let stored: Versioned<serde_json::Value> = serde_json::from_slice(&bytes).map_err(|cause| failed(path, cause))?;
    if stored.version > VERSION {
        return Err(failed(path, "it was written by a newer Gleaner"));
    }
    serde_json::from_value(stored.content).map(Some).map_err(|cause| failed(path, cause))
}

/// Writes a file whole or not at all, readable by its owner alone.
pub fn save_private<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    private_folder(folder)?;
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, content })?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| failed(path, cause))
}
