//! Puts a service on this machine, and takes it off.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Daemon, Service};

const POLKIT_RULES: &str = "/etc/polkit-1/rules.d";

fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", said.lines().collect::<Vec<_>>().join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Whole or not at all, and never readable by more than `mode` and `group` allow.
fn write(path: &Path, text: &str, mode: u32, group: Option<u32>) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        if !folder.exists() {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        chown(&file, None, group)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

impl Service {
    fn systemctl(&self, arguments: &[&str]) -> Result<()> {
        run("systemctl", &[&[if self.of_system { "--system" } else { "--user" }], arguments].concat()).map(drop)
    }

    fn unit_folder(&self) -> PathBuf {
        self.config.join(if self.of_system { "systemd/system" } else { "systemd/user" })
    }

    pub fn is_installed(&self) -> bool {
        self.unit_folder().join(self.name()).with_extension("service").exists()
    }

    fn polkit_rule(&self) -> Option<PathBuf> {
        let wanted = self.of_system && self.daemon == Daemon::Agent && Path::new(POLKIT_RULES).exists();
        wanted.then(|| Path::new(POLKIT_RULES).join("50-gleaner.rules"))
    }

    /// The ids of the system service's user and group.
    fn account(&self) -> Result<(u32, u32)> {
        let id = |kind| anyhow::Ok(run("id", &[kind, &self.name()])?.parse()?);
        Ok((id("--user")?, id("--group")?))
    }

    /// Starts the service, now and at each boot. Over an earlier install, it keeps the home.
    pub fn install(&self, settings: &str, writable: &[PathBuf]) -> Result<()> {
        let (name, program) = (self.name(), std::env::current_exe()?);
        ensure!(
            !self.of_system || program.starts_with("/usr") || program.starts_with("/opt"),
            "a system service runs a program under /usr or /opt; first run `sudo install {} /usr/local/bin`",
            program.display()
        );
        let units = self.units(&program, writable)?;
        self.systemctl(&["show-environment"]).context("a service needs systemd")?;
        if self.of_system && self.account().is_err() {
            let home = self.home.to_string_lossy();
            run("useradd", &["--system", "--user-group", "--home-dir", &home, "--shell", "/usr/sbin/nologin", &name])?;
        }
        let (user, group) = self.of_system.then(|| self.account()).transpose()?.unzip();
        for folder in writable.iter().filter(|folder| !folder.exists()) {
            let made = fs::create_dir_all(folder).and_then(|()| chown(folder, user, group));
            made.with_context(|| format!("cannot make {}", folder.display()))?;
        }
        write(&self.settings(), settings, if self.of_system { 0o640 } else { 0o600 }, group)?;
        for (name, text) in units {
            write(&self.unit_folder().join(name), &text, 0o644, None)?;
        }
        if let Some(rule) = self.polkit_rule() {
            write(&rule, include_str!("units/gleaner.rules"), 0o644, None)?;
        }
        self.systemctl(&["daemon-reload"])?;
        self.systemctl(&["enable", &name])?;
        self.systemctl(&["restart", &name])
    }

    /// With `keep_home`, the home stays, and so do the settings and the account that go with it.
    pub fn uninstall(&self, keep_home: bool) -> Result<()> {
        let (name, folder) = (self.name(), self.unit_folder());
        let units = self.templates().iter().map(|&(unit, _)| unit).filter(|unit| folder.join(unit).exists());
        let units: Vec<_> = units.collect();
        ensure!(!units.is_empty() || self.settings().exists(), "{name} is not installed in {}", folder.display());
        // Stopping the slice stops the workers, whose unit is only a template.
        for unit in units.iter().filter(|unit| !unit.contains('@')) {
            self.systemctl(&["disable", "--now", unit])?;
        }
        units.iter().map(|unit| folder.join(unit)).chain(self.polkit_rule()).try_for_each(|file| remove(&file))?;
        self.systemctl(&["daemon-reload"])?;
        if keep_home {
            return Ok(());
        }
        remove(&self.home)?;
        if self.of_system && self.account().is_ok() {
            run("userdel", &[&name])?;
        }
        remove(&self.settings().with_extension("env"))?;
        remove(&self.settings())?;
        // The other daemon's settings may be there.
        _ = fs::remove_dir(self.config.join("gleaner"));
        Ok(())
    }
}
