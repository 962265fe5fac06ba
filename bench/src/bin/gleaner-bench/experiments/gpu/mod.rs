//! Check every GPU path against its CPU twin, then time it beside PyTorch.

mod checks;
mod timings;

use std::process::Command;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{Setting, arcadb};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Of each side of the timed similarity joins
    #[arg(long, default_value_t = 500_000)]
    vectors: usize,
    /// Of each side of the timed distance joins
    #[arg(long, default_value_t = 1_000_000)]
    points: usize,
    #[command(flatten)]
    photos: arcadb::Sizes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Every kernel against its CPU twin
    Twins,
    /// A full card, and the loss of the only GPU agent
    Faults,
    Similarity,
    Theta,
    /// Models over images, with seeded weights
    Images,
}

pub(super) fn run(Options { setting, only, vectors, points, photos }: &Options) -> Result<()> {
    for part in Part::value_variants().iter().filter(|part| only.is_empty() || only.contains(part)) {
        match part {
            Part::Twins => checks::twins(setting)?,
            Part::Faults => checks::faults(setting)?,
            Part::Similarity => timings::similarity(setting, *vectors)?,
            Part::Theta => timings::theta(setting, *points)?,
            Part::Images => arcadb::measure(setting, photos, "seeded")?,
        }
    }
    Ok(())
}

fn by_hand(setting: &Setting) -> Command {
    let mut command = Command::new(&setting.python);
    command.args(["-c", include_str!("../../../../../rivals/gpu.py")]);
    command
}
