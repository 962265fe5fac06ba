//! `gleaner demo`: a pool of real processes on this machine, and a join that loses one of them.

mod timeline;

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use datafusion::{arrow::csv, prelude::SessionContext};
use gleaner_bench::{lab::Lab, tpch};
use tokio::task::spawn_blocking;

use crate::{
    args::DemoArgs,
    process::{Interrupted, stop_signal},
};

const JOIN: &str = "SELECT o_orderpriority, count(*) AS items, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM orders JOIN lineitem ON o_orderkey = l_orderkey
GROUP BY o_orderpriority ORDER BY o_orderpriority";
/// Each agent's share of one core. They are slow so that there is something to see.
const AGENTS: [(&str, f64); 4] = [("fast", 0.16), ("doomed", 0.12), ("middling", 0.08), ("slow", 0.04)];
const VICTIM: usize = 1;

pub(super) async fn run(args: DemoArgs) -> Result<()> {
    ensure!((0.1..=100.0).contains(&args.scale), "the scale must be from 0.1 to 100");
    let folder = tempfile::Builder::new().prefix("gleaner-demo-").tempdir()?;
    tokio::select! {
        shown = show(args.scale, folder.path().to_owned()) => shown,
        () = stop_signal()? => Err(Interrupted.into()),
    }
}

async fn show(scale: f64, folder: PathBuf) -> Result<()> {
    println!("Making TPC-H data at scale {scale} ...");
    let data = folder.join("data");
    spawn_blocking({
        let data = data.clone();
        move || tpch::generate(&data, scale, &["orders", "lineitem"])
    })
    .await??;

    println!("Starting a coordinator and {} agents, each held to part of a core:", AGENTS.len());
    let mut lab = Lab::start(&std::env::current_exe()?, &data, &folder, &[])?;
    for (name, cores) in AGENTS {
        lab.add_agent(name, &["--threads", "1"])?.throttle(cores)?;
        println!("  {name:<9}{cores}");
    }
    lab.wait_for_agents(AGENTS.len())?;

    println!("\n{JOIN}\n");
    lab.query(JOIN)?;
    let began = Instant::now();
    lab.query(JOIN)?;
    let undisturbed = began.elapsed();
    let began = Instant::now();
    let running = lab.begin(JOIN)?;
    thread::sleep(undisturbed.mul_f64(0.3).max(Duration::from_millis(20)));
    lab.agents[VICTIM].kill();
    let killed = began.elapsed();
    let answer = running.finish()?;
    let disturbed = began.elapsed();
    drop(lab);

    println!("{}", answer.csv);
    println!("{}", timeline::draw(&answer.report, &AGENTS.map(|(name, _)| name)));
    println!("Undisturbed, the join took {:.2} s.", undisturbed.as_secs_f64());
    println!(
        "With '{}' killed {:.2} s in, it took {:.2} s.",
        AGENTS[VICTIM].0,
        killed.as_secs_f64(),
        disturbed.as_secs_f64()
    );
    ensure!(answer.csv == answer_alone(&data).await?, "the pool's answer differs from DataFusion's");
    println!("The answer is the same as single-process DataFusion's.");
    Ok(())
}

async fn answer_alone(data: &Path) -> Result<String> {
    let session = SessionContext::new();
    for table in ["orders", "lineitem"] {
        let path = data.join(format!("{table}.parquet"));
        session.register_parquet(table, path.to_string_lossy(), Default::default()).await?;
    }
    let mut writer = csv::Writer::new(Vec::new());
    session.sql(JOIN).await?.collect().await?.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(String::from_utf8(writer.into_inner())?)
}
