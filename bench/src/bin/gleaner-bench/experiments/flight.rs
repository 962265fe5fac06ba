//! Large results and small queries through Flight SQL. `rivals/flight.py` is the client, and keeps the time.

use std::{net::TcpListener, process::Command};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gleaner_bench::{
    lab::{Lab, output},
    tpch,
};

use super::Setting;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// Of TPC-H. About a sixth of lineitem is timed, and up to half is streamed
    #[arg(long, default_value_t = 10.0)]
    scale: f64,
    /// Each has one thread, and DuckDB has as many as they have together
    #[arg(long, default_value_t = 2)]
    agents: usize,
    #[arg(long, default_value_t = 3)]
    repeats: u32,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let scratch = options.setting.data()?;
    let data = scratch.join(format!("sf{}", options.scale));
    tpch::generate(&data, options.scale, &["lineitem", "nation"])?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let mut lab = Lab::start(&options.setting.gleaner()?, &data, &scratch, &["--flight", &address])?;
    for agent in 0..options.agents {
        lab.add_agent(&format!("a{agent}"), &["--threads", "1"])?;
    }
    lab.wait_for_agents(options.agents)?;
    let token = output(lab.command("head").args(["token", "create", "--role", "client"]))?;
    let mut client = Command::new(&options.setting.python);
    client
        .args(["-c", include_str!("../../../../rivals/flight.py"), &address])
        .arg(data)
        .env("GLEANER_TOKEN", token.trim());
    client.args([options.scale.to_string(), options.repeats.to_string()]);
    client.args([&lab.coordinator].into_iter().chain(&lab.agents).map(|machine| machine.pid().to_string()));
    let ended = client.status().with_context(|| format!("cannot start {}", options.setting.python.display()))?;
    ensure!(ended.success(), "the client failed");
    Ok(())
}
