//! Turns measurements into figures, verdicts, tables and a page.

pub(crate) mod html;
pub(crate) mod markdown;
mod plot;

use crate::{
    results::{Measurement, Run},
    scenario::{Case, EngineName, Scenario},
};

/// One case on one engine, whether or not it has been run.
pub(crate) struct Row<'a> {
    pub(crate) case: &'a Case,
    pub(crate) engine: EngineName,
    pub(crate) measurement: Option<&'a Measurement>,
    against: Option<&'a Measurement>,
}

/// The first line is the header.
pub(crate) type Table = Vec<Vec<String>>;

const NOT_RUN: &str = "not run";

pub(crate) fn rows<'a>(scenario: &'a Scenario, measurements: &'a [Measurement]) -> Vec<Row<'a>> {
    let find = |case: &str, engine| measurements.iter().find(|found| found.is(&scenario.name, case, engine));
    let row = |case: &'a Case, engine| {
        let measurement = find(&case.name, engine);
        let against = case.against.as_ref().and_then(|other| find(other, engine));
        Row {
            case,
            engine,
            measurement,
            against: against.filter(|other| measurement.is_some_and(|own| own.scale == other.scale)),
        }
    };
    scenario.cases.iter().flat_map(|case| case.engines.iter().map(move |&engine| row(case, engine))).collect()
}

impl Row<'_> {
    pub(crate) fn label(&self) -> String {
        match self.case.engines[..] {
            [EngineName::Gleaner] => self.case.name.clone(),
            _ => format!("{}: {}", self.case.name, self.engine.title()),
        }
    }

    fn seconds(&self) -> Option<f64> {
        self.measurement?.median(Run::seconds)
    }

    /// The time that the ratio is taken against.
    fn base(&self) -> Option<f64> {
        match self.case.against {
            Some(_) => self.against?.median(Run::seconds),
            None => self.measurement?.median(|run| run.undisturbed),
        }
    }

    fn ratio(&self) -> Option<f64> {
        match self.case.against {
            Some(_) => Some(self.seconds()? / self.base()?),
            None => self.measurement?.median(|run| Some(run.seconds()? / run.undisturbed?)),
        }
    }

    /// Not given under faults, where an attempt on a dead agent stays open and would count as work.
    fn duplicated(&self) -> Option<f64> {
        self.measurement.filter(|_| self.case.faults.is_empty())?.median(Run::duplicated)
    }

    /// What went wrong, and the targets that Gleaner missed.
    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = self.measurement.map(|found| found.problems.clone()).unwrap_or_default();
        problems.dedup();
        let targets = [
            ("ratio", self.ratio(), self.case.most_ratio),
            ("duplicated share", self.duplicated(), self.case.most_duplicated),
        ];
        for (name, found, most) in targets.into_iter().filter(|_| self.engine == EngineName::Gleaner) {
            if let Some((found, most)) = found.zip(most).filter(|(found, most)| found > most) {
                problems.push(format!("{name} {found:.3} is over {most}"));
            }
        }
        problems
    }

    pub(crate) fn verdict(&self) -> String {
        let Some(measurement) = self.measurement else {
            return NOT_RUN.into();
        };
        let problems = self.problems();
        if !problems.is_empty() {
            return format!("FAILED: {}", problems.join("; "));
        }
        match (&self.case.fails_with, measurement.runs.iter().find_map(Run::mishap)) {
            (Some(words), _) => format!("fails with \"{words}\", then right once mended"),
            (None, Some(mishap)) => mishap,
            (None, None) => "right".into(),
        }
    }

    fn cells(&self) -> Vec<String> {
        let Some(measurement) = self.measurement else {
            return [self.label()].into_iter().chain(std::iter::repeat_n(NOT_RUN.into(), 7)).collect();
        };
        let shown = |figure: Option<f64>, show: &dyn Fn(f64) -> String| figure.map_or("-".into(), show);
        let mut seconds = shown(self.seconds(), &|seconds| format!("{seconds:.2}"));
        // Repeats of one query are there to show how its time changes.
        if let ([run], [first, rest @ ..]) = (&measurement.runs[..], &self.case.queries[..])
            && rest.contains(first)
        {
            seconds = run.queries.iter().map(|query| format!("{:.2}", query.seconds)).collect::<Vec<_>>().join(" + ");
        }
        vec![
            self.label(),
            measurement.scale.to_string(),
            measurement.runs.len().to_string(),
            seconds,
            shown(self.base(), &|seconds| format!("{seconds:.2}")),
            shown(self.ratio(), &|ratio| format!("{ratio:.2}x")),
            shown(self.duplicated(), &|share| format!("{:.1}%", share * 100.0)),
            self.verdict(),
        ]
    }
}

pub(crate) fn table(rows: &[Row]) -> Table {
    let line = |cells: &[&str]| cells.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>();
    if rows.iter().any(|row| row.case.soak.is_none()) {
        let header = line(&["case", "SF", "runs", "seconds", "against", "ratio", "duplicated", "result"]);
        return [header].into_iter().chain(rows.iter().map(Row::cells)).collect();
    }
    let mut table = vec![line(&["check", "found"])];
    for row in rows {
        let checks = row.measurement.iter().flat_map(|found| &found.runs).flat_map(|run| &run.checks);
        table.extend(checks.map(|check| line(&[&check.what, &check.found])));
        table.push(line(&["result", &row.verdict()]));
    }
    table
}

/// The computers that the rows were measured on.
fn machines(rows: &[Row]) -> String {
    let machines: std::collections::BTreeSet<_> =
        rows.iter().filter_map(|row| Some(&*row.measurement?.machine)).collect();
    machines.into_iter().collect::<Vec<_>>().join("; ")
}
