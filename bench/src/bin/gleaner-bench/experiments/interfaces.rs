//! Each feature through each interface, on a small and a large input, beside DuckDB.

use std::{fs, net::TcpListener, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gleaner_bench::lab::{Lab, output};
use serde_json::{Value, json};

use super::Setting;

const FEATURES: &str = include_str!("../../../../features.toml");
const READINGS: &str = include_str!("../../../../rivals/readings.py");
const CLIENTS: &str = include_str!("../../../../rivals/interfaces.py");

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    #[arg(long, value_delimiter = ',', default_value = "10000,3000000")]
    rows: Vec<u64>,
    /// Only the features whose names hold one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Each time is the median of so many, after one more
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Of the one agent, and of DuckDB
    #[arg(long, default_value_t = 2)]
    threads: u32,
}

pub(super) fn run(options: &Options) -> Result<()> {
    for &rows in &options.rows {
        let data = options.setting.data()?.join(format!("readings-{rows}"));
        if !data.exists() {
            let making = tempfile::tempdir_in(options.setting.data()?)?;
            output(
                Command::new(&options.setting.python).args(["-c", READINGS]).arg(making.path()).arg(rows.to_string()),
            )?;
            fs::rename(making.keep(), &data)?;
        }
        println!(
            "\n| {rows} rows, ms | command line | `--local` | HTTP | Flight SQL | DuckDB |\n|---|---|---|---|---|---|"
        );
        measure(options, &data)?;
    }
    Ok(())
}

fn measure(options: &Options, data: &Path) -> Result<()> {
    let (gleaner, scratch) = (options.setting.gleaner()?, tempfile::tempdir_in(options.setting.data()?)?);
    let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let [http, flight] = listeners.map(|listener| listener.local_addr().map(|address| address.to_string()));
    let (http, flight, workspace) = (http?, flight?, scratch.path().join("workspace").display().to_string());
    fs::create_dir(&workspace)?;
    let flags = ["--http", &http, "--flight", &flight, "--workspace", &workspace];
    let mut lab = Lab::start(&gleaner, data, scratch.path(), &flags)?;
    let (python, threads) = (options.setting.python.to_string_lossy(), options.threads.to_string());
    let export = format!("register={}", data.join("binary/register.db").display());
    lab.add_agent("a", &["--threads", &threads, "--allow-python", &python, "--export", &export])?;
    lab.wait_for_agents(1)?;

    let token = output(lab.command("head").args(["token", "create", "--role", "client"]))?;
    let all: Value = toml::from_str(&FEATURES.replace("{scratch}", &workspace))?;
    let is_wanted = |feature: &&Value| {
        options.only.is_empty() || options.only.iter().any(|part| feature["name"].to_string().contains(part))
    };
    let features: Vec<_> = all["feature"].as_array().context("no features")?.iter().filter(is_wanted).collect();
    let setup = json!({
        "gleaner": gleaner, "data": data, "token": token.trim(), "http": http, "flight": flight,
        "threads": options.threads, "runs": options.runs, "features": features,
    });
    let mut clients = Command::new(&options.setting.python);
    clients.envs(lab.command("head").get_envs().filter_map(|(name, value)| Some((name, value?))));
    ensure!(clients.args(["-c", CLIENTS, &setup.to_string()]).status()?.success(), "a measurement failed");
    Ok(())
}
