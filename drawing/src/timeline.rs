//! Every attempt that ran, on its agent's line, with arrows to where lost work went.

use std::{collections::HashMap, ops::Range};

use gleaner_protocol::{AttemptReport, Origin, StageReport};

use crate::{
    Agents,
    chart::Chart,
    kind::{KINDS, class, kind, tip},
    svg::{Area, MOST_TOLD_APART},
};

/// For half of the last tick's text.
const MARGIN: f64 = 24.0;
const MOST_ARROWS: usize = 24;

pub struct Timeline<'a> {
    pub stages: &'a [StageReport],
    pub agents: &'a Agents<'a>,
    pub marks: &'a [Mark<'a>],
    pub seconds: f64,
    pub width: f64,
}

/// A fault that was caused, or its end.
pub struct Mark<'a> {
    pub agent: &'a str,
    pub seconds: f64,
    pub what: &'a str,
}

struct Placed<'a> {
    stage: &'a StageReport,
    attempt: &'a AttemptReport,
    area: Area,
}

impl Timeline<'_> {
    pub fn draw(&self) -> String {
        let mut names: Vec<_> = self.agents.names().chain(self.marks.iter().map(|mark| mark.agent)).collect();
        names.sort_by_key(|name| (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), *name));
        names.dedup();
        let lines: HashMap<_, _> = names.iter().copied().zip(0..).collect();
        let labels: Vec<_> = names.iter().map(|&name| (name, self.agents.colour(name))).collect();
        let mut chart = Chart::new(&labels, self.seconds, self.width, MARGIN);

        let placed = self.place(&chart, &lines);
        let is_crowded = placed.len() > MOST_TOLD_APART;
        chart.svg.fill_each(placed.iter().map(|&Placed { stage, attempt, area }| {
            (class(kind(attempt), attempt), tip(stage, attempt, is_crowded), area)
        }));
        for (from, to) in moves(&placed).take(MOST_ARROWS) {
            let tip = format!("{} → {}: unit {}", from.attempt.agent, to.attempt.agent, to.attempt.unit);
            chart.svg.path("arrow", &arrow(from.area, to.area), &tip);
        }
        self.marks.iter().for_each(|mark| chart.mark(lines[mark.agent], mark.seconds, mark.what));

        let shown = KINDS.into_iter().filter(|(class, _)| placed.iter().any(|placed| kind(placed.attempt) == *class));
        let legend: Vec<_> = shown.chain(self.marks.first().map(|_| ("mark", "a fault, or its end"))).collect();
        let label = format!("Timeline of {} attempts on {} agents", placed.len(), names.len());
        chart.finish(if is_crowded { "timeline crowded" } else { "timeline" }, &label, &legend)
    }

    /// In the order of their starts. Attempts that run at once on one agent get tracks of their own.
    fn place(&self, chart: &Chart, lines: &HashMap<&str, usize>) -> Vec<Placed<'_>> {
        let attempts = self.stages.iter().flat_map(|stage| stage.attempts.iter().map(move |attempt| (stage, attempt)));
        let mut ran: Vec<_> = attempts
            .filter_map(|(stage, attempt)| Some((attempt.start?, *lines.get(&*attempt.agent)?, stage, attempt)))
            .collect();
        ran.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut tracks = vec![Vec::<&AttemptReport>::new(); lines.len()];
        let mut choose = |start: f64, line: usize, attempt| {
            let lasts = &mut tracks[line];
            // A thread's next attempt may begin while the output of its last is still on the way.
            let overlap = |last: &AttemptReport| last.end - start - last.seconds() / 4.0;
            let soonest = (0..lasts.len()).min_by(|&a, &b| lasts[a].end.total_cmp(&lasts[b].end));
            let track = soonest.filter(|&track| overlap(lasts[track]) <= 0.0).unwrap_or(lasts.len());
            if track < lasts.len() {
                lasts[track] = attempt
            } else {
                lasts.push(attempt)
            }
            track
        };
        let chosen: Vec<_> = ran.iter().map(|&(start, line, _, attempt)| choose(start, line, attempt)).collect();
        let placed = ran.into_iter().zip(chosen).map(|((start, line, stage, attempt), track)| Placed {
            stage,
            attempt,
            area: chart.bar(line, (track, tracks[line].len()), start, attempt.end),
        });
        placed.collect()
    }
}

/// Each wasted attempt, with the first that took over any of its atoms.
fn moves<'a>(placed: &'a [Placed<'a>]) -> impl Iterator<Item = (&'a Placed<'a>, &'a Placed<'a>)> {
    let is_heir = |to: &&Placed| to.attempt.origin == Origin::Reassigned && !to.attempt.is_wasted();
    let heirs: Vec<_> = placed.iter().filter(is_heir).collect();
    let meet = |a: &Range<u32>, b: &Range<u32>| a.start < b.end && b.start < a.end;
    placed.iter().filter(|from| from.attempt.is_wasted()).filter_map(move |from| {
        let (lost, stage) = (from.attempt, from.stage.id);
        let takes_over = |to: &&&Placed| {
            (to.stage.id == stage && to.attempt.agent != lost.agent && to.attempt.start >= lost.start)
                && (meet(&lost.unit.rows, &to.attempt.unit.rows) && meet(&lost.unit.columns, &to.attempt.unit.columns))
        };
        Some((from, *heirs.iter().find(takes_over)?))
    })
}

/// From where the one was when the other began, to the other's start.
fn arrow(from: Area, to: Area) -> String {
    let (x, end_x) = (to.left.clamp(from.left, from.right), to.left);
    let (y, down) = (from.top + from.height / 2.0, if to.top > from.top { 1.0 } else { -1.0 });
    let end_y = to.top + to.height * (1.0 - down) / 2.0;
    format!("M{x:.1} {y:.1}H{end_x:.1}V{end_y:.1}m-3 {0}l3 {1}l3 {0}", -4.0 * down, 4.0 * down)
}
