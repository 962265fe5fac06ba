//! The suite's command line.

use std::process::Command;

#[test]
fn the_committed_scenarios_load() {
    let listed = gleaner_bench::lab::output(Command::new(env!("CARGO_BIN_EXE_gleaner-bench")).arg("list")).unwrap();
    assert!(listed.lines().any(|line| line.starts_with("faults: ")), "{listed}");
}
