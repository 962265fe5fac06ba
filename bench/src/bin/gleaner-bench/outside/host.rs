//! One emulated computer: its processes, its speed and its link.

use anyhow::Result;
use gleaner_bench::machine::Machine;
use rustix::process::Signal;

use super::{Cgroup, process, proxy::Proxy};

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) cores: f64,
    pub(crate) proxy: Option<Proxy>,
    /// Without one, only the first process is reached, and a duty cycle sets its speed.
    cgroup: Option<Cgroup>,
    machine: Machine,
    /// The CPU seconds that it had used, once it is killed.
    killed: Option<f64>,
}

impl Host {
    /// It runs freely until it is paced.
    pub(crate) fn new(name: String, cores: f64, machine: Machine, quota: bool) -> Result<Self> {
        let cgroup = quota.then(Cgroup::new).transpose()?;
        cgroup.iter().try_for_each(|cgroup| cgroup.admit(machine.pid()))?;
        Ok(Self { name, cores, proxy: None, cgroup, machine, killed: None })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.machine.pid()
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.killed.is_some()
    }

    /// Lets it run at `share` of its speed.
    pub(crate) fn pace(&mut self, share: f64) -> Result<()> {
        let Some(cgroup) = &self.cgroup else {
            return self.machine.throttle(self.cores * share);
        };
        cgroup.limit(Some(self.cores * share))?;
        cgroup.signal(Signal::CONT);
        Ok(())
    }

    pub(crate) fn freeze(&mut self) {
        match &self.cgroup {
            Some(cgroup) => cgroup.signal(Signal::STOP),
            None => self.machine.freeze(),
        }
    }

    pub(crate) fn kill(&mut self) {
        self.killed = Some(self.cpu_seconds());
        self.cgroup = None;
        self.machine.kill();
    }

    pub(crate) fn cpu_seconds(&self) -> f64 {
        let pids = || self.cgroup.as_ref().map_or_else(|| vec![self.pid()], Cgroup::pids);
        self.killed.unwrap_or_else(|| pids().into_iter().map(process::cpu_seconds).sum())
    }
}
