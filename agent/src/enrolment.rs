//! An agent's identity: made from a token the first time, and kept in its home after that.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use gleaner_protocol::transport::{
    Error, Fingerprint, Identity, Result, Token, enrol, load_private, private_folder, save_private,
};

pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_else(|| "localhost".into())
}

pub struct Enrolment {
    token: Token,
    pub(crate) name: String,
    path: PathBuf,
    _lock: File,
}

impl Enrolment {
    /// Machines that share a home folder or a disk image each get a file of their own in `folder`.
    pub fn claim(folder: &Path, token: Token, name: String) -> Result<Self> {
        let machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
        let whose = [token.authority.short(), machine, host_name(), name.clone()].join("\n");
        let path = folder.join(Fingerprint::of(whose.as_bytes()).short()).with_extension("json");
        private_folder(folder)?;
        let lock_path = path.with_extension("lock");
        let lock = File::create(&lock_path).map_err(|cause| Error::File(lock_path.clone(), cause.to_string()))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::File(
                path,
                format!("an agent named {name} is already running here; give this one a --name"),
            ));
        }
        Ok(Self { token, name, path, _lock: lock })
    }

    /// A folder of this agent's own for its cache and for operators to spill to. It starts empty.
    pub fn empty_scratch(&self) -> Result<PathBuf> {
        let scratch = self.path.with_extension("scratch");
        _ = fs::remove_dir_all(&scratch);
        private_folder(&scratch).map(|()| scratch)
    }

    /// The token's addresses stand in for the stored ones, so a new token finds a coordinator that
    /// has moved.
    pub(crate) async fn identity(&self) -> Result<Identity> {
        if let Some(identity) = load_private(&self.path)? {
            return Ok(Identity { addresses: self.token.addresses.clone(), ..identity });
        }
        self.renew().await
    }

    /// A new identity from the token, in place of any that is stored.
    pub(crate) async fn renew(&self) -> Result<Identity> {
        let (identity, _) = enrol(&self.token, &self.name, true).await?;
        save_private(&self.path, &identity)?;
        Ok(identity)
    }
}
