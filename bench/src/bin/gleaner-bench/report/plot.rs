//! Plots in SVG. Each has a line for each name, and seconds from left to right.

use std::collections::BTreeSet;

use gleaner_protocol::{AttemptReport, Origin, Outcome};

use super::{Row, html::escape};
use crate::results::Run;

const WIDTH: f64 = 1000.0;
const RIGHT: f64 = 60.0;
const LINE: f64 = 24.0;
const KINDS: [&str; 6] = ["allocated", "stolen", "reassigned", "cancelled", "lost", "failed"];

struct Plot {
    svg: String,
    left: f64,
    seconds: f64,
    lines: usize,
}

impl Plot {
    fn new(names: &[String], seconds: f64) -> Self {
        let left = 16.0 + 7.0 * names.iter().map(|name| name.chars().count()).max().unwrap_or(0) as f64;
        let mut plot = Self { svg: String::new(), left, seconds: seconds.max(1e-3), lines: names.len() };
        for (line, name) in names.iter().enumerate() {
            plot.text(0.0, line, name);
        }
        let power = 10f64.powf((plot.seconds / 10.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|times| times * power).into_iter().find(|step| plot.seconds / step <= 10.0);
        let step = step.unwrap_or(10.0 * power);
        for tick in (0..=(plot.seconds / step) as usize).map(|index| index as f64 * step) {
            let (x, bottom) = (plot.x(tick), plot.lines as f64 * LINE);
            plot.svg += &format!("<path class=\"grid\" d=\"M{x:.1} 0V{bottom}\"/>");
            plot.text(x - 4.0, plot.lines, &format!("{} s", (tick * 1e4).round() / 1e4));
        }
        plot
    }

    fn x(&self, seconds: f64) -> f64 {
        self.left + (WIDTH - self.left - RIGHT) * seconds / self.seconds
    }

    fn text(&mut self, x: f64, line: usize, text: &str) {
        self.svg += &format!("<text x=\"{x:.1}\" y=\"{}\">{}</text>", line as f64 * LINE + 16.0, escape(text));
    }

    fn bar(&mut self, line: usize, (left, right): (f64, f64), kind: &str, tip: &str) {
        let (y, width, tip) = (line as f64 * LINE + 4.0, (right - left).max(1.5), escape(tip));
        self.svg += &format!(
            "<rect class=\"{kind}\" x=\"{left:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"16\"><title>{tip}</title></rect>"
        );
    }

    fn mark(&mut self, line: usize, x: f64, tip: &str) {
        let (y, tip) = (line as f64 * LINE + 1.0, escape(tip));
        self.svg += &format!("<path class=\"mark\" d=\"M{x:.1} {y}v22\"><title>{tip}</title></path>");
    }

    /// With a legend of the kinds of bar, and of what a mark means.
    fn finish(mut self, kinds: &[&str], mark: &str) -> String {
        let (line, left) = (self.lines + 1, self.left);
        let x = |index: usize| left + 110.0 * index as f64;
        for (index, kind) in kinds.iter().enumerate() {
            self.bar(line, (x(index), x(index) + 16.0), kind, kind);
            self.text(x(index) + 20.0, line, kind);
        }
        self.mark(line, x(kinds.len()), mark);
        self.text(x(kinds.len()) + 8.0, line, mark);
        format!("<svg role=\"img\" viewBox=\"0 0 {WIDTH} {}\">{}</svg>", (line + 1) as f64 * LINE, self.svg)
    }
}

/// Each row's median time, beside the time that it is held against.
pub(super) fn times(rows: &[Row]) -> String {
    let timed: Vec<_> = rows.iter().filter_map(|row| Some((row, row.seconds()?))).collect();
    let longest = timed.iter().map(|(row, seconds)| seconds.max(row.base().unwrap_or(0.0))).reduce(f64::max);
    let Some(longest) = longest else {
        return String::new();
    };
    let mut plot = Plot::new(&timed.iter().map(|(row, _)| row.label()).collect::<Vec<_>>(), longest);
    for (line, (row, seconds)) in timed.into_iter().enumerate() {
        plot.bar(line, (plot.x(0.0), plot.x(seconds)), "allocated", &format!("{seconds:.3} s"));
        if let Some((base, ratio)) = row.base().zip(row.ratio()) {
            plot.mark(line, plot.x(base), &format!("{base:.3} s"));
            plot.text(plot.x(seconds.max(base)) + 6.0, line, &format!("{ratio:.2}x"));
        }
    }
    plot.finish(&[], "the time that it is held against")
}

/// Every attempt that ran, on its agent's line.
pub(super) fn timeline(run: &Run) -> String {
    let attempts = || run.queries.iter().flat_map(|query| query.attempts().map(move |attempt| (query, attempt)));
    let Some(last) = run.queries.last().filter(|_| attempts().next().is_some()) else {
        return String::new();
    };
    let names = attempts().map(|(_, (_, attempt))| &attempt.agent).chain(run.faults.iter().map(|blow| &blow.host));
    let mut names: Vec<_> = names.collect::<BTreeSet<_>>().into_iter().cloned().collect();
    names.sort_by_key(String::len);
    let line = |name: &String| names.iter().position(|other| other == name).unwrap_or(0);
    let mut plot = Plot::new(&names, last.start + last.seconds);
    for (query, (began, attempt)) in attempts() {
        if let Some(start) = attempt.start {
            let tip =
                format!("{}, unit {}: {}, {:.0} ms", query.name, attempt.unit, kind(attempt), attempt.seconds() * 1e3);
            plot.bar(line(&attempt.agent), (plot.x(began + start), plot.x(began + attempt.end)), kind(attempt), &tip);
        }
    }
    for blow in &run.faults {
        plot.mark(line(&blow.host), plot.x(blow.seconds), &blow.action);
    }
    plot.finish(&KINDS, "a fault, or its end")
}

fn kind(attempt: &AttemptReport) -> &'static str {
    match (attempt.outcome, attempt.origin) {
        (Outcome::Committed, Origin::Allocated) => "allocated",
        (Outcome::Committed, Origin::Stolen) => "stolen",
        (Outcome::Committed, Origin::Reassigned) => "reassigned",
        (Outcome::Cancelled, _) => "cancelled",
        (Outcome::Lost, _) => "lost",
        (Outcome::Failed, _) => "failed",
    }
}
