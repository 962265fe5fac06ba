//! Times joins through SQL, from Parquet files to the answer, beside code written by hand for the card.

use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};
use gleaner_bench::lab::{Answer, Lab, output};
use gleaner_protocol::Outcome;

use super::{Setting, by_hand};
use crate::experiments::pairs::{inputs::Join, median, sorted_rows};

const NEAREST: &str = "SELECT count(*) AS pairs, sum(id * other % 1000003) AS digest FROM (
    SELECT a.id, b.id AS other FROM a, b WHERE a.id < ROWS
    QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY cosine_distance(a.v, b.v)) <= 10)";
/// So many rows' nearest are found by a CPU agent too.
const SAMPLED_ROWS: &str = "1000";

/// Agents named `gpu` have one. They share the machine's cores.
fn pool(setting: &Setting, join: &Join, agents: &[&str]) -> Result<Lab> {
    let mut lab = Lab::start(&setting.gleaner()?, &join.folder, &setting.data()?, &[])?;
    let threads = (available_parallelism()?.get() / agents.len()).max(1).to_string();
    for &name in agents {
        let flags = ["--threads", &threads, "--memory", "8GiB", "--no-gpu"];
        lab.add_agent(name, &flags[..if name == "gpu" { 4 } else { 5 }])?;
    }
    lab.wait_for_agents(agents.len())?;
    Ok(lab)
}

/// Prints the join's times, and gives its pool and its answer.
fn beside(setting: &Setting, join: &Join, kind: &str, rival: &str) -> Result<(Lab, Answer)> {
    let said = output(by_hand(setting).arg(kind).arg(&join.folder).arg(format!("{:e}", join.limit)))?;
    let seconds: f64 = said.lines().next().context("the rival said nothing")?.parse()?;
    let lab = pool(setting, join, &["gpu"])?;
    let (first, answer) = (lab.query(&join.digest())?, median(&lab, &join.digest())?);
    for found in [&first.csv, &answer.csv] {
        ensure!(sorted_rows(found) == sorted_rows(&said), "{}: Gleaner gave {found}, and {rival} {said}", join.name);
    }
    let notes = lab.status()?.agents.into_iter().flat_map(|agent| agent.offer.notes).collect::<Vec<_>>().join("; ");
    println!(
        "{}: {:.3} s ({:.2} s for a new agent's first query), {rival} {seconds:.3} s; the same {} pairs [{notes}]",
        join.name,
        answer.report.seconds,
        first.report.seconds,
        said.lines().last().and_then(|line| line.split(',').next()).unwrap_or(""),
    );
    Ok((lab, answer))
}

pub(super) fn similarity(setting: &Setting, rows: usize) -> Result<()> {
    let join = Join::of_vectors(&setting.data()?, rows)?;
    let (lab, alone) = beside(setting, &join, "cosine", "PyTorch f32")?;
    let nearest = median(&lab, &NEAREST.replace("ROWS", &rows.to_string()))?;
    let sample = NEAREST.replace("ROWS", SAMPLED_ROWS);
    let found = lab.query(&sample)?.csv;
    drop(lab);
    ensure!(found == pool(setting, &join, &["cpu"])?.query(&sample)?.csv, "the GPU's nearest are not the CPU's");
    println!("10 nearest of each row: {:.3} s; a CPU agent agrees on {SAMPLED_ROWS} rows", nearest.report.seconds);

    let lab = pool(setting, &join, &["gpu", "cpu"])?;
    let (first, mixed) = (lab.query(&join.digest())?, median(&lab, &join.digest())?);
    ensure!(first.csv == alone.csv && mixed.csv == alone.csv, "a GPU agent and a CPU agent gave another answer");
    let cpu_share = |answer: &Answer| -> f64 {
        let committed = answer.report.attempts().filter(|attempt| attempt.outcome == Outcome::Committed);
        committed.filter(|attempt| attempt.agent == "cpu").map(|attempt| 100.0 * attempt.share).sum()
    };
    println!(
        "a GPU agent and a CPU agent, on half of the cores each: {:.3} s, {:.2}% on the CPU ({:.2}% at first)",
        mixed.report.seconds,
        cpu_share(&mixed),
        cpu_share(&first)
    );
    Ok(())
}

pub(super) fn theta(setting: &Setting, rows: usize) -> Result<()> {
    for join in [Join::of_points(&setting.data()?, rows)?, Join::of_circle(&setting.data()?, rows)?] {
        beside(setting, &join, "distance", "a plain tiled kernel")?;
    }
    Ok(())
}
