//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::{experiments::Experiment, scenario::EngineName};

/// Puts Gleaner and its rivals through faults, and checks every answer.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The folder that holds scenarios/, queries/ and rivals/ [default: bench/ of the source]
    #[arg(long, global = true, value_name = "DIR", default_value = env!("CARGO_MANIFEST_DIR"), hide_default_value = true)]
    pub(crate) suite: PathBuf,
    /// Where results.json and report.html go. A case that is run again replaces its earlier result
    #[arg(long, global = true, value_name = "DIR", default_value = "target/bench/results")]
    pub(crate) out: PathBuf,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the scenarios and their cases
    List,
    /// Run scenarios, and fail if an answer is wrong, a fault is not seen to hit or a target is missed
    Run(RunArgs),
    #[command(flatten)]
    Experiment(Experiment),
    /// Print the results so far as Markdown, and write the page again
    Report {
        /// Rewrite the marked tables of this Markdown file in place of printing
        #[arg(long, value_name = "FILE")]
        into: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// SCENARIO or SCENARIO/CASE [default: all]
    pub(crate) names: Vec<String>,
    /// [default: all that a case names]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub(crate) engine: Vec<EngineName>,
    /// The binary to test [default: the one beside this one]
    #[arg(long, value_name = "FILE")]
    pub(crate) gleaner: Option<PathBuf>,
    /// Holds sf1/, sf10/ and so on, and the answers; what is missing is made
    #[arg(long, value_name = "DIR", default_value = "target/bench/data")]
    pub(crate) data: PathBuf,
    /// Where rivals/install.sh put the rivals
    #[arg(long, value_name = "DIR", default_value = "target/bench/rivals")]
    pub(crate) rivals: PathBuf,
    /// In place of each case's scale factor
    #[arg(long)]
    pub(crate) scale: Option<f64>,
    /// In place of each case's number of runs
    #[arg(long)]
    pub(crate) runs: Option<usize>,
    /// In place of each case's time limit for a query under faults
    #[arg(long, value_name = "SECONDS")]
    pub(crate) limit: Option<f64>,
    /// In place of each case's seed
    #[arg(long)]
    pub(crate) seed: Option<u64>,
    /// Stop and continue agents to set their speed, even where cgroups are permitted
    #[arg(long)]
    pub(crate) duty_cycle: bool,
}
