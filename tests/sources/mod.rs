//! Folders and databases that real agents export.

mod answers;
mod failures;
mod manual;
mod pushdown;
#[path = "../../sources/tests/databases/server.rs"]
#[expect(dead_code, reason = "only the crate's own tests give the server a certificate")]
mod server;

use std::{fs, path::PathBuf};

use gleaner_bench::lab::Lab;
use tempfile::TempDir;

use self::server::Postgres;
use crate::fixtures::lab;

/// A pool with the worker `a0` and the agent `field`, whose data the coordinator cannot see.
struct Site {
    lab: Lab,
    postgres: Postgres,
    sqlite: rusqlite::Connection,
    folder: TempDir,
}

impl Site {
    /// Nothing is exported yet. The pool's files go in `pool`, and the exported ones in `camera`.
    fn new(postgres: &str, sqlite: &str) -> Self {
        let folder = TempDir::new().unwrap();
        ["pool", "camera"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
        let connection = rusqlite::Connection::open(folder.path().join("logger.db")).unwrap();
        connection.execute_batch(&format!("PRAGMA journal_mode = WAL; {sqlite}")).unwrap();
        let lab = lab(&folder.path().join("pool"), 1);
        Self { lab, postgres: Postgres::start(postgres), sqlite: connection, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts `field`, which exports PostgreSQL as `lims`, SQLite as `logger` and the folder as `camera`.
    fn export(&mut self) {
        let local = |name: &str, path: &str| format!("{name}={}", self.path(path).display());
        let exports =
            [format!("lims={}", self.postgres.url()), local("logger", "logger.db"), local("camera", "camera")];
        self.add("field", &exports);
    }

    fn add(&mut self, name: &str, exports: &[String]) {
        let flags = exports.iter().flat_map(|export| ["--export", export]).chain(["--threads", "2"]);
        let agents = self.lab.status().unwrap().agents.len();
        self.lab.add_agent(name, &flags.collect::<Vec<_>>()).unwrap();
        self.lab.wait_for_agents(agents + 1).unwrap();
    }

    #[track_caller]
    fn csv(&self, sql: &str) -> String {
        self.lab.query(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).csv
    }

    #[track_caller]
    fn assert_refused(&self, sql: &str, cause: &str) {
        crate::fixtures::assert_refused(self.lab.command("head").args(["sql", sql]), cause);
    }

    /// The statements by which PostgreSQL gave rows for `sql`, and the answer.
    fn sent(&self, sql: &str) -> (Vec<String>, String) {
        let before = self.postgres.log().len();
        let answer = self.csv(sql);
        let log = self.postgres.log();
        let prepared = log[before..].lines().filter_map(|line| line.split_once("execute s")?.1.split_once(": "));
        (prepared.map(|(_, sql)| sql.to_owned()).filter(|sql| sql.contains(" FROM \"")).collect(), answer)
    }
}
