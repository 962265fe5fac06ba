//! A Gleaner pool, and the faults that only it is put through.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver},
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use gleaner_bench::{lab::Lab, tpch};
use gleaner_protocol::transport::Token;
use tempfile::TempDir;

use super::{Engine, Reply, strike, threads};
use crate::{
    Places, data,
    fault::Action,
    outside::{
        Host,
        namespace::SmallDisk,
        proxy::{Conditions, Proxy},
    },
    scenario::Case,
};

const CHANGED_FILE: &str = "lineitem.parquet";
const COORDINATOR: &str = "coordinator";

pub(crate) struct Gleaner {
    hosts: Vec<Host>,
    pub(crate) lab: Lab,
    disk: Option<SmallDisk>,
    /// Holds the spool, and the copy of the data if a file is to change.
    folder: TempDir,
    original_data: PathBuf,
    case: Case,
    quotas: bool,
}

impl Gleaner {
    pub(crate) fn start(places: &Places, case: &Case, data: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(&places.scratch)?;
        let [spool, copy, empty] = ["spool", "data", "empty"].map(|name| folder.path().join(name));
        [&spool, &copy, &empty].into_iter().try_for_each(fs::create_dir)?;
        let disk = case.has(|action| action == Action::FillDisk).then(|| SmallDisk::mount(&spool)).transpose()?;
        let changes = case.has(|action| action == Action::ChangeFile);
        if changes {
            data::files().try_for_each(|file| fs::copy(data.join(&file), copy.join(&file)).map(drop))?;
        }
        let mut flags = vec!["--spool", text(&spool)?, "--memory", &case.coordinator_memory];
        flags.extend(case.without.iter().flat_map(|part| ["--without", part]));
        let lab = Lab::start(&places.gleaner, if changes { &copy } else { data }, folder.path(), &flags)?;
        let (original_data, quotas) = (data.to_owned(), places.quotas);
        let mut pool = Self { hosts: Vec::new(), lab, disk, folder, original_data, case: case.clone(), quotas };
        for &cores in &case.agents {
            pool.join(cores, true)?;
        }
        pool.lab.wait_for_agents(case.agents.len())?;
        Ok(pool)
    }

    pub(crate) fn spool(&self) -> PathBuf {
        self.folder.path().join("spool")
    }

    /// Starts a client, and gives its process id.
    pub(crate) fn send(&self, sql: &str, done: impl FnOnce(Reply) + Send + 'static) -> Result<u32> {
        let running = self.lab.begin(sql)?;
        let pid = running.client.id();
        thread::spawn(move || {
            let (answer, ended) = (running.finish(), Instant::now());
            done(match answer.and_then(|answer| Ok((tpch::records(&answer.csv)?, answer.report))) {
                Ok((rows, report)) => Reply { ended, rows: Ok(rows), report: Some(report) },
                Err(error) => Reply { ended, rows: Err(format!("{error:#}")), report: None },
            });
        });
        Ok(pid)
    }

    fn join(&mut self, cores: f64, mounted: bool) -> Result<String> {
        let (name, threads, empty) =
            (format!("a{}", self.hosts.len()), threads(cores), self.folder.path().join("empty"));
        let mut flags = vec!["--threads", &threads, "--memory", &self.case.agent_memory];
        if !mounted {
            flags.extend(["--mount", text(&empty)?]);
        }
        let mut token: Token = self.lab.token.parse()?;
        let mut proxy = None;
        if self.case.has(|action| matches!(action, Action::Loss(_) | Action::Bandwidth(_))) {
            let coordinator = token.addresses.first().context("the token has no address")?.parse()?;
            token.addresses = vec![proxy.insert(Proxy::start(coordinator, self.case.seed)?).address.to_string()];
        }
        let direct = std::mem::replace(&mut self.lab.token, token.reveal());
        self.lab.add_agent(&name, &flags)?;
        self.lab.token = direct;
        let mut host = Host::new(name.clone(), cores, self.lab.agents.remove(0), self.quotas)?;
        host.proxy = proxy;
        host.pace(1.0)?;
        self.hosts.push(host);
        Ok(name)
    }

    /// Puts a new agent in the place of one that was killed.
    fn succeed(&mut self, place: usize) -> Result<String> {
        let (name, last) = (self.join(self.hosts[place].cores, true)?, self.hosts.len() - 1);
        self.hosts.swap(place, last);
        Ok(name)
    }

    fn impose(&self, place: usize, conditions: Conditions) -> String {
        self.hosts[place].proxy.iter().for_each(|proxy| proxy.impose(conditions));
        self.hosts[place].name.clone()
    }

    fn overwrite_with(&self, file: &str) -> Result<()> {
        fs::copy(self.original_data.join(file), self.folder.path().join("data").join(CHANGED_FILE))?;
        Ok(())
    }

    fn set_disk_full(&self, full: bool) -> Result<()> {
        self.disk.iter().try_for_each(|disk| disk.set_full(full))
    }
}

impl Engine for Gleaner {
    fn begin(&mut self, sql: &str) -> Result<Receiver<Reply>> {
        let (sender, receiver) = mpsc::channel();
        self.send(sql, move |reply| _ = sender.send(reply))?;
        Ok(receiver)
    }

    fn hosts(&mut self) -> &mut [Host] {
        &mut self.hosts
    }

    fn inject(&mut self, action: Action, place: usize) -> Result<String> {
        match action {
            Action::Kill | Action::Freeze | Action::Slow(_) => strike(&mut self.hosts[place], action),
            Action::Return if self.hosts[place].is_killed() => self.succeed(place),
            Action::Return => {
                self.impose(place, Conditions::default());
                strike(&mut self.hosts[place], action)
            }
            Action::Join | Action::JoinWithoutMount => self.join(self.hosts[place].cores, action == Action::Join),
            Action::Replace => {
                let victim = strike(&mut self.hosts[place], Action::Kill)?;
                self.succeed(place).map(|_| victim)
            }
            Action::Loss(loss) => Ok(self.impose(place, Conditions { loss, bytes_per_second: None })),
            Action::Bandwidth(rate) => Ok(self.impose(place, Conditions { loss: 0.0, bytes_per_second: Some(rate) })),
            Action::FillDisk => self.set_disk_full(true).map(|()| COORDINATOR.into()),
            Action::ChangeFile => self.overwrite_with("region.parquet").map(|()| COORDINATOR.into()),
            Action::RestartCoordinator => self.lab.restart_coordinator().map(|()| COORDINATOR.into()),
        }
    }

    fn mend(&mut self) -> Result<()> {
        if self.case.has(|action| action == Action::ChangeFile) {
            self.overwrite_with(CHANGED_FILE)?;
        }
        self.set_disk_full(false)
    }
}

impl Drop for Gleaner {
    /// A coordinator that is asked to stop tells its clients, so none is left waiting.
    fn drop(&mut self) {
        self.hosts.clear();
        _ = self.lab.coordinator.terminate();
    }
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))
}
