//! Private networks and disks. Each belongs to the calling thread and to what it starts afterwards,
//! and goes when they do.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use gleaner_bench::lab::output;
use rustix::thread::{UnshareFlags, unshare_unsafe};

pub(super) fn enter(flags: UnshareFlags) -> Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsound, and no caller asks for that.
    unsafe { unshare_unsafe(flags) }.context("cannot make a namespace, which needs root")
}

/// Loopback alone, with an address from 127.0.1.1 up for each of `workers`.
pub(crate) fn private_network(workers: usize) -> Result<()> {
    enter(UnshareFlags::NEWNET)?;
    let ip = |words: &str| output(Command::new("ip").args(words.split(' '))).context("cannot run `ip`").map(drop);
    ip("link set lo up")?;
    (1..=workers).try_for_each(|worker| ip(&format!("address add 127.0.1.{worker}/32 dev lo")))
}

/// Unmounted when dropped.
pub(crate) struct SmallDisk(Box<Path>);

impl SmallDisk {
    pub(crate) fn mount(folder: &Path) -> Result<Self> {
        enter(UnshareFlags::NEWNS)?;
        output(Command::new("mount").args(["--make-rprivate", "/"]))?;
        output(Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(folder))?;
        Ok(Self(folder.into()))
    }

    /// Shrinks the disk to what it holds, which fills it at once, or gives it room again.
    pub(crate) fn set_full(&self, full: bool) -> Result<()> {
        let resize = || {
            let disk = rustix::fs::statvfs(&*self.0)?;
            let used = (disk.f_blocks - disk.f_bfree).max(1) * disk.f_frsize;
            let size = if full { used.to_string() } else { "50%".to_owned() };
            output(Command::new("mount").args(["-o", &format!("remount,size={size}")]).arg(&*self.0)).map(drop)
        };
        // A write between the two steps makes the new size too small.
        (0..100).fold(resize(), |tried, _| tried.or_else(|_| resize()))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = output(Command::new("umount").arg("--lazy").arg(&*self.0));
    }
}
