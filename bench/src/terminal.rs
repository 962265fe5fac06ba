//! A real terminal, in which a machine's owner types.

use std::{
    fs::{File, FileTimes},
    io::{Read, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use rustix::{
    fs::{Mode, OFlags, open},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};

pub struct Terminal {
    pub path: PathBuf,
    keyboard: File,
    shell: File,
}

impl Terminal {
    /// One that was left a day ago.
    pub fn open() -> Result<Self> {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&keyboard)?;
        unlockpt(&keyboard)?;
        let path = PathBuf::from(ptsname(&keyboard, Vec::new())?.into_string()?);
        let shell = open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?.into();
        let terminal = Self { path, keyboard: keyboard.into(), shell };
        terminal.leave().map(|()| terminal)
    }

    /// Types a line, and reads it as a shell would.
    pub fn press_enter(&mut self) -> Result<()> {
        self.keyboard.write_all(b"\n")?;
        Ok(self.shell.read_exact(&mut [0])?)
    }

    /// Makes it a day since anything was typed.
    pub fn leave(&self) -> Result<()> {
        Ok(self.shell.set_times(FileTimes::new().set_accessed(SystemTime::now() - Duration::from_secs(24 * 3600)))?)
    }
}
