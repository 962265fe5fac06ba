//! Where state is kept.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gleaner_protocol::transport::{Identity, load_private, private_folder};

pub(crate) struct Home(PathBuf);

impl Home {
    pub(crate) fn find() -> Result<Self> {
        let named = std::env::var_os("GLEANER_HOME").filter(|name| !name.is_empty()).map(PathBuf::from);
        let home = named.or_else(|| Some(dirs::data_dir()?.join("gleaner")));
        home.map(Self).context("this account has no data folder; set GLEANER_HOME")
    }

    /// A folder in the home, made if need be.
    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.join(name);
        private_folder(&folder)?;
        Ok(folder)
    }

    /// The admin's identity that a coordinator leaves in its own home.
    pub(crate) fn own_identity(&self) -> PathBuf {
        self.0.join("coordinator/admin.json")
    }

    pub(crate) fn login(&self) -> PathBuf {
        self.0.join("login.json")
    }

    /// The identity that commands use: from a login if there has been one.
    pub(crate) fn identity(&self) -> Result<Option<Identity>> {
        match load_private(&self.login())? {
            None => Ok(load_private(&self.own_identity())?),
            login => Ok(login),
        }
    }
}
