//! Joins with no equality on the CPU, beside DuckDB.

pub(super) mod inputs;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use gleaner_bench::lab::{Answer, Lab, output};

use self::inputs::{DIMENSION, Join};
use super::Setting;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// Of each side of the similarity join
    #[arg(long, default_value_t = 6000)]
    vectors: usize,
    /// Of each side of the distance joins
    #[arg(long, default_value_t = 30_000)]
    points: usize,
    /// For each engine
    #[arg(long, default_value_t = 1)]
    threads: usize,
}

pub(super) fn run(Options { setting, vectors, points, threads }: &Options) -> Result<()> {
    let (data, threads) = (setting.data()?, threads.to_string());
    let joins =
        [Join::of_vectors(&data, *vectors)?, Join::of_points(&data, *points)?, Join::of_circle(&data, *points)?];
    println!("| join | pairs | Gleaner | DuckDB | ratio |\n|---|---|---|---|---|");
    for join in joins {
        let mut lab = Lab::start(&setting.gleaner()?, &join.folder, &data, &[])?;
        lab.add_agent("cpu", &["--no-gpu", "--threads", &threads])?;
        lab.wait_for_agents(1)?;
        let answer = median(&lab, &join.pairs())?;
        drop(lab);

        let mut duckdb = Command::new(&setting.python);
        duckdb.args(["-c", include_str!("../../../../../rivals/pairs.py")]).arg(&join.folder);
        let sql = join.pairs().replace("cosine_distance", "array_cosine_distance");
        let said = output(duckdb.args([&sql, &DIMENSION.to_string(), &threads]))?;
        let seconds: f64 = said.lines().next().context("DuckDB said nothing")?.parse()?;
        let pairs = sorted_rows(&answer.csv);
        ensure!(pairs == sorted_rows(&said), "{}: the engines' pairs differ", join.name);
        let own = answer.report.seconds;
        println!("| {} | {} | {own:.3} s | {seconds:.2} s | {:.0}x |", join.name, pairs.len(), seconds / own);
    }
    Ok(())
}

/// The run with the median time, of three.
pub(super) fn median(lab: &Lab, sql: &str) -> Result<Answer> {
    let mut answers = (0..3).map(|_| lab.query(sql)).collect::<Result<Vec<_>>>()?;
    answers.sort_by(|a, b| a.report.seconds.total_cmp(&b.report.seconds));
    Ok(answers.swap_remove(1))
}

/// All lines but the first.
pub(super) fn sorted_rows(text: &str) -> Vec<&str> {
    let mut rows: Vec<_> = text.lines().skip(1).collect();
    rows.sort_unstable();
    rows
}
