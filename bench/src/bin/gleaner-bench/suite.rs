//! `gleaner-bench run`: chooses cases, runs them and keeps their results.

use std::{
    fs,
    io::{Write, stdout},
    path::absolute,
    time::Instant,
};

use anyhow::{Result, ensure};

use crate::{
    Places,
    args::{Cli, RunArgs},
    outside::Cgroup,
    report::{self, Row, html, markdown},
    results::{self, Measurement},
    scenario::{Case, Scenario},
    trial,
};

pub(crate) fn run(cli: &Cli, args: &RunArgs, scenarios: &[Scenario]) -> Result<()> {
    let names = |name: &String, scenario: &Scenario, case: &Case| {
        *name == scenario.name || *name == format!("{}/{}", scenario.name, case.name)
    };
    for name in &args.names {
        let known = scenarios.iter().any(|scenario| scenario.cases.iter().any(|case| names(name, scenario, case)));
        ensure!(known, "there is no scenario {name}; `gleaner-bench list` shows them");
    }
    let chosen = |scenario: &Scenario, row: &Row| {
        (args.names.is_empty() || args.names.iter().any(|name| names(name, scenario, row.case)))
            && (args.engine.is_empty() || args.engine.contains(&row.engine))
    };
    let places = places(cli, args)?;
    let (mut measurements, mut ran, mut failed) = (results::load(&places.out)?, 0, 0);
    for scenario in scenarios {
        for row in report::rows(scenario, &[]).iter().filter(|row| chosen(scenario, row)) {
            let measurement = measure(&places, args, scenario, row)?;
            measurements.retain(|old| !old.is(&scenario.name, &row.case.name, row.engine));
            measurements.push(measurement);
            results::save(&places.out, &measurements)?;
            fs::write(places.out.join("report.html"), html::page(scenarios, &measurements))?;
        }
        let mut rows = report::rows(scenario, &measurements);
        rows.retain(|row| chosen(scenario, row));
        if !rows.is_empty() {
            writeln!(stdout(), "{}", markdown::section(scenario, &rows))?;
        }
        ran += rows.len();
        failed += rows.iter().filter(|row| !row.problems().is_empty()).count();
    }
    ensure!(ran > 0, "none of those cases runs on those engines");
    eprintln!("the report is {}", places.out.join("report.html").display());
    ensure!(failed == 0, "{failed} of {ran} cases failed");
    Ok(())
}

fn measure(places: &Places, args: &RunArgs, scenario: &Scenario, row: &Row) -> Result<Measurement> {
    let case = Case {
        scale: args.scale.unwrap_or(row.case.scale),
        runs: args.runs.unwrap_or(row.case.runs),
        limit: args.limit.unwrap_or(row.case.limit),
        seed: args.seed.unwrap_or(row.case.seed),
        ..row.case.clone()
    };
    case.validate()?;
    eprint!("{}/{} ... ", scenario.name, row.label());
    let began = Instant::now();
    let (runs, problems) =
        trial::measure(places, &case, row.engine).unwrap_or_else(|error| (Vec::new(), vec![format!("{error:#}")]));
    eprintln!("{:.0} s{}", began.elapsed().as_secs_f64(), if problems.is_empty() { "" } else { ", FAILED" });
    let (scenario, machine) = (scenario.name.clone(), machine(places)?);
    Ok(Measurement { scenario, case: case.name, engine: row.engine, scale: case.scale, machine, runs, problems })
}

fn places(cli: &Cli, args: &RunArgs) -> Result<Places> {
    let gleaner = absolute(args.gleaner.clone().unwrap_or(std::env::current_exe()?.with_file_name("gleaner")))?;
    ensure!(gleaner.exists(), "there is no {}; build it, or name it with --gleaner", gleaner.display());
    let out = absolute(&cli.out)?;
    let scratch = out.join("scratch");
    fs::create_dir_all(&scratch)?;
    Cgroup::sweep();
    let quotas = !args.duty_cycle && Cgroup::new().inspect_err(|why| eprintln!("using duty cycles: {why:#}")).is_ok();
    let (suite, data, rivals) = (absolute(&cli.suite)?, absolute(&args.data)?, absolute(&args.rivals)?);
    Ok(Places { suite, gleaner, data, rivals, out, scratch, quotas })
}

fn machine(places: &Places) -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let (cores, model) =
        (std::thread::available_parallelism()?, model.map_or("a processor", |(_, model)| model.trim()));
    Ok(format!("{cores} cores of {model}, with {}", if places.quotas { "cgroup quotas" } else { "duty cycles" }))
}
