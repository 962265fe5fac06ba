//! A GPU must give the CPU's answer, whatever happens to it. Each check shows that the GPU was used.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gleaner_bench::{
    lab::{Lab, wait_for},
    machine::Machine,
    pairs,
};
use gleaner_protocol::Outcome;
use tempfile::NamedTempFile;

use super::{Setting, by_hand};
use crate::experiments::pairs::{inputs::Join, sorted_rows};

/// The output and the log of `gleaner sql --local`.
fn local(setting: &Setting, folder: &Path, gpu: &str, sql: &str) -> Result<(String, String)> {
    let mut command = Command::new(setting.gleaner()?);
    command.env("GLEANER_GPU", gpu).env("GLEANER_LOG", "gleaner_kernels=trace");
    let output = command.args(["sql", "--local", "--format", "csv", "--data"]).arg(folder).arg(sql).output()?;
    let log = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{}", log.lines().last().unwrap_or("gleaner failed"));
    Ok((String::from_utf8(output.stdout)?, log))
}

pub(super) fn twins(setting: &Setting) -> Result<()> {
    let (mut rng, folder) = (Rng::new(), tempfile::tempdir_in(setting.data()?)?);
    let (seed, kernels) = (rng.get_seed(), pairs::queries());
    let queries: Vec<_> = kernels.iter().flat_map(|(_, queries)| queries).collect();
    let tagged = queries.iter().enumerate().map(|(number, sql)| format!("SELECT {number} AS query, * FROM ({sql});"));
    let script: String = tagged.collect();
    for (sizes, dimension) in [([150, 700], 3), ([400, 130], 100)] {
        for (name, rows) in ["a.parquet", "b.parquet"].into_iter().zip(sizes) {
            pairs::write(&folder.path().join(name), &pairs::table(&mut rng, rows, dimension)?, 200)?;
        }
        let (found, log) = local(setting, folder.path(), "always", &script)?;
        for (kernel, _) in &kernels {
            let stood_in = log.lines().find(|line| line.contains("WARN") || line.contains("on the CPU"));
            ensure!(stood_in.is_none() && log.contains(kernel), "no GPU ran the {kernel}: {}", stood_in.unwrap_or(""));
        }
        let (expected, _) = local(setting, folder.path(), "never", &script)?;
        let (found, expected) = (sorted_rows(&found), sorted_rows(&expected));
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        ensure!(found == expected, "with seed {seed}, the GPU and the CPU differ: {difference:?}");
        println!("twins: {} queries on vectors of {dimension} gave the CPU's {} rows", queries.len(), found.len());
    }
    Ok(())
}

pub(super) fn faults(setting: &Setting) -> Result<()> {
    full_card(setting)?;
    lost_agent(setting)
}

/// A pool whose one agent uses its GPU for every step, on one thread, and that agent's log.
fn gpu_pool(setting: &Setting, join: &Join) -> Result<(Lab, NamedTempFile)> {
    let mut lab = Lab::start(&setting.gleaner()?, &join.folder, &setting.data()?, &[])?;
    let (log, mut command) = (NamedTempFile::new()?, lab.command("gpu"));
    command.env("GLEANER_GPU", "always").env("GLEANER_LOG", "gleaner=trace").env("GLEANER_TOKEN", &lab.token);
    command.args(["agent", "--policy", "dedicated", "--name", "gpu", "--threads", "1", "--mount"]).arg(&join.folder);
    lab.agents.push(Machine::start(command.stderr(File::create(&log)?))?);
    lab.wait_for_agents(1)?;
    Ok((lab, log))
}

/// First with room for a context but not for a block, and then with room for neither.
fn full_card(setting: &Setting) -> Result<()> {
    let join = Join::of_vectors(&setting.data()?, 4000)?;
    let (expected, _) = local(setting, &join.folder, "never", &join.digest())?;
    for (spare_bytes, cause) in [("900000000", "was too full"), ("30000000", "OUT_OF_MEMORY")] {
        let mut filler = by_hand(setting);
        let mut filler = filler.args(["fill", spare_bytes]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(filler.stdout.take().context("no output")?).read_line(&mut String::new())?;
        let (lab, _) = gpu_pool(setting, &join)?;
        let found = lab.query(&join.digest())?.csv;
        let notes = || lab.status().map(|status| status.agents.into_iter().flat_map(|agent| agent.offer.notes));
        let note = notes()?.find(|note| note.contains(cause));
        // This closes its input, which ends it.
        ensure!(filler.wait()?.success(), "the card could not be filled");
        let note = note.with_context(|| format!("`status` does not say '{cause}' of a full card"))?;
        ensure!(found == expected, "with a full card the answer is {found}, not {expected}");
        println!("full card: the CPU's answer, and in `status` '{note}'");
    }
    Ok(())
}

fn lost_agent(setting: &Setting) -> Result<()> {
    let join = Join::of_vectors(&setting.data()?, 40_000)?;
    let (expected, _) = local(setting, &join.folder, "never", &join.digest())?;
    let (mut lab, log) = gpu_pool(setting, &join)?;
    let running = lab.begin(&join.digest())?;
    wait_for("units on the GPU", || {
        let log = fs::read_to_string(&log)?;
        Ok((log.contains("on the GPU") && log.matches("finished").count() >= 3).then_some(()))
    })?;
    lab.agents[0].kill();
    lab.add_agent("cpu", &["--no-gpu"])?;
    let answer = running.finish()?;
    // A dead agent's attempts are usually outrun, and so cancelled, before its connection times out.
    let share = |agent: &str, committed: bool| -> f64 {
        let own = answer.report.attempts().filter(|attempt| attempt.agent == agent);
        own.filter(|attempt| (attempt.outcome == Outcome::Committed) == committed).map(|own| 100.0 * own.share).sum()
    };
    let (kept, lost, rest) = (share("gpu", true), share("gpu", false), share("cpu", true));
    ensure!(kept > 0.0 && lost > 0.0, "the GPU agent was not killed mid-query");
    ensure!(answer.csv == expected, "after the kill the answer is {}, not {expected}", answer.csv);
    println!("killed GPU agent: the CPU's answer, {kept:.1}% from the GPU and {rest:.1}% from a CPU agent");
    Ok(())
}
