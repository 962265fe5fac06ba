//! The frame of a chart that has a line for each name, and seconds from left to right.

use crate::svg::{Area, Svg};

/// About, for the style's font.
const LETTER: f64 = 7.0;
const TEXT_LINE: f64 = 14.0;
const TALLEST_LINE: f64 = 26.0;
const THINNEST_LINE: f64 = 3.0;
/// Lines get thinner so that all fit in this.
const WANTED_HEIGHT: f64 = 600.0;
const SWATCH: f64 = 10.0;

pub(crate) struct Chart {
    pub(crate) svg: Svg,
    pub(crate) line_height: f64,
    width: f64,
    left: f64,
    right: f64,
    seconds: f64,
    bottom: f64,
}

/// A line's name, and the class of a swatch to put beside it.
pub(crate) type Label<'a> = (&'a str, Option<String>);

impl Chart {
    /// `margin` stays free on the right. If the lines are thinner than text, only some are named.
    pub(crate) fn new(labels: &[Label], seconds: f64, width: f64, margin: f64) -> Self {
        let most_letters = (width * 0.35 / LETTER) as usize;
        let letters = labels.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(most_letters);
        let line_height = (WANTED_HEIGHT / labels.len() as f64).floor().clamp(THINNEST_LINE, TALLEST_LINE);
        let mut chart = Self {
            svg: Svg::default(),
            line_height,
            width,
            left: LETTER * letters as f64 + 3.0 * SWATCH,
            right: width - margin,
            seconds: seconds.max(1e-3),
            bottom: line_height * labels.len() as f64,
        };
        let every = (TEXT_LINE / line_height).ceil() as usize;
        for (line, (name, swatch)) in labels.iter().enumerate() {
            let (middle, x) = (chart.middle(line), chart.left - 1.8 * SWATCH);
            if line % every == every / 2 {
                chart.svg.text("name", x - 0.6 * SWATCH, middle, &shortened(name, most_letters));
            }
            if let Some(class) = swatch {
                chart.swatch(class, x, middle, SWATCH.min(line_height), name);
            }
        }
        chart.ticks();
        chart
    }

    fn ticks(&mut self) {
        let least = self.seconds / ((self.right - self.left) / 80.0).clamp(2.0, 10.0);
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= least).unwrap_or(10.0) * power;
        for tick in (0..=(self.seconds / step) as usize).map(|index| index as f64 * step) {
            let x = self.x(tick);
            self.svg.path("grid", &format!("M{x:.1} 0V{}", self.bottom + 3.0), "");
            self.svg.text("tick", x, self.bottom + TEXT_LINE, &format!("{} s", (tick * 1e4).round() / 1e4));
        }
    }

    fn swatch(&mut self, class: &str, left: f64, middle: f64, height: f64, tip: &str) {
        self.svg.fill(class, &[Area { left, right: left + SWATCH, top: middle - height / 2.0, height }], tip);
    }

    pub(crate) fn x(&self, seconds: f64) -> f64 {
        self.left + (self.right - self.left) * (seconds / self.seconds).clamp(0.0, 1.0)
    }

    pub(crate) fn middle(&self, line: usize) -> f64 {
        (line as f64 + 0.5) * self.line_height
    }

    /// On one of the `tracks` that share a line.
    pub(crate) fn bar(&self, line: usize, (track, tracks): (usize, usize), start: f64, end: f64) -> Area {
        let (left, whole) = (self.x(start), self.line_height * 0.72);
        let tracks = tracks.min((whole / 2.0) as usize).max(1);
        let height = whole / tracks as f64;
        let top = self.middle(line) - whole / 2.0 + (track % tracks) as f64 * height;
        Area { left, right: self.x(end).max(left + 1.5), top, height }
    }

    pub(crate) fn mark(&mut self, line: usize, seconds: f64, tip: &str) {
        let steps = format!("M{:.1} {}v{}", self.x(seconds), line as f64 * self.line_height, self.line_height);
        self.svg.path("mark", &steps, tip);
    }

    /// With a legend of classes and their words.
    pub(crate) fn finish(mut self, class: &str, label: &str, legend: &[(&str, &str)]) -> String {
        let (mut x, mut y) = (self.left, self.bottom + 2.7 * TEXT_LINE);
        for (class, words) in legend {
            let length = 3.0 * SWATCH + LETTER * words.len() as f64;
            if x + length > self.width && x > self.left {
                (x, y) = (self.left, y + 1.4 * TEXT_LINE);
            }
            match *class {
                "mark" => self.svg.path(class, &format!("M{} {}v{TEXT_LINE}", x + SWATCH, y - TEXT_LINE / 2.0), ""),
                _ => self.swatch(class, x, y, SWATCH, ""),
            }
            self.svg.text("key", x + 1.5 * SWATCH, y, words);
            x += length;
        }
        self.svg.finish(class, label, self.width, y + TEXT_LINE / 2.0 + 2.0)
    }
}

fn shortened(name: &str, most_letters: usize) -> String {
    match name.chars().count() > most_letters {
        true => name.chars().take(most_letters.saturating_sub(1)).chain(['…']).collect(),
        false => name.to_owned(),
    }
}
