//! Measurements that are not scenarios: each sets up a pool of its own kind and prints a table.

mod arcadb;
mod batches;
mod files;
mod flight;
mod functions;
mod gpu;
mod interfaces;
mod mocha;
mod owner;
mod pairs;
mod relay;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub(crate) enum Experiment {
    /// What an agent costs its machine's owner
    Owner(owner::Options),
    /// TPC-H on agents that see none of the data
    Relay(relay::Options),
    /// Shipped functions beside built-in ones and DuckDB
    Functions(functions::Options),
    /// Placement behind a limited link, forced both ways and chosen
    Mocha(mocha::Options),
    /// Each feature through each interface, beside DuckDB
    Interfaces(interfaces::Options),
    /// Joins with no equality on the CPU, beside DuckDB
    Pairs(pairs::Options),
    /// Check every GPU path against its CPU twin, then time it beside PyTorch
    Gpu(gpu::Options),
    /// Models over images, on like agents and on placed ones
    Arcadb(arcadb::Options),
    /// Instances of TPC-H templates as a batch, beside running them in turn
    Batches(batches::Options),
    /// Large results and small queries through Flight SQL, beside DuckDB
    Flight(flight::Options),
    /// Text and ORC beside DuckDB, very many files, and data that grows tenfold
    Files(files::Options),
}

#[derive(Args)]
struct Setting {
    /// The binary to test [default: the one beside this one]
    #[arg(long, value_name = "FILE")]
    gleaner: Option<PathBuf>,
    /// Holds the inputs; what is missing is made
    #[arg(long, value_name = "DIR", default_value = "target/bench/data")]
    data: PathBuf,
    /// An interpreter that has the rivals and what Python functions need
    #[arg(long, value_name = "FILE", default_value = "python3")]
    python: PathBuf,
}

impl Setting {
    fn gleaner(&self) -> Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name("gleaner");
        Ok(std::path::absolute(self.gleaner.as_ref().unwrap_or(&beside))?)
    }

    fn data(&self) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.data)?;
        Ok(self.data.canonicalize()?)
    }
}

impl Experiment {
    pub(crate) fn run(&self) -> Result<()> {
        match self {
            Self::Owner(options) => owner::run(options),
            Self::Relay(options) => relay::run(options),
            Self::Functions(options) => functions::run(options),
            Self::Mocha(options) => mocha::run(options),
            Self::Interfaces(options) => interfaces::run(options),
            Self::Pairs(options) => pairs::run(options),
            Self::Gpu(options) => gpu::run(options),
            Self::Arcadb(options) => arcadb::run(options),
            Self::Batches(options) => batches::run(options),
            Self::Flight(options) => flight::run(options),
            Self::Files(options) => files::run(options),
        }
    }
}
