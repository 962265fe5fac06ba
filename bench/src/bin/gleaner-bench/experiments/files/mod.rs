//! Text and ORC files beside DuckDB, folders of very many files, and data that grows tenfold.

mod growth;
mod queries;

use std::{
    ops::AddAssign,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use gleaner_bench::{
    lab::{Lab, output},
    tpch,
};

use super::Setting;
use crate::outside::process::{cpu_seconds, peak_mib};

const RIVAL: &str = include_str!("../../../../../rivals/files.py");

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    #[arg(long, value_delimiter = ',', default_value = "csv,jsonl,orc", value_parser = ["csv", "jsonl", "orc"])]
    formats: Vec<String>,
    /// [default: all 22]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..=22))]
    queries: Vec<u8>,
    /// Of the one agent, and of DuckDB
    #[arg(long, default_value_t = 2)]
    threads: u32,
    #[arg(long)]
    no_duckdb: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// TPC-H at scale 1, checked against the published answers
    Tpch,
    /// Folders of 10,000 and 100,000 small files
    Many,
    /// One table at scales 0.1 and 1
    Growth,
}

/// Seconds.
#[derive(Clone, Copy, Default)]
struct Time {
    wall: f64,
    cpu: f64,
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        (self.wall, self.cpu) = (self.wall + other.wall, self.cpu + other.cpu);
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2} ({:.2})", self.wall, self.cpu)
    }
}

pub(super) fn run(options: &Options) -> Result<()> {
    type Run = fn(&Options) -> Result<()>;
    let all: [(_, Run); 3] = [(Part::Tpch, queries::run), (Part::Many, growth::many), (Part::Growth, growth::longer)];
    println!("Times are seconds, with seconds of CPU in brackets.");
    let wanted = all.into_iter().filter(|(part, _)| options.parts.is_empty() || options.parts.contains(part));
    wanted.map(|(_, run)| run).try_for_each(|run| run(options))
}

impl Options {
    fn rival(&self) -> Command {
        let mut command = Command::new(&self.setting.python);
        command.args(["-c", RIVAL]);
        command
    }

    /// TPC-H as DuckDB or pyarrow writes that format.
    fn converted(&self, scale: f64, format: &str) -> Result<PathBuf> {
        let source = self.setting.data()?.join(format!("sf{scale}"));
        tpch::generate(&source, scale, &tpch::TABLES)?;
        let folder = self.setting.data()?.join(format!("sf{scale}-{format}"));
        output(self.rival().args(["convert", format]).args([&source, &folder]))?;
        Ok(folder)
    }
}

/// A new coordinator and one agent, which know nothing of the files.
struct Pool(Lab);

impl Pool {
    fn start(options: &Options, data: &Path) -> Result<Self> {
        let mut lab = Lab::start(&options.setting.gleaner()?, data, &options.setting.data()?, &[])?;
        lab.add_agent("a0", &["--threads", &options.threads.to_string()])?;
        lab.wait_for_agents(1)?;
        Ok(Self(lab))
    }

    fn pids(&self) -> impl Iterator<Item = u32> {
        self.0.agents.iter().chain([&self.0.coordinator]).map(|machine| machine.pid())
    }

    /// The time is the client's, and the CPU is that of all three processes.
    fn time(&self, sql: &str) -> Result<(gleaner_bench::lab::Answer, Time)> {
        let used = || self.pids().chain([std::process::id()]).map(cpu_seconds).sum::<f64>();
        let (before, began) = (used(), Instant::now());
        let answer = self.0.query(sql)?;
        Ok((answer, Time { wall: began.elapsed().as_secs_f64(), cpu: used() - before }))
    }

    /// The agent's and then the coordinator's.
    fn peaks(&self) -> Result<String> {
        Ok(self.pids().map(|pid| Ok(peak_mib(pid)?.to_string())).collect::<Result<Vec<_>>>()?.join(" | "))
    }
}
