//! A control group, version 1 or 2, that holds a tree of processes to a CPU quota.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::process;

const PREFIX: &str = "gleaner-bench-";
const PERIOD_MICROS: f64 = 20_000.0;
/// The kernel's bounds.
const LEAST_QUOTA_MICROS: f64 = 1_000.0;
const MOST_PERIOD_MICROS: f64 = 1_000_000.0;

/// Dropping it ends its processes.
pub(crate) struct Cgroup(PathBuf);

fn root() -> &'static Path {
    let first_version = Path::new("/sys/fs/cgroup/cpu");
    if first_version.join("cpu.cfs_quota_us").exists() { first_version } else { Path::new("/sys/fs/cgroup") }
}

impl Cgroup {
    pub(crate) fn new() -> Result<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let folder = root().join(format!("{PREFIX}{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed)));
        fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let group = Self(folder);
        group.limit(None)?;
        Ok(group)
    }

    /// Removes the empty groups that an interrupted suite left.
    pub(crate) fn sweep() {
        for entry in fs::read_dir(root()).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
            if owner.is_some_and(|owner| !Path::new("/proc").join(owner).exists()) {
                _ = fs::remove_dir(entry.path());
            }
        }
    }

    pub(crate) fn admit(&self, pid: u32) -> Result<()> {
        self.write("cgroup.procs", pid.to_string())
    }

    pub(crate) fn limit(&self, cores: Option<f64>) -> Result<()> {
        let period = cores.map_or(0.0, |cores| LEAST_QUOTA_MICROS / cores).clamp(PERIOD_MICROS, MOST_PERIOD_MICROS);
        let quota = cores.map(|cores| format!("{:.0}", (cores * period).max(LEAST_QUOTA_MICROS)));
        if self.0.join("cpu.max").exists() {
            return self.write("cpu.max", format!("{} {period:.0}", quota.as_deref().unwrap_or("max")));
        }
        self.write("cpu.cfs_period_us", format!("{period:.0}"))?;
        self.write("cpu.cfs_quota_us", quota.unwrap_or("-1".into()))
    }

    pub(crate) fn pids(&self) -> Vec<u32> {
        let listed = fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
        listed.lines().filter_map(|pid| pid.parse().ok()).collect()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.pids().into_iter().for_each(|pid| process::signal(pid, signal));
    }

    fn write(&self, file: &str, value: String) -> Result<()> {
        fs::write(self.0.join(file), value).with_context(|| format!("cannot set {file} of {}", self.0.display()))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Even dying takes CPU time.
        _ = self.limit(None);
        for _ in 0..1000 {
            self.signal(Signal::KILL);
            if fs::remove_dir(&self.0).is_ok() {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}
