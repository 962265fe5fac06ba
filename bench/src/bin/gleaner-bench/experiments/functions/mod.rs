//! Shipped functions beside built-in ones and DuckDB.

use std::{fs, path::Path, process::Command, sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use clap::Args;
use gleaner_bench::lab::{Lab, output};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

use super::Setting;

const GROUP_ROWS: usize = 500_000;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// Millions of rows
    #[arg(long, default_value_t = 50)]
    millions: usize,
    /// Of the one agent, and of DuckDB
    #[arg(long, default_value_t = 2)]
    threads: usize,
    /// Each time is the median of this many, after one that is not measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// One formula, written three ways.
struct Case {
    name: &'static str,
    kind: &'static str,
    column: &'static str,
    built_in: &'static str,
    wat: &'static str,
    python: &'static str,
}

const CASES: [Case; 2] = [
    Case {
        name: "twice",
        kind: "BIGINT",
        column: "n",
        built_in: "n * 2",
        wat: include_str!("../../../../../../examples/wasm/twice.wat"),
        python: "import pyarrow.compute as pc\ndef f(n): return pc.multiply(n, 2)",
    },
    Case {
        name: "bend",
        kind: "DOUBLE",
        column: "x",
        built_in: "sqrt(x * x + 1) / (x + 2)",
        wat: include_str!("bend.wat"),
        python: "import numpy as np, pyarrow as pa\n\
                 def f(x):\n  x = x.to_numpy()\n  return pa.array(np.sqrt(x * x + 1) / (x + 2))",
    },
];

pub(super) fn run(options: &Options) -> Result<()> {
    let Options { setting, millions, threads, runs } = options;
    let (data, threads) = (setting.data()?.join(format!("numbers-{millions}m")), threads.to_string());
    let table = generate(&data, millions * 1_000_000)?;
    let mut lab = Lab::start(&setting.gleaner()?, &data, &setting.data()?, &[])?;
    lab.add_agent("agent", &["--threads", &threads, "--allow-python", &setting.python.to_string_lossy()])?;
    lab.wait_for_agents(1)?;

    let gleaner = |sql: &str| {
        let answer = lab.query(sql)?.csv.lines().last().context("no answer")?.parse()?;
        let time = |_| {
            let began = Instant::now();
            lab.query(sql).map(|_| began.elapsed().as_secs_f64())
        };
        anyhow::Ok((answer, median((0..*runs).map(time).collect::<Result<_>>()?)))
    };
    let duckdb = |sql: &str, function: &[&str]| {
        let mut command = Command::new(&setting.python);
        command.args(["-c", include_str!("../../../../../rivals/functions.py")]).arg(&table);
        let printed = output(command.args([sql, &runs.to_string(), &threads]).args(function))?;
        let mut numbers = printed.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        anyhow::Ok((numbers.remove(0), median(numbers)))
    };
    println!("| sum of | built-in | WebAssembly | Python | DuckDB's built-in | DuckDB's Arrow function |");
    println!("|---|---|---|---|---|---|");
    for Case { name, kind, column, built_in, wat, python } in CASES {
        fs::write(data.join(format!("{name}.wat")), wat)?;
        lab.query(&format!(
            "CREATE FUNCTION {name}({kind}) RETURNS {kind} LANGUAGE wasm AS '{name}.wat';
            CREATE OR REPLACE FUNCTION f({kind}) RETURNS {kind} LANGUAGE python WITH (packages = 'numpy') AS $${python}$$"
        ))?;
        let [plain, wasm, call] = [built_in.to_owned(), format!("{name}({column})"), format!("f({column})")]
            .map(|expression| format!("SELECT sum({expression}) FROM numbers"));
        let results: [(f64, f64); 5] =
            [gleaner(&plain)?, gleaner(&wasm)?, gleaner(&call)?, duckdb(&plain, &[])?, duckdb(&call, &[python, kind])?];
        ensure!(
            results.iter().all(|(answer, _)| (answer / results[3].0 - 1.0).abs() < 1e-9),
            "answers differ: {results:?}"
        );
        println!("| `{built_in}` | {} |", results.map(|(_, seconds)| format!("{seconds:.3} s")).join(" | "));
    }
    Ok(())
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// Plain and uncompressed, so that as little of the time as can be is the scan's.
fn generate(folder: &Path, rows: usize) -> Result<std::path::PathBuf> {
    let (path, mut rng) = (folder.join("numbers.parquet"), fastrand::Rng::with_seed(0));
    if path.exists() {
        return Ok(path);
    }
    fs::create_dir_all(folder)?;
    let mut group = || {
        let n: ArrayRef = Arc::new(Int64Array::from_iter_values((0..GROUP_ROWS).map(|_| rng.i64(0..1 << 30))));
        let x: ArrayRef = Arc::new(Float64Array::from_iter_values((0..GROUP_ROWS).map(|_| rng.f64())));
        RecordBatch::try_from_iter([("n", n), ("x", x)])
    };
    let properties =
        WriterProperties::builder().set_dictionary_enabled(false).set_max_row_group_row_count(Some(GROUP_ROWS));
    let mut writer =
        ArrowWriter::try_new(tempfile::NamedTempFile::new_in(folder)?, group()?.schema(), Some(properties.build()))?;
    for _ in 0..rows / GROUP_ROWS {
        writer.write(&group()?)?;
    }
    writer.into_inner()?.persist(&path)?;
    Ok(path)
}
