//! The TPC-H queries in turn, from files that neither engine has seen.

use std::{
    io::{Seek, Write},
    path::Path,
};

use anyhow::{Context, Result};
use gleaner_bench::{lab::output, tpch};

use super::{Options, Pool, Time};

pub(super) fn run(options: &Options) -> Result<()> {
    let given = options.queries.iter().map(|&number| usize::from(number));
    let numbers: Vec<_> = if options.queries.is_empty() { (1..=22).collect() } else { given.collect() };
    let statements = numbers.iter().map(|&number| tpch::query(number)).collect::<Result<Vec<_>>>()?;
    println!("\n| format | Gleaner | DuckDB | ratio | Gleaner's first query |\n|---|---|---|---|---|");
    for format in &options.formats {
        let data = options.converted(1.0, format)?;
        let (pool, mut total, mut first) = (Pool::start(options, &data)?, Time::default(), None);
        for (&number, sql) in numbers.iter().zip(&statements) {
            let (answer, time) = pool.time(sql)?;
            tpch::check_published_answer(number, &answer.csv).with_context(|| format!("over {format}"))?;
            eprintln!("{format}, query {number}: {time}");
            total += time;
            first.get_or_insert(time);
        }
        drop(pool);
        // DuckDB does not read ORC.
        let rival = (!options.no_duckdb && format != "orc").then(|| duckdb(options, format, &data, &statements));
        let beside = rival.transpose()?.map_or(" | ".to_owned(), |rival| {
            format!("{rival} | {}", Time { wall: total.wall / rival.wall, cpu: total.cpu / rival.cpu })
        });
        println!("| {format} | {total} | {beside} | {} |", first.unwrap_or_default());
    }
    println!("\nEvery answer was the published one.");
    Ok(())
}

fn duckdb(options: &Options, format: &str, data: &Path, statements: &[String]) -> Result<Time> {
    let mut input = tempfile::tempfile()?;
    input.write_all(&serde_json::to_vec(statements)?)?;
    input.rewind()?;
    let said = output(options.rival().args(["run", format]).arg(data).arg(options.threads.to_string()).stdin(input))?;
    let (wall, cpu) = said.trim().split_once(' ').context("DuckDB gave no times")?;
    Ok(Time { wall: wall.parse()?, cpu: cpu.parse()? })
}
