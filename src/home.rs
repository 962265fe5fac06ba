//! Where state is kept.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gleaner_agent::system::service::{Daemon, Service};
use gleaner_protocol::transport::{Identity, load_private, private_folder};

pub(crate) struct Home(pub(crate) PathBuf);

fn named() -> Option<PathBuf> {
    std::env::var_os("GLEANER_HOME").filter(|name| !name.is_empty()).map(PathBuf::from)
}

/// The installed services, which commands also look to, unless a home has been named.
pub(crate) fn services(daemon: Daemon) -> impl Iterator<Item = Service> {
    [Service::of_user(daemon), Some(Service::of_system(daemon))]
        .into_iter()
        .flatten()
        .filter(|service| named().is_none() && service.is_installed())
}

impl Home {
    pub(crate) fn find() -> Result<Self> {
        let home = named().or_else(|| Some(dirs::data_dir()?.join("gleaner")));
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

    /// The identity that commands use: from a login, or else a coordinator's that this account can read.
    pub(crate) fn identity(&self) -> Result<Option<Identity>> {
        let installed = services(Daemon::Coordinator).map(|service| Self(service.home).own_identity());
        let mut paths =
            [self.login()].into_iter().chain(installed.filter(|path| path.exists())).chain([self.own_identity()]);
        Ok(paths.find_map(|path| load_private(&path).transpose()).transpose()?)
    }
}
