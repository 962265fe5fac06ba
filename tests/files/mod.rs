//! The files that people have, read by `--local`, by a pool and from an export. These tests need
//! `python3` with pyarrow and duckdb.

mod catalog;
mod folders;
mod forms;
mod spread;
mod tpch;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use gleaner_bench::lab::{Answer, Lab, output};
use tempfile::TempDir;

use crate::fixtures::{SCRATCH, assert_refused, lab, local};

/// A folder, and a pool whose one agent both mounts it and exports it as `field`.
struct Site {
    lab: Lab,
    folder: TempDir,
}

fn python(folder: &Path, script: &str) -> String {
    let prelude = "import duckdb, gzip, pyarrow as pa, pyarrow.parquet as pq\nfrom pyarrow import orc\n";
    output(Command::new("python3").current_dir(folder).arg("-c").arg(format!("{prelude}{script}"))).unwrap()
}

impl Site {
    fn new<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Self {
        let mut site = Self::without_agents();
        files.iter().for_each(|(name, content)| site.write(name, content));
        let export = format!("field={}", site.folder.path().display());
        site.lab.add_agent("a0", &["--threads", "1", "--export", &export]).unwrap();
        site.lab.wait_for_agents(1).unwrap();
        site
    }

    fn without_agents() -> Self {
        let folder = tempfile::tempdir_in(SCRATCH).unwrap();
        Self { lab: lab(folder.path(), 0), folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn python(&self, script: &str) -> String {
        python(self.folder.path(), script)
    }

    /// `@` stands before each table's name, and marks where an export's name goes.
    fn ways(&self, sql: &str) -> [Command; 3] {
        let pool = || {
            let mut command = self.lab.command("head");
            command.arg("sql");
            command
        };
        [(local(self.folder.path()), ""), (pool(), ""), (pool(), "field.")].map(|(mut command, schema)| {
            command.args(["--format", "csv", &sql.replace('@', schema)]);
            command
        })
    }

    /// `rows` are the lines of the answer after its header.
    #[track_caller]
    fn check(&self, sql: &str, rows: &str) {
        for mut way in self.ways(sql) {
            let csv = output(&mut way).unwrap_or_else(|error| panic!("{way:?}: {error}"));
            assert_eq!(body(&csv), rows, "{way:?}");
        }
    }

    #[track_caller]
    fn check_refused(&self, sql: &str, causes: &[&str]) {
        for (mut way, schema) in self.ways(sql).into_iter().zip(["", "", "field."]) {
            causes.iter().for_each(|cause| assert_refused(&mut way, &cause.replace('@', schema)));
        }
    }

    #[track_caller]
    fn ask(&self, sql: &str) -> Answer {
        self.lab.query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// Through the pool alone.
    #[track_caller]
    fn rows(&self, sql: &str) -> String {
        body(&self.ask(sql).csv).to_owned()
    }

    #[track_caller]
    fn refusal(&self, sql: &str) -> String {
        self.lab.query(sql).err().unwrap_or_else(|| panic!("{sql} was answered")).to_string()
    }
}

fn body(csv: &str) -> &str {
    csv.split_once('\n').map_or("", |(_, rows)| rows.trim_end_matches('\n'))
}
