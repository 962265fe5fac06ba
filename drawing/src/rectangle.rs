//! A stage's space, filled in by the agents that have done each part. Its axis of rows runs from
//! left to right, and its axis of columns downwards.

use gleaner_protocol::{AttemptReport, Origin, Outcome, StageReport, Unit};

use crate::{
    Agents,
    kind::{class, tip},
    svg::{Area, MOST_TOLD_APART, Svg},
};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 120.0;
/// Of the band at the foot of a unit that was reassigned.
const BAND: f64 = 5.0;

pub fn rectangle(stage: &StageReport, agents: &Agents) -> String {
    let units = || stage.attempts.iter().map(|attempt| &attempt.unit).chain([&stage.space]);
    let atoms = |end: fn(&Unit) -> u32| f64::from(units().map(end).fold(1, u32::max));
    let (across, down) = (WIDTH / atoms(|unit| unit.rows.end), HEIGHT / atoms(|unit| unit.columns.end));
    let area = |Unit { rows, columns }: &Unit| Area {
        left: f64::from(rows.start) * across,
        right: f64::from(rows.end) * across,
        top: f64::from(columns.start) * down,
        height: columns.len() as f64 * down,
    };
    let is_crowded = stage.attempts.len() > MOST_TOLD_APART;
    let shape = |attempt: &AttemptReport| {
        let colour = agents.colour(&attempt.agent).unwrap_or_default();
        (class(&colour, attempt), tip(stage, attempt, is_crowded), area(&attempt.unit))
    };
    let band = |attempt: &AttemptReport| {
        let unit = area(&attempt.unit);
        let height = BAND.min(unit.height / 2.0);
        ("moved".to_owned(), String::new(), Area { top: unit.top + unit.height - height, height, ..unit })
    };
    let with = |outcome| stage.attempts.iter().filter(move |attempt| attempt.outcome == outcome);
    let reassigned =
        stage.attempts.iter().filter(|attempt| attempt.origin == Origin::Reassigned && !attempt.is_wasted());

    let mut svg = Svg::default();
    svg.fill("space", &[Area { left: 0.0, right: WIDTH, top: 0.0, height: HEIGHT }], "");
    svg.fill_each(with(Outcome::Running).map(shape));
    svg.fill_each(with(Outcome::Committed).map(shape));
    svg.fill_each(reassigned.map(band));
    let label = format!("Stage {}: {} units committed", stage.id, with(Outcome::Committed).count());
    svg.finish(if is_crowded { "rectangle crowded" } else { "rectangle" }, &label, WIDTH, HEIGHT)
}
