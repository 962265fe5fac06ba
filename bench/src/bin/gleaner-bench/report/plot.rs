//! What the report draws of its measurements.

use gleaner_drawing::{Agents, Bar, Mark, Timeline, bars, escape, rectangle};
use gleaner_protocol::StageReport;

use super::Row;
use crate::results::Run;

const WIDTH: f64 = 1000.0;
const MOST_RECTANGLES: usize = 6;

/// Each row's median time, beside the time that it is held against.
pub(super) fn times(rows: &[Row]) -> String {
    let bar =
        |row: &Row| Some(Bar { name: row.label(), seconds: row.seconds()?, against: row.base().zip(row.ratio()) });
    bars(&rows.iter().filter_map(bar).collect::<Vec<_>>(), WIDTH)
}

/// Those that ran on agents, on the run's clock.
fn stages(run: &Run) -> Vec<StageReport> {
    let reports = run.queries.iter().filter_map(|query| Some((query.start, query.report.as_ref()?)));
    let stages = reports.flat_map(|(start, report)| report.stages.iter().map(move |stage| stage.clone().later(start)));
    stages.filter(|stage| !stage.attempts.is_empty()).collect()
}

pub(super) fn rectangles(run: &Run) -> String {
    let stages = stages(run);
    let agents = Agents::of(&stages);
    let figure = |stage: &StageReport| {
        let caption = escape(&format!("Stage {}: {}", stage.id, stage.axes));
        format!("<figure>{}<small>{caption}</small></figure>", rectangle(stage, &agents))
    };
    stages.iter().take(MOST_RECTANGLES).map(figure).collect()
}

pub(super) fn timeline(run: &Run) -> String {
    let stages = stages(run);
    let Some(last) = run.queries.last().filter(|_| !stages.is_empty()) else {
        return String::new();
    };
    let marks: Vec<_> =
        run.faults.iter().map(|blow| Mark { agent: &blow.host, seconds: blow.seconds, what: &blow.action }).collect();
    let agents = &Agents::of(&stages);
    Timeline { stages: &stages, agents, marks: &marks, seconds: last.start + last.seconds, width: WIDTH }.draw()
}
