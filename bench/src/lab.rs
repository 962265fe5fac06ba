//! A coordinator and its agents on loopback, used through the command line as a person would.

use std::{
    fs::File,
    net::{SocketAddr, UdpSocket},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use gleaner_protocol::{PoolStatus, QueryReport};
use tempfile::{NamedTempFile, TempDir};

use crate::machine::Machine;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Lab {
    pub agents: Vec<Machine>,
    pub coordinator: Machine,
    /// An agent's token.
    pub token: String,
    setup: Setup,
}

struct Setup {
    binary: PathBuf,
    data: PathBuf,
    address: String,
    flags: Vec<String>,
    /// Holds each process's home and log.
    folder: TempDir,
}

/// A query that has been sent.
pub struct Running {
    pub client: Child,
    report: NamedTempFile,
}

pub struct Answer {
    pub csv: String,
    pub report: QueryReport,
}

/// Polls until `check` gives something.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(found) = check()? {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(10));
    }
    bail!("waited {PATIENCE:?} for {what}")
}

/// A command's standard output, or its standard error as the failure.
pub fn output(command: &mut Command) -> Result<String> {
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)
}

fn finish(child: Child) -> Result<String> {
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

impl Setup {
    fn command(&self, home: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.env("GLEANER_HOME", self.folder.path().join(home)).env_remove("GLEANER_TOKEN").stdin(Stdio::null());
        // No agent of a lab keeps the real machine awake, or sees its owner.
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", self.folder.path().join("bus").display()));
        command
    }

    fn daemon(&self, home: &str) -> Result<Command> {
        let mut command = self.command(home);
        command.stderr(File::create(self.log(home))?);
        Ok(command)
    }

    fn log(&self, home: &str) -> PathBuf {
        self.folder.path().join(format!("{home}.log"))
    }

    fn start_coordinator(&self) -> Result<Machine> {
        let mut command = self.daemon("head")?;
        command.args(["coordinator", "--listen", &self.address, "--data"]).arg(&self.data).args(&self.flags);
        let coordinator = Machine::start(&mut command)?;
        wait_for("the coordinator", || {
            let log = std::fs::read_to_string(self.log("head"))?;
            ensure!(!log.contains("error:"), "the coordinator did not start: {log}");
            Ok(log.contains("listening").then_some(()))
        })?;
        Ok(coordinator)
    }
}

impl Lab {
    /// Starts a coordinator over `data`, with `flags`. Homes and logs go under `scratch`.
    pub fn start(binary: &Path, data: &Path, scratch: &Path, flags: &[&str]) -> Result<Self> {
        let free = UdpSocket::bind("127.0.0.1:0")?.local_addr()?;
        Self::start_at(free, binary, data, scratch, flags)
    }

    pub fn start_at(address: SocketAddr, binary: &Path, data: &Path, scratch: &Path, flags: &[&str]) -> Result<Self> {
        let setup = Setup {
            binary: binary.to_owned(),
            data: data.to_owned(),
            address: address.to_string(),
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            folder: tempfile::tempdir_in(scratch)?,
        };
        let coordinator = setup.start_coordinator()?;
        let token = output(setup.command("head").args(["token", "create", "--role", "agent"]))?.trim().to_owned();
        Ok(Self { agents: Vec::new(), coordinator, token, setup })
    }

    /// Kills the coordinator, if it is running, and starts it again from the same home.
    pub fn restart_coordinator(&mut self) -> Result<()> {
        self.coordinator.kill();
        self.coordinator = self.setup.start_coordinator()?;
        Ok(())
    }

    /// `gleaner` with the named home. The coordinator's is `head`.
    pub fn command(&self, home: &str) -> Command {
        self.setup.command(home)
    }

    /// Starts an agent, which mounts the data unless `flags` name another mount.
    pub fn add_agent(&mut self, name: &str, flags: &[&str]) -> Result<&mut Machine> {
        let mut command = self.setup.daemon(name)?;
        command.args(["agent", "--policy", "dedicated", "--name", name]).env("GLEANER_TOKEN", &self.token).args(flags);
        if !flags.contains(&"--mount") {
            command.arg("--mount").arg(&self.setup.data);
        }
        self.agents.push(Machine::start(&mut command)?);
        self.agents.last_mut().context("an agent was just added")
    }

    pub fn status(&self) -> Result<PoolStatus> {
        Ok(serde_json::from_str(&output(self.command("head").args(["status", "--format", "json"]))?)?)
    }

    pub fn wait_for_agents(&self, count: usize) -> Result<()> {
        wait_for("the agents to join", || Ok((self.status()?.agents.len() >= count).then_some(())))
    }

    pub fn begin(&self, sql: &str) -> Result<Running> {
        let report = NamedTempFile::new_in(self.setup.folder.path())?;
        let mut command = self.command("head");
        command.args(["sql", "--format", "csv", "--report"]).arg(report.path()).args(["--", sql]);
        Ok(Running { client: command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?, report })
    }

    pub fn query(&self, sql: &str) -> Result<Answer> {
        self.begin(sql)?.finish()
    }
}

impl Running {
    pub fn finish(self) -> Result<Answer> {
        let csv = finish(self.client)?;
        Ok(Answer { csv, report: serde_json::from_slice(&std::fs::read(self.report.path())?)? })
    }
}
