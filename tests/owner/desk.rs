//! A desktop's agent, and what can be seen of it from outside.

use std::{
    fs,
    process::{Command, Stdio},
};

use gleaner_bench::{
    lab::{Lab, output, wait_for},
    machine::Machine,
    terminal::Terminal,
};
use rustix::process::Pid;
use tempfile::TempDir;

use crate::fixtures::lab;

/// The table `t` has the numbers below this.
pub(super) const ROWS: u64 = 40_000;

/// A pool whose one agent is `desk`. The load and terminals of the machine that runs the tests do
/// not count, unless a test says so.
pub(super) struct Desk {
    pub(super) agent: Option<Machine>,
    pub(super) lab: Lab,
    pub(super) terminal: Terminal,
    pub(super) folder: TempDir,
}

impl Desk {
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("data");
        fs::create_dir_all(data.join("t")).unwrap();
        for part in 0..8 {
            let rows: String = (0..ROWS).filter(|x| x % 8 == part).map(|x| format!("{x}\n")).collect();
            fs::write(data.join(format!("t/{part}.csv")), format!("x\n{rows}")).unwrap();
        }
        Self { agent: None, lab: lab(&data, 0), terminal: Terminal::open().unwrap(), folder }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = self.lab.command("desk");
        command.args(["agent", "--name", "desk", "--threads", "1", "--memory", "256MiB", "--no-gpu"]);
        command.env("GLEANER_TOKEN", &self.lab.token).env("GLEANER_AGENT_TERMINALS", &self.terminal.path);
        command.env("GLEANER_AGENT_MOST_LOAD", "10000").env("GLEANER_AGENT_KEEP_FREE", "0");
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}/none", self.folder.path().display()));
        command.stderr(Stdio::null());
        command
    }

    pub(super) fn start(&mut self, change: impl FnOnce(&mut Command) -> &mut Command) {
        self.agent = None;
        self.agent = Some(Machine::start(change(&mut self.command())).unwrap());
    }

    pub(super) fn steer(&self, words: &[&str]) -> String {
        output(self.lab.command("desk").arg("agent").args(words)).unwrap()
    }

    /// Waits until `gleaner agent status` says so.
    #[track_caller]
    pub(super) fn says(&self, words: &str) {
        let said = || output(self.lab.command("desk").args(["agent", "status"])).unwrap_or_default();
        wait_for(words, || Ok(said().contains(words).then_some(())))
            .unwrap_or_else(|_| panic!("not {words}: {}", said()));
    }

    /// Waits until the coordinator has the reason too, and nothing is left of the worker.
    #[track_caller]
    pub(super) fn rests(&self, reason: &str) {
        self.says(reason);
        let is_listed = || {
            let pool = self.lab.status()?;
            let listed = matches!(&pool.resting[..], [only] if only.name == "desk" && only.reason.contains(reason));
            Ok((listed && pool.agents.is_empty() && self.workers().is_empty()).then_some(()))
        };
        wait_for("the agent to be listed as resting", is_listed).unwrap();
    }

    pub(super) fn holds_units(&self) {
        let holds = || Ok(self.lab.status()?.agents.iter().any(|agent| agent.attempts > 0).then_some(()));
        wait_for("the agent to hold a unit", holds).unwrap();
    }

    /// Returns its worker.
    pub(super) fn works(&self) -> Option<Pid> {
        self.holds_units();
        self.says("desk: working");
        self.workers().pop()
    }

    pub(super) fn workers(&self) -> Vec<Pid> {
        let pid = self.agent.as_ref().unwrap().pid();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        children
            .split_whitespace()
            .map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap())
            .filter(|&pid| lives(pid))
            .collect()
    }
}

pub(super) fn lives(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains("VmRSS"))
}
