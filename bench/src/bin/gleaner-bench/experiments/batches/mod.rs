//! Instances of each TPC-H template as a batch, beside running them in turn on Gleaner and on DuckDB.

mod plot;

use std::{
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gleaner_bench::{
    lab::{Answer, Lab, output, wait_for},
    tpch,
};
use gleaner_protocol::Outcome;
use tempfile::TempDir;

use super::Setting;

const DUCKDB: &str = include_str!("../../../../../rivals/batches.py");

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// [default: all 22]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..=22))]
    queries: Vec<u8>,
    /// Of the batches
    #[arg(long, value_delimiter = ',', default_value = "128", value_parser = clap::value_parser!(u32).range(1..))]
    sizes: Vec<u32>,
    /// How many of a batch's instances, which are in random order, are also run in turn and compared
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    /// Each time is the median of so many
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Of the one agent, and of DuckDB
    #[arg(long, default_value_t = 2)]
    threads: u32,
    #[arg(long)]
    no_duckdb: bool,
    /// Run each batch again while a second agent is killed, and compare the answers
    #[arg(long)]
    kill: bool,
    /// Draw throughput against size, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

/// Times are seconds for each query.
struct Point {
    query: u8,
    size: u32,
    batched: f64,
    alone: f64,
    duckdb: Option<f64>,
}

struct Bench<'a> {
    options: &'a Options,
    lab: Lab,
    data: PathBuf,
    folder: TempDir,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let scratch = options.setting.data()?;
    let data = scratch.join(format!("sf{}", options.scale));
    tpch::generate(&data, options.scale, &tpch::TABLES)?;
    let mut lab = Lab::start(&options.setting.gleaner()?, &data, &scratch, &[])?;
    lab.add_agent("a", &["--threads", &options.threads.to_string()])?;
    lab.wait_for_agents(1)?;
    let mut bench = Bench { options, lab, data, folder: tempfile::tempdir_in(&scratch)? };
    println!("| query | size | batch, ms | alone, ms each | gain | DuckDB, ms each | gain | bytes, of one query's |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut points = Vec::new();
    for query in (1..=22).filter(|query| options.queries.is_empty() || options.queries.contains(query)) {
        for &size in &options.sizes {
            points.push(bench.measure(query, size)?);
        }
    }
    for &size in &options.sizes {
        let mean = |gain: fn(&Point) -> Option<f64>| {
            let logs: Vec<_> = points.iter().filter(|point| point.size == size).filter_map(gain).map(f64::ln).collect();
            (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
        };
        let (own, rival) = (mean(|p| Some(p.alone / p.batched)), mean(|p| Some(p.duckdb? / p.batched)));
        println!("| geometric mean | {size} | | | {} | | {} | |", times(own), times(rival));
    }
    options.plot.as_ref().map_or(Ok(()), |file| Ok(fs::write(file, plot::draw(&points))?))
}

fn times(gain: Option<f64>) -> String {
    gain.map_or(String::new(), |gain| if gain < 2.0 { format!("{gain:.2}x") } else { format!("{gain:.1}x") })
}

/// Rows that tie in a sort may come in any order.
fn begins_with(whole: &str, part: &str) -> bool {
    let mut expected: Vec<_> = part.lines().collect();
    let mut found: Vec<_> = whole.lines().take(expected.len()).collect();
    expected.sort_unstable();
    found.sort_unstable();
    expected == found
}

impl Bench<'_> {
    fn measure(&mut self, query: u8, size: u32) -> Result<Point> {
        let statements = tpch::instances(query.into(), size as usize, query.into())?;
        let sample = &statements[..size.min(self.options.sample) as usize];
        // Unmeasured, so that footers and the agent's rate are known.
        self.time(&statements[..1], &[])?;
        let (mut in_turn, mut together) = (Vec::new(), Vec::new());
        for _ in 0..self.options.repeats {
            in_turn.push(self.time(sample, &[])?);
            together.push(self.time(&statements, &["--batch"])?);
        }
        let [(alone, expected), (batched, found)] = [in_turn, together].map(|mut runs| {
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            runs.swap_remove(runs.len() / 2)
        });
        ensure!(begins_with(&found.csv, &expected.csv), "query {query} gave other answers in a batch of {size}");
        if self.options.kill {
            let hurt = self.kill(&statements, &format!("victim-{query}-{size}"))?;
            ensure!(hurt.len() == found.csv.len() && begins_with(&hurt, &found.csv), "a death changed query {query}");
        }
        let duckdb = (!self.options.no_duckdb).then(|| self.duckdb(sample)).transpose()?;
        // Starting the client is paid once in either way, so a sample must not multiply it.
        let start = if sample.len() < statements.len() { self.time(&["SELECT 1".to_owned()], &[])?.0 } else { 0.0 };
        let alone = (alone - start) / sample.len() as f64 + start / f64::from(size);
        let point = Point { query, size, batched: batched / f64::from(size), alone, duckdb };
        println!(
            "| {query} | {size} | {:.0} | {:.1} | {} | {} | {} | {:.2} |",
            1e3 * batched,
            1e3 * alone,
            times(Some(alone / point.batched)),
            duckdb.map_or(String::new(), |seconds| format!("{:.1}", 1e3 * seconds)),
            times(duckdb.map(|seconds| seconds / point.batched)),
            self.bytes(&statements, &["--batch"])? / self.bytes(&statements[..1], &[])?
        );
        Ok(point)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn begin(&self, statements: &[String], flags: &[&str]) -> Result<(Instant, Child)> {
        fs::write(self.file("script"), statements.join(";\n"))?;
        let mut command = self.lab.command("head");
        command.args(["sql", "--format", "csv", "--file"]).arg(self.file("script")).args(flags);
        command.arg("--report").arg(self.file("report")).stdout(fs::File::create(self.file("rows"))?);
        Ok((Instant::now(), command.spawn()?))
    }

    /// From the start of the client's process to its end.
    fn finish(&self, (began, mut client): (Instant, Child)) -> Result<(f64, Answer)> {
        ensure!(client.wait()?.success(), "a script failed");
        let (seconds, report) =
            (began.elapsed().as_secs_f64(), serde_json::from_slice(&fs::read(self.file("report"))?)?);
        Ok((seconds, Answer { csv: fs::read_to_string(self.file("rows"))?, report }))
    }

    fn time(&self, statements: &[String], flags: &[&str]) -> Result<(f64, Answer)> {
        self.finish(self.begin(statements, flags)?)
    }

    /// What the agent reads of files, and all that the coordinator reads: samples, and the stages that it runs.
    fn bytes(&self, statements: &[String], flags: &[&str]) -> Result<f64> {
        let by_coordinator = || -> Result<f64> {
            let counts = fs::read_to_string(format!("/proc/{}/io", self.lab.coordinator.pid()))?;
            Ok(counts
                .lines()
                .find_map(|line| line.strip_prefix("rchar: "))
                .context("no count of bytes read")?
                .parse()?)
        };
        let (before, report) = (by_coordinator()?, self.time(statements, flags)?.1.report);
        let committed = report.attempts().filter(|attempt| attempt.outcome == Outcome::Committed);
        Ok(committed.map(|attempt| attempt.file_bytes.0 as f64).sum::<f64>() + by_coordinator()? - before)
    }

    /// The first agent is frozen until the victim holds a unit.
    fn kill(&mut self, statements: &[String], name: &str) -> Result<String> {
        let known =
            |lab: &Lab| Ok::<_, anyhow::Error>(lab.status()?.agents.into_iter().find(|agent| agent.name == name));
        self.lab.add_agent(name, &["--threads", "1"])?;
        wait_for("the victim", || known(&self.lab))?;
        self.lab.agents.iter_mut().for_each(|agent| agent.freeze());
        let running = self.begin(statements, &["--batch"])?;
        wait_for("the victim to hold a unit", || Ok(known(&self.lab)?.filter(|agent| agent.attempts > 0)))?;
        self.lab.agents.pop().iter_mut().for_each(|victim| victim.kill());
        self.lab.agents[0].thaw();
        let (_, answer) = self.finish(running)?;
        ensure!(answer.report.attempts().any(|attempt| attempt.agent == name), "the victim lost no unit");
        Ok(answer.csv)
    }

    fn duckdb(&self, statements: &[String]) -> Result<f64> {
        let (mut input, python): (_, &Path) = (tempfile::tempfile_in(&self.folder)?, &self.options.setting.python);
        input.write_all(&serde_json::to_vec(statements)?)?;
        input.rewind()?;
        let mut command = Command::new(python);
        command.args(["-c", DUCKDB]).arg(&self.data).arg(self.options.threads.to_string()).stdin(input);
        Ok(output(&mut command)?.trim().parse::<f64>()? / statements.len() as f64)
    }
}
