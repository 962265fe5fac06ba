//! TPC-H on agents that see none of the data.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use clap::Args;
use gleaner_bench::{lab::Lab, tpch};

use super::Setting;
use crate::outside::network::{HEAD, Network};

/// Needs every column of `lineitem`, but no row passes, so there is little to do but fetch them.
const RELAY_BOUND: &str = "SELECT count(*) AS n, max(l_orderkey + l_partkey + l_suppkey + l_linenumber),
        max(l_extendedprice + l_discount + l_tax), max(l_shipdate), max(l_commitdate), max(l_receiptdate),
        max(l_returnflag), max(l_linestatus), max(l_shipinstruct), max(l_shipmode), max(l_comment)
    FROM lineitem WHERE l_quantity = 25.5";

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=100))]
    agents: u8,
    /// Of each agent
    #[arg(long, default_value_t = 1)]
    threads: u32,
    /// The speed of the link that the agents share
    #[arg(long, default_value_t = 1000)]
    megabits: u64,
    /// How often each part is measured, each time with new agents and empty caches
    #[arg(long, default_value_t = 3)]
    repeats: u32,
}

struct Measure {
    bytes: f64,
    seconds: f64,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (gleaner, scratch) = (options.setting.gleaner()?, options.setting.data()?);
    let data = scratch.join("sf1");
    tpch::generate(&data, 1.0, &tpch::TABLES)?;
    let mut network = Network::new(options.megabits * 1_000_000)?;
    let full = |measure: &Measure| 100.0 * measure.bytes * 8.0 / measure.seconds / (options.megabits as f64 * 1e6);
    let row = |name: &str, measure: &Measure, share: String| {
        println!("| {name} | {:.2} | {:.1} | {share} | {:.0}% |", measure.seconds, measure.bytes / 1e6, full(measure));
    };
    println!("| run | seconds | MB relayed | of the first run's | of the link |\n|---|---|---|---|---|");
    for _ in 0..options.repeats {
        let lab = start(options, &mut network, &gleaner, &data, &scratch)?;
        let [first, second] = [measure(&lab, all_queries)?, measure(&lab, all_queries)?];
        row("22 queries, empty caches", &first, String::new());
        row("22 queries again", &second, format!("{:.1}%", 100.0 * second.bytes / first.bytes));
        drop(lab);
        let lab = start(options, &mut network, &gleaner, &data, &scratch)?;
        row("a scan, empty caches", &measure(&lab, scan)?, String::new());
    }
    println!("\nEvery answer was right.");
    Ok(())
}

fn start(options: &Options, network: &mut Network, gleaner: &Path, data: &Path, scratch: &Path) -> Result<Lab> {
    let mut lab = Lab::start_at(HEAD, gleaner, data, scratch, &[])?;
    let flags = ["--threads", &options.threads.to_string()];
    for agent in 0..options.agents {
        network.add(data, || lab.add_agent(&format!("a{agent}"), &flags).map(drop))?;
    }
    lab.wait_for_agents(options.agents.into())?;
    Ok(lab)
}

/// The time is the client's, from starting its process to its end.
fn measure(lab: &Lab, queries: fn(&Lab) -> Result<()>) -> Result<Measure> {
    let relayed =
        || Ok::<_, anyhow::Error>(lab.status()?.agents.iter().map(|agent| agent.relayed.0 as f64).sum::<f64>());
    let (before, began) = (relayed()?, Instant::now());
    queries(lab)?;
    Ok(Measure { seconds: began.elapsed().as_secs_f64(), bytes: relayed()? - before })
}

fn all_queries(lab: &Lab) -> Result<()> {
    (1..=22).try_for_each(|number| tpch::check_published_answer(number, &lab.query(&tpch::query(number)?)?.csv))
}

fn scan(lab: &Lab) -> Result<()> {
    let rows = tpch::records(&lab.query(RELAY_BOUND)?.csv)?;
    ensure!(rows.len() == 1 && rows[0][0] == "0", "TPC-H has only whole quantities, but the scan gave {rows:?}");
    Ok(())
}
