//! Everything that is particular to Linux and systemd.

mod family;
mod gpu;
mod load;
pub(crate) mod logind;
mod meter;
mod power;
mod priority;
pub mod service;
mod terminals;

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

pub use self::power::on_battery;
pub(crate) use self::{family::Family, meter::Meter, priority::step_back, terminals::terminals_idle};

pub(crate) fn machine_id() -> String {
    fs::read_to_string("/etc/machine-id").unwrap_or_default()
}

/// The program that is running, even if an upgrade has replaced its file.
pub(crate) fn own_program() -> &'static Path {
    Path::new("/proc/self/exe")
}

/// A name for a socket that is within the limit of 107 bytes, however deep its folder.
pub(crate) struct ShortPath {
    path: PathBuf,
    _folder: File,
}

impl ShortPath {
    pub(crate) fn to(socket: &Path) -> io::Result<Self> {
        let (folder, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = File::open(folder)?;
        Ok(Self { path: Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name), _folder: folder })
    }
}

impl AsRef<Path> for ShortPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
