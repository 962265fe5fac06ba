//! A process by its id, through signals and `/proc`.

use std::fs;

use anyhow::{Context, Result};
use rustix::{
    param::{clock_ticks_per_second, page_size},
    process::{Pid, Signal, kill_process},
};

/// A process that has already ended is no error.
pub(crate) fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        _ = kill_process(pid, signal);
    }
}

/// A field of `/proc/PID/stat`, numbered as in proc(5).
fn field(pid: u32, number: usize) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The second field is the program's name, in brackets, and may hold spaces.
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

/// User and system time, with that of children that have ended.
pub(crate) fn cpu_seconds(pid: u32) -> f64 {
    (14..=17).filter_map(|number| field(pid, number)).sum::<u64>() as f64 / clock_ticks_per_second() as f64
}

pub(crate) fn resident_mib(pid: u32) -> Result<u64> {
    Ok((field(pid, 24).with_context(|| format!("process {pid} has ended"))? * page_size() as u64) >> 20)
}

/// The most that has been resident.
pub(crate) fn peak_mib(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    Ok(kib.with_context(|| format!("process {pid} has ended"))? >> 10)
}

/// What each open descriptor refers to.
pub(crate) fn descriptors(pid: u32) -> Result<Vec<String>> {
    let targets = fs::read_dir(format!("/proc/{pid}/fd"))?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    Ok(targets.map(|target| target.display().to_string()).collect())
}

/// How many processes descend from `ancestor`.
pub(crate) fn descendants(ancestor: u32) -> Result<u64> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parent = |pid: &u32| field(*pid, 4).map(|parent| parent as u32);
    Ok(pids.filter(|pid| std::iter::successors(parent(pid), parent).any(|above| above == ancestor)).count() as u64)
}
