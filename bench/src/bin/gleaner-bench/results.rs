//! What was measured, as it is kept in `results.json`.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result};
use gleaner_protocol::{AttemptReport, Outcome, QueryReport};
use serde::{Deserialize, Serialize};

use crate::scenario::EngineName;

const FILE: &str = "results.json";

/// One case on one engine.
#[derive(Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub(crate) scenario: String,
    pub(crate) case: String,
    pub(crate) engine: EngineName,
    pub(crate) scale: f64,
    /// The computer, and how speeds were imposed.
    pub(crate) machine: String,
    pub(crate) runs: Vec<Run>,
    /// Each one fails the suite.
    pub(crate) problems: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Run {
    /// Seconds for the same queries on the same pool just before, if the case has faults.
    pub(crate) undisturbed: Option<f64>,
    pub(crate) queries: Vec<Asked>,
    pub(crate) faults: Vec<Evidence>,
    /// Used by each agent.
    pub(crate) cpu_seconds: Vec<f64>,
    /// A soak's findings, which stand in for its queries.
    pub(crate) checks: Vec<Check>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Asked {
    pub(crate) name: String,
    pub(crate) sql: String,
    /// Seconds into the run.
    pub(crate) start: f64,
    /// As the client waited.
    pub(crate) seconds: f64,
    pub(crate) ending: Ending,
    pub(crate) report: Option<QueryReport>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Right,
    Wrong(String),
    Failed(String),
    NoAnswer,
}

/// What was seen of one blow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// Its index in the case.
    pub(crate) fault: usize,
    pub(crate) returned: bool,
    pub(crate) seconds: f64,
    pub(crate) host: String,
    pub(crate) action: String,
    pub(crate) hit: bool,
    pub(crate) seen: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    pub(crate) what: String,
    pub(crate) found: String,
    pub(crate) passed: bool,
}

pub(crate) fn load(out: &Path) -> Result<Vec<Measurement>> {
    let path = out.join(FILE);
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        json => serde_json::from_slice(&json?).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub(crate) fn save(out: &Path, measurements: &[Measurement]) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(out)?;
    fs::write(&file, serde_json::to_vec(measurements)?)?;
    file.persist(out.join(FILE))?;
    Ok(())
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

impl Measurement {
    pub(crate) fn is(&self, scenario: &str, case: &str, engine: EngineName) -> bool {
        self.scenario == scenario && self.case == case && self.engine == engine
    }

    /// The median of `figure`, if every run has it.
    pub(crate) fn median(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        median(self.runs.iter().map(figure).collect::<Option<Vec<_>>>()?)
    }
}

impl Run {
    /// `None` unless every answer was right.
    pub(crate) fn seconds(&self) -> Option<f64> {
        (!self.queries.is_empty() && self.mishap().is_none())
            .then(|| self.queries.iter().map(|query| query.seconds).sum())
    }

    pub(crate) fn mishap(&self) -> Option<String> {
        self.queries.iter().find_map(Asked::mishap)
    }

    /// The share of the agents' time that went to attempts that were not committed.
    pub(crate) fn duplicated(&self) -> Option<f64> {
        let attempts = || self.queries.iter().flat_map(Asked::attempts).map(|(_, attempt)| attempt);
        let all: f64 = attempts().map(AttemptReport::seconds).sum();
        let wasted = attempts().filter(|attempt| attempt.outcome != Outcome::Committed);
        (all > 0.0).then(|| wasted.fold(0.0, |total, attempt| total + attempt.seconds()) / all)
    }
}

impl Asked {
    /// Each with the second of the run that its times count from, short by the client's time to connect.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = (f64, &AttemptReport)> {
        self.report.iter().flat_map(QueryReport::attempts).map(|attempt| (self.start, attempt))
    }

    pub(crate) fn mishap(&self) -> Option<String> {
        match &self.ending {
            Ending::Right => None,
            Ending::Wrong(how) => Some(format!("wrong answer to {}: {how}", self.name)),
            Ending::Failed(why) => Some(format!("fails: {why}")),
            Ending::NoAnswer => Some(format!("no answer in {:.0} s", self.seconds)),
        }
    }
}
