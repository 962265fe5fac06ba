//! Scenario files: a few cases, each a pool, a workload and a schedule of faults.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::fault::{Action, Fault, Target};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The file's stem.
    #[serde(skip)]
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) about: String,
    /// What DITN's authors found.
    pub(crate) paper: Option<String>,
    #[serde(rename = "case")]
    pub(crate) cases: Vec<Case>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) engines: Vec<EngineName>,
    /// Each agent's speed, in cores.
    pub(crate) agents: Vec<f64>,
    pub(crate) agent_memory: String,
    pub(crate) coordinator_memory: String,
    /// Parts of Gleaner's scheduler to switch off.
    pub(crate) without: Vec<String>,
    /// The TPC-H scale factor.
    pub(crate) scale: f64,
    /// Rows are in random order, so that no file is clustered on a key.
    pub(crate) shuffled: bool,
    /// Files in `queries/`, or `tpch` for its 22. One run asks them in turn.
    pub(crate) queries: Vec<String>,
    pub(crate) runs: usize,
    /// Seconds allowed for one query.
    pub(crate) limit: f64,
    pub(crate) seed: u64,
    pub(crate) faults: Vec<Fault>,
    pub(crate) soak: Option<Soak>,
    /// The case that this one's time is divided by. By default, its own time without its faults.
    pub(crate) against: Option<String>,
    pub(crate) most_ratio: Option<f64>,
    pub(crate) most_duplicated: Option<f64>,
    /// The query must fail with these words, and be answered once the fault is mended.
    pub(crate) fails_with: Option<String>,
    /// Passing the limit is a finding, as it is for a rival, and does not fail the suite.
    pub(crate) may_hang: bool,
}

/// Many clients at once, in place of one that asks the queries in turn.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Soak {
    pub(crate) count: usize,
    pub(crate) clients: usize,
    /// The share of queries that their client interrupts.
    pub(crate) cancelled: f64,
    /// A query that is kept running throughout.
    pub(crate) long: String,
    /// A query that takes longer counts as stuck behind the long one.
    pub(crate) most_seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineName {
    Gleaner,
    Duckdb,
    Ballista,
    Spark,
}

impl EngineName {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Gleaner => "Gleaner",
            Self::Duckdb => "DuckDB",
            Self::Ballista => "Ballista",
            Self::Spark => "Spark",
        }
    }
}

impl Default for Case {
    fn default() -> Self {
        Self {
            name: String::new(),
            engines: vec![EngineName::Gleaner],
            agents: Vec::new(),
            agent_memory: "4GiB".into(),
            coordinator_memory: "4GiB".into(),
            without: Vec::new(),
            scale: 1.0,
            shuffled: false,
            queries: vec!["join".into()],
            runs: 1,
            limit: 60.0,
            seed: 0,
            faults: Vec::new(),
            soak: None,
            against: None,
            most_ratio: None,
            most_duplicated: None,
            fails_with: None,
            may_hang: false,
        }
    }
}

/// Every scenario in `folder`, by name.
pub(crate) fn load(folder: &Path) -> Result<Vec<Scenario>> {
    let mut scenarios = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
            let scenario = Scenario::parse(name, &fs::read_to_string(&path)?);
            scenarios.push(scenario.with_context(|| path.display().to_string())?);
        }
    }
    scenarios.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(scenarios)
}

impl Scenario {
    /// The table `[each]` holds what the cases share.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self> {
        let mut file: toml::Table = text.parse()?;
        let shared: toml::Table = file.remove("each").map(toml::Value::try_into).transpose()?.unwrap_or_default();
        let cases = file.get_mut("case").and_then(toml::Value::as_array_mut).context("there is no [[case]]")?;
        for case in cases.iter_mut().filter_map(toml::Value::as_table_mut) {
            *case = shared.clone().into_iter().chain(std::mem::take(case)).collect();
        }
        let scenario = Self { name: name.to_owned(), ..file.try_into()? };
        for case in &scenario.cases {
            let named = |name: &String| scenario.cases.iter().filter(|other| other.name == *name).count();
            ensure!(!case.name.is_empty() && named(&case.name) == 1, "each case needs a name of its own");
            ensure!(case.against.iter().all(|other| named(other) == 1), "{} is against no case here", case.name);
            case.validate().with_context(|| format!("case {}", case.name))?;
        }
        Ok(scenario)
    }
}

impl Case {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            !self.agents.is_empty() && !self.queries.is_empty() && self.runs > 0,
            "it needs agents, queries and runs"
        );
        let mut amounts = [self.scale, self.limit].into_iter().chain(self.agents.iter().copied());
        ensure!(amounts.all(|amount| (1e-3..1e6).contains(&amount)), "speeds, scale and limit are from 0.001 to 1e6");
        let only_gleaner = self.engines == [EngineName::Gleaner];
        ensure!(
            self.soak.as_ref().is_none_or(|soak| only_gleaner && soak.clients > 1),
            "a soak is Gleaner's, with 2 clients or more"
        );
        for fault in &self.faults {
            fault.validate()?;
            ensure!(!matches!(fault.agent, Target::One(index) if index >= self.agents.len()), "a fault names no agent");
            let from_outside = matches!(fault.action, Action::Kill | Action::Freeze | Action::Slow(_));
            ensure!(only_gleaner || from_outside, "a rival can only be killed, frozen or slowed");
        }
        Ok(())
    }

    pub(crate) fn has(&self, wanted: impl Fn(Action) -> bool) -> bool {
        self.faults.iter().any(|fault| wanted(fault.action))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload;

    #[test]
    fn every_scenario_parses_and_names_real_queries() {
        let suite = Path::new(env!("CARGO_MANIFEST_DIR"));
        let scenarios = load(&suite.join("scenarios")).unwrap();
        assert!(!scenarios.is_empty());
        for case in scenarios.iter().flat_map(|scenario| &scenario.cases) {
            let queries = workload::read(suite, &case.queries).unwrap();
            assert!(case.faults.iter().all(|fault| fault.query <= queries.len()), "{}", case.name);
        }
    }

    #[test]
    fn a_case_overrides_what_is_shared_and_mistakes_are_refused() {
        let parse = |case: &str| {
            Scenario::parse(
                "s",
                &format!("title='t'\nabout='a'\n[each]\nagents=[1]\nruns=2\n[[case]]\nname='c'\n{case}"),
            )
        };
        let case = parse("runs=3").unwrap().cases.remove(0);
        assert_eq!((case.agents, case.runs), (vec![1.0], 3));
        for mistake in ["rnus=3", "against='d'", "faults=[{do='kill',agent=1}]", "faults=[{do='kill',at=-1}]"] {
            assert!(parse(mistake).is_err(), "{mistake}");
        }
    }
}
