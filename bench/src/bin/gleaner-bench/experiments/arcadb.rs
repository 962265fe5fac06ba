//! Models over images, on like agents and on placed ones.
//!
//! Both pools have all of this machine's cores. In the symmetric one no agent uses the GPU; in the
//! placed one, the agent with seven eighths of the cores does.

use std::{collections::HashMap, fmt::Write, fs, path::Path, process::Command, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;
use gleaner_bench::{
    lab::{Lab, output, wait_for},
    tpch::records,
};
use gleaner_protocol::{Ability, Outcome};

use super::Setting;

const BY_HAND: &str = include_str!("../../../../rivals/images.py");
const MODEL: &str = include_str!("../../../../../examples/images/resnet.py");
const FUNCTIONS: &str = include_str!("../../../../../examples/images/functions.sql");
/// How far a score may be from the one found by hand, as a share of it. GPUs convolve in TF32.
const TOLERANCE: f64 = 0.02;
const MOLECULES_PER_PHOTO: usize = 100;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(Args)]
pub(super) struct Sizes {
    /// How many photos are classified beside the DataLoader
    #[arg(long, default_value_t = 100_000)]
    photos: usize,
    /// How many photos the queries that compare the two pools read
    #[arg(long, default_value_t = 10_000)]
    compared: usize,
}

/// A row that the answer must have, or one so near a threshold that it may.
struct Expected {
    key: String,
    values: Vec<f64>,
    is_sure: bool,
}

struct Case {
    name: &'static str,
    sql: String,
    expected: Vec<Expected>,
}

pub(super) fn run(options: &Options) -> Result<()> {
    measure(&options.setting, &options.sizes, "pretrained")
}

/// The `weights` are `pretrained`, which downloads them, or `seeded`.
pub(super) fn measure(setting: &Setting, sizes: &Sizes, weights: &str) -> Result<()> {
    let folder = tempfile::tempdir_in(setting.data()?)?;
    let (data, cores) = (folder.path(), thread::available_parallelism()?.get());
    let by_hand = |verb, last: &str| {
        output(
            Command::new(&setting.python).args(["-c", BY_HAND, verb]).arg(data).args([&sizes.photos.to_string(), last]),
        )
    };
    by_hand("make", weights)?;
    fs::write(data.join("resnet.py"), MODEL)?;
    let (major, minor) = (cores - (cores / 8).max(1), (cores / 8).max(1));
    let printed = by_hand("classify", &major.max(1).to_string())?;
    let numbers = printed.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let (&[usual, tuned], scores) = numbers.split_first_chunk().context("the DataLoader printed nothing")?;
    let scores = scores.as_chunks::<2>().0;
    let cases = cases(data, &scores[..sizes.compared.min(scores.len())])?;
    let all = classification("classification", scores);

    let start = |agents: &[(usize, bool)]| start(setting, data, agents);
    let symmetric = time_all(&start(&[(cores.div_ceil(2), false), ((cores / 2).max(1), false)])?, &cases)?;
    let mut lab = start(&[(major.max(1), true), (minor, false)])?;
    let has_gpu = lab.status()?.agents.iter().any(|agent| agent.offer.abilities.contains(&Ability::Gpu));
    let placed = if has_gpu { time_all(&lab, &cases)? } else { Vec::new() };
    println!("| query | symmetric | placed | gain |\n|---|---|---|---|");
    for (index, (case, symmetric)) in cases.iter().zip(symmetric).enumerate() {
        let placed = placed.get(index).map(|placed| format!("{placed:.2} s | {:.1}x", symmetric / placed));
        println!("| {} | {symmetric:.2} s | {} |", case.name, placed.as_deref().unwrap_or("no GPU | "));
    }
    if has_gpu {
        let [own, usual, tuned] = [median_time(&lab, &all)?, usual, tuned].map(|seconds| scores.len() as f64 / seconds);
        println!("\n| | photos a second | SQL over it |\n|---|---|---|\n| SQL | {own:.0} | |");
        for (name, theirs) in [("the usual DataLoader", usual), ("a tuned one", tuned)] {
            println!("| {name} | {theirs:.0} | {:.2}x |", own / theirs);
        }
        kill_gpu_agent(&mut lab, &classification("the kill", &scores[..scores.len().min(1500)]))?;
        println!("The GPU agent was killed mid-query, and the CPU agent finished it.");
    }
    println!("\nEvery score was within {}% of the DataLoader's.", 100.0 * TOLERANCE);
    Ok(())
}

/// Each agent is its threads, and whether it may use a GPU.
fn start(setting: &Setting, data: &Path, agents: &[(usize, bool)]) -> Result<Lab> {
    let mut lab = Lab::start(&setting.gleaner()?, data, &std::env::temp_dir(), &[])?;
    for (index, &(threads, gpu)) in agents.iter().enumerate() {
        let (memory, threads, python) =
            (format!("{}GiB", 6 * threads), threads.to_string(), setting.python.to_string_lossy());
        let flags = ["--threads", &threads, "--memory", &memory, "--allow-python", &python, "--no-gpu"];
        lab.add_agent(&format!("a{index}"), &flags[..flags.len() - usize::from(gpu)])?;
    }
    lab.wait_for_agents(agents.len())?;
    output(lab.command("head").args(["sql", "--", FUNCTIONS]))?;
    Ok(lab)
}

fn name(photo: usize) -> String {
    format!("{photo:06}.jpg")
}

fn classification(title: &'static str, scores: &[[f64; 2]]) -> Case {
    let row =
        |(photo, scores): (usize, &[f64; 2])| Expected { key: name(photo), values: vec![scores[0]], is_sure: true };
    let sql = format!("SELECT name, animal FROM pictures WHERE name < '{}'", name(scores.len()));
    Case { name: title, sql, expected: scores.iter().enumerate().map(row).collect() }
}

/// Also writes the customers and the molecules.
fn cases(data: &Path, scores: &[[f64; 2]]) -> Result<Vec<Case>> {
    let (mut customers, mut molecules) = ("photo,balance\n".to_owned(), "id,formula\n".to_owned());
    let (mut rng, mut in_range) = (Rng::with_seed(1), Vec::new());
    (0..scores.len()).try_for_each(|photo| writeln!(customers, "{},{}", name(photo), photo + 1))?;
    for id in 0..scores.len() * MOLECULES_PER_PHOTO {
        let [c, h, n, o] = [40, 80, 8, 12].map(|most| f64::from(rng.u8(1..most)));
        writeln!(molecules, "{id},C{c}H{h}N{n}O{o}")?;
        let weight = 12.011 * c + 1.008 * h + 14.007 * n + 15.999 * o;
        if (437.9005..=450.0005).contains(&weight) {
            in_range.push(Expected { key: id.to_string(), values: vec![weight], is_sure: true });
        }
    }
    fs::write(data.join("customers.csv"), customers)?;
    fs::write(data.join("formulas.csv"), molecules)?;

    let medians = [0, 1].map(|model| {
        let mut all: Vec<_> = scores.iter().map(|scores| scores[model]).collect();
        *all.select_nth_unstable_by(scores.len() / 2, f64::total_cmp).1
    });
    let above = |models: usize, values: &dyn Fn(usize) -> Vec<f64>| -> Vec<Expected> {
        let clears = |photo: usize, by: f64| (0..models).all(|model| scores[photo][model] > medians[model] * by);
        let possible = (0..scores.len()).filter(|&photo| clears(photo, 1.0 - TOLERANCE));
        possible
            .map(|photo| Expected { key: name(photo), values: values(photo), is_sure: clears(photo, 1.0 + TOLERANCE) })
            .collect()
    };
    let ([animal, food], first) = (medians, format!("name < '{}'", name(scores.len())));
    Ok(vec![
        Case {
            name: "two classifiers as projections",
            sql: format!("SELECT name, animal, food FROM pictures WHERE {first}"),
            expected: above(0, &|photo| scores[photo].to_vec()),
        },
        Case {
            name: "two classifiers as filters",
            sql: format!("SELECT name FROM pictures WHERE {first} AND animal > {animal} AND food > {food}"),
            expected: above(2, &|_| Vec::new()),
        },
        Case {
            name: "a range of a function over strings",
            sql: "SELECT id, molecular_weight(formula) FROM molecules WHERE molecular_weight(formula) BETWEEN 437.9005 AND 450.0005".into(),
            expected: in_range,
        },
        Case {
            name: "an image filter joined to customers",
            sql: format!("SELECT name, balance FROM pictures JOIN customers ON name = photo WHERE {first} AND animal > {animal}"),
            expected: above(1, &|photo| vec![photo as f64 + 1.0]),
        },
    ])
}

fn check(case: &Case, csv: &str) -> Result<()> {
    let rows = records(csv)?;
    let mut found: HashMap<_, _> = rows.iter().map(|row| (&row[0], &row[1..])).collect();
    ensure!(found.len() == rows.len(), "{} repeats a row", case.name);
    for Expected { key, values, is_sure } in &case.expected {
        let is_near =
            |(text, value): (&String, &f64)| text.parse().is_ok_and(|x: f64| (x - value).abs() <= TOLERANCE * value);
        let row = found.remove(key);
        ensure!(
            row.map_or(!is_sure, |row| row.iter().zip(values).all(is_near)),
            "{}: {key} is {row:?}, not {values:?}",
            case.name
        );
    }
    ensure!(found.is_empty(), "{} gave {} rows too many", case.name, found.len());
    Ok(())
}

fn time(lab: &Lab, case: &Case) -> Result<f64> {
    let began = Instant::now();
    let answer = lab.query(&case.sql)?;
    let seconds = began.elapsed().as_secs_f64();
    check(case, &answer.csv).map(|()| seconds)
}

/// Of five runs, or of as many as begin within the first 12 seconds.
fn median_time(lab: &Lab, case: &Case) -> Result<f64> {
    let mut times = Vec::new();
    while times.len() < 5 && times.iter().sum::<f64>() < 12.0 {
        times.push(time(lab, case)?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[(times.len() - 1) / 2])
}

/// With every worker started first, as the DataLoader's are.
fn time_all(lab: &Lab, cases: &[Case]) -> Result<Vec<f64>> {
    lab.query("CREATE TABLE molecules AS SELECT * FROM formulas")?;
    median_time(lab, &cases[0])?;
    cases.iter().map(|case| median_time(lab, case)).collect()
}

fn kill_gpu_agent(lab: &mut Lab, case: &Case) -> Result<()> {
    // It is frozen first, so that it cannot finish a query this small before it is killed.
    lab.agents[0].freeze();
    let running = lab.begin(&case.sql)?;
    wait_for("the GPU agent to be given a unit", || {
        Ok(lab.status()?.agents.iter().any(|agent| agent.name == "a0" && agent.attempts > 0).then_some(()))
    })?;
    lab.agents[0].kill();
    let answer = running.finish()?;
    let was_hit =
        answer.report.attempts().any(|attempt| attempt.agent == "a0" && attempt.outcome != Outcome::Committed);
    ensure!(was_hit, "the GPU agent held no unit when it was killed");
    check(case, &answer.csv)
}
