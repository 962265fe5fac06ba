//! An agent or a coordinator as a systemd service: of the system, under an account of its own, or
//! of one user.

mod install;
mod units;

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Daemon {
    Agent,
    Coordinator,
}

impl Daemon {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Coordinator => "coordinator",
        }
    }
}

pub struct Service {
    daemon: Daemon,
    of_system: bool,
    /// What systemd calls %E.
    config: PathBuf,
    /// What systemd calls %t.
    runtime: PathBuf,
    pub home: PathBuf,
}

impl Service {
    pub fn of_system(daemon: Daemon) -> Self {
        let home = format!("/var/lib/gleaner-{}", daemon.name()).into();
        Self { daemon, of_system: true, config: "/etc".into(), runtime: "/run".into(), home }
    }

    /// `None` outside a session that systemd manages.
    pub fn of_user(daemon: Daemon) -> Option<Self> {
        let home = dirs::data_dir()?.join(format!("gleaner-{}", daemon.name()));
        Some(Self { daemon, of_system: false, config: dirs::config_dir()?, runtime: dirs::runtime_dir()?, home })
    }

    /// The one that this account can install.
    pub fn own(daemon: Daemon) -> Option<Self> {
        if rustix::process::geteuid().is_root() { Some(Self::of_system(daemon)) } else { Self::of_user(daemon) }
    }

    /// Of the unit, and of the system's account.
    fn name(&self) -> String {
        format!("gleaner-{}", self.daemon.name())
    }

    pub fn settings(&self) -> PathBuf {
        self.config.join("gleaner").join(self.daemon.name()).with_extension("toml")
    }

    pub fn control_socket(&self) -> PathBuf {
        control_socket(&self.runtime)
    }

    /// A command for a person to run.
    pub fn journal(&self) -> String {
        format!("{} {}", if self.of_system { "sudo journalctl --unit" } else { "journalctl --user-unit" }, self.name())
    }
}

pub fn control_socket(runtime: &Path) -> PathBuf {
    runtime.join("gleaner-agent/control.sock")
}

pub fn worker_socket(runtime: &Path) -> PathBuf {
    runtime.join("gleaner-agent-worker.sock")
}
