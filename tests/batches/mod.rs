//! Batches give what their statements give one by one.

mod load;
mod random;
mod rewrite;
mod scripts;
mod tpch;

use std::{fs, process::Command};

use gleaner_bench::lab::output;
use tempfile::NamedTempFile;

/// The statements, as a file to give `--file`.
fn script(statements: &[String]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, statements.join(";\n")).unwrap();
    file
}

/// What `gleaner sql` prints for them as CSV.
#[track_caller]
fn run(mut sql: Command, statements: &[String], flags: &[&str]) -> String {
    output(sql.args(["--format", "csv", "--file"]).arg(script(statements).path()).args(flags)).unwrap()
}

/// Runs them as a batch, and gives the reason for each that was not shared.
#[track_caller]
fn left_alone(sql: Command, statements: &[String]) -> Vec<String> {
    let explained: Vec<_> = statements.iter().map(|sql| format!("EXPLAIN ANALYZE {sql}")).collect();
    run(sql, &explained, &["--batch"]).lines().filter(|line| line.contains(": alone: ")).map(str::to_owned).collect()
}

#[track_caller]
fn assert_same(batched: &str, alone: &str, what: &str) {
    let differing = batched.lines().zip(alone.lines()).enumerate().find(|(_, (found, expected))| found != expected);
    assert_eq!(differing, None, "{what}");
    assert_eq!(batched.len(), alone.len(), "{what}");
}
