//! Shipped functions beside built-in ones and DuckDB.

use anyhow::{Result, bail};
use clap::Args;

use super::Setting;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
}

pub(super) fn run(Options { setting }: &Options) -> Result<()> {
    bail!("not built: {:?}", (setting.gleaner()?, setting.data()?, &setting.python))
}
