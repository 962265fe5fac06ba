//! The coordinator over time: what it remembers, what outlives a client, and what outlives a crash.

mod detached;
mod history;
mod put;
mod status;
mod upgrade;

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Command,
};

use gleaner_bench::lab::{Lab, output, wait_for};
use gleaner_protocol::transport::{Identity, Link, QueryRecord, load_private};
use tempfile::TempDir;

use crate::fixtures::BINARY;

/// Too much work for the coordinator itself, so it waits for as long as there is no agent. No kernel
/// takes a remainder, so every pair is tested.
pub(crate) const PAIRS: &str = "SELECT count(*) AS n FROM numbers a JOIN numbers b ON (a.x + b.x) % 4000 < 100";
/// 100 + 99 + ... + 1.
pub(crate) const PAIRS_ANSWER: &str = "n\n5050\n";

/// A coordinator with no agent yet, over a table `numbers` of the `x` from 0 to 1999.
pub(crate) struct Pool {
    lab: Lab,
    pub(crate) folder: TempDir,
}

impl Pool {
    pub(crate) fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("data");
        fs::create_dir(&data).unwrap();
        fs::write(data.join("numbers.csv"), (0..2000).fold("x\n".to_owned(), |csv, x| csv + &format!("{x}\n")))
            .unwrap();
        Self { lab: Lab::start(Path::new(BINARY), &data, folder.path(), flags).unwrap(), folder }
    }

    pub(crate) fn at(&self, home: &str, words: &[&str]) -> Command {
        let mut command = self.command(home);
        command.args(words);
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, home: &str, words: &[&str]) -> String {
        output(&mut self.at(home, words)).unwrap()
    }

    pub(crate) fn home(&self, name: &str) -> PathBuf {
        self.command(name).get_envs().find(|(key, _)| *key == "GLEANER_HOME").unwrap().1.unwrap().into()
    }

    pub(crate) fn log(&self, name: &str) -> String {
        fs::read_to_string(self.home(name).with_extension("log")).unwrap()
    }

    pub(crate) fn token(&self, role: &str) -> String {
        self.run("head", &["token", "create", "--role", role]).trim().to_owned()
    }

    /// With a token of its own. The client's name begins with `home@`.
    pub(crate) fn login(&self, home: &str, role: &str) {
        output(self.at(home, &["login", &self.token(role)]).env("USER", home)).unwrap();
    }

    pub(crate) fn identity(&self, home: &str) -> Identity {
        load_private(&self.home(home).join("login.json")).unwrap().unwrap()
    }

    pub(crate) async fn link(&self, home: &str) -> Link {
        Link::open(&self.identity(home)).await.unwrap()
    }

    pub(crate) fn add_worker(&mut self, name: &str) {
        self.add_agent(name, &["--threads", "1"]).unwrap();
    }

    #[track_caller]
    pub(crate) fn detach(&self, home: &str, sql: &str) -> String {
        self.run(home, &["sql", "--detach", sql]).trim().to_owned()
    }

    pub(crate) fn history(&self, home: &str) -> Vec<QueryRecord> {
        serde_json::from_str(&self.run(home, &["history", "--format", "json"])).unwrap()
    }

    pub(crate) fn catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home("head").join("coordinator/catalog.sqlite")).unwrap()
    }

    /// Until just so many queries wait for an agent. Gives their ids.
    #[track_caller]
    pub(crate) fn waiting(&self, count: usize) -> Vec<String> {
        let waiting = || {
            let queries = self.status()?.queries;
            let all_wait = queries.len() == count && queries.iter().all(|query| query.waiting.is_some());
            Ok(all_wait.then(|| queries.iter().map(|query| query.id.to_string()).collect()))
        };
        wait_for("the queries to wait for an agent", waiting).unwrap()
    }
}

impl Deref for Pool {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl DerefMut for Pool {
    fn deref_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }
}
