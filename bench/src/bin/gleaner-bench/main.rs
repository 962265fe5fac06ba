//! `gleaner-bench`: the fault-injection suite. `docs/reliability.md` gives its method.

mod args;
mod data;
mod engine;
mod experiments;
mod fault;
mod outside;
mod proof;
mod report;
mod results;
mod scenario;
mod soak;
mod suite;
mod trial;
mod workload;

use std::{
    fs,
    io::{Write, stdout},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Parser;

use crate::{
    args::{Cli, Command},
    report::{html, markdown},
};

/// Where things are on this computer, as absolute paths, and what it permits.
struct Places {
    suite: PathBuf,
    gleaner: PathBuf,
    data: PathBuf,
    rivals: PathBuf,
    out: PathBuf,
    scratch: PathBuf,
    /// Speeds are set by cgroups.
    quotas: bool,
}

fn main() -> ExitCode {
    run(Cli::parse())
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result<()> {
    let scenarios = || scenario::load(&cli.suite.join("scenarios"));
    match &cli.command {
        Command::Experiment(experiment) => experiment.run()?,
        Command::List => {
            for scenario in &scenarios()? {
                let cases: Vec<_> = scenario.cases.iter().map(|case| case.name.as_str()).collect();
                writeln!(stdout(), "{}: {}\n    {}", scenario.name, scenario.title, cases.join(" "))?;
            }
        }
        Command::Run(args) => suite::run(&cli, args, &scenarios()?)?,
        Command::Report { into } => {
            let (scenarios, measurements) = (scenarios()?, results::load(&cli.out)?);
            if !measurements.is_empty() {
                fs::write(cli.out.join("report.html"), html::page(&scenarios, &measurements))?;
            }
            if let Some(path) = into {
                let document = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
                return Ok(fs::write(path, markdown::fill(document, &scenarios, &measurements))?);
            }
            for scenario in &scenarios {
                writeln!(stdout(), "{}", markdown::section(scenario, &report::rows(scenario, &measurements)))?;
            }
        }
    }
    Ok(())
}
