//! Users' functions and types. These tests need `python3` with pyarrow, numpy and uv.

mod manual;
mod packages;
mod pool;
mod queries;
mod statements;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use gleaner_bench::lab::{Lab, output};
use tempfile::TempDir;

use crate::fixtures::{assert_refused, lab};

const TWICE: &str = "CREATE FUNCTION twice(BIGINT) RETURNS BIGINT LANGUAGE wasm AS 'twice.wat'";

/// A folder that workers can write in whatever their account, with `twice.wat` and a table
/// `numbers` of 8 files, in which `n` goes from 0 to 799.
fn data() -> TempDir {
    let has_packages = output(Command::new("python3").args(["-c", "import pyarrow, numpy, uv"]));
    has_packages.expect("these tests need python3 with pyarrow, numpy and uv");
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    fs::write(folder.path().join("twice.wat"), include_str!("../../examples/wasm/twice.wat")).unwrap();
    fs::create_dir(folder.path().join("numbers")).unwrap();
    for part in 0..8 {
        let rows: String = (part * 100..part * 100 + 100).map(|n| format!("{n},{},w{n}\n", n % 7)).collect();
        fs::write(folder.path().join(format!("numbers/{part}.csv")), format!("n,k,word\n{rows}")).unwrap();
    }
    folder
}

fn python_lab(data: &Path, agents: usize) -> Lab {
    let mut lab = lab(data, 0);
    for index in 0..agents {
        lab.add_agent(&format!("a{index}"), &["--threads", "1", "--allow-python"]).unwrap();
    }
    lab.wait_for_agents(agents).unwrap();
    lab
}

/// The rows of a result, without its header.
#[track_caller]
fn rows(lab: &Lab, sql: &str) -> Vec<String> {
    let answer = lab.query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    answer.csv.lines().skip(1).map(str::to_owned).collect()
}

#[track_caller]
fn assert_fails(lab: &Lab, sql: &str, cause: &str) {
    assert_refused(lab.command("head").args(["sql", sql]), cause);
}
