//! Joins on the similarity of vectors, as matrix products of their directions.
//!
//! With `c` the product of a pair's directions, each metric orders one probe row's pairs as
//! `probe scale * build scale * c - build shift` does:
//!
//! | metric | probe scale | build scale | build shift |
//! |---|---|---|---|
//! | cosine | 1 | 1 | 0 |
//! | inner product | its length | its length | 0 |
//! | Euclidean | twice its length | its length | its length squared |
//!
//! A pair's score is that, with `c` raised by a margin that covers every rounding. So a score is
//! never too low, and is too high by at most [`Similarity::spread`].

mod multiply;
mod nearest;
mod tensors;
mod vectors;

use std::sync::OnceLock;

use arrow::{array::ArrayRef, buffer::MutableBuffer, error::ArrowError};

use self::vectors::{Origin, Vectors};
use crate::{
    Gpus,
    kernel::{Class, Grain, Kernel, Launch, Pair, Side, Window},
};
pub use nearest::Nearest;

/// Sixteen roundings in single precision: more than scales, shifts and floors go through.
const SLACK: f64 = 1.0 / (1 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    CosineDistance,
    InnerProduct,
    Distance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    /// The pairs whose value is this or better.
    Threshold(f64),
    /// Each probe row's `count` best pairs. Without `ties`, any of equal pairs will do.
    Best { count: usize, nulls_first: bool, ties: bool },
}

pub struct Similarity {
    metric: Metric,
    wanted: Wanted,
    /// 1 if like vectors are wanted, and -1 if unlike ones are.
    sign: f64,
    /// The margin has to cover half precision.
    has_gpu: bool,
    origin: Origin,
}

pub struct Rows {
    vectors: Vectors,
    /// Each is NaN where the row is not regular.
    lengths: Vec<f64>,
    scales: Vec<f32>,
    shifts: Vec<f32>,
    /// Directions are multiplied by this.
    sign: f64,
    /// Made when the CPU first needs them.
    directions: OnceLock<Vec<f32>>,
}

impl Similarity {
    /// `low` says that the metric's low values are the better ones.
    pub fn new(metric: Metric, low: bool, wanted: Wanted, gpus: &Gpus) -> Self {
        let sign = if low == (metric == Metric::InnerProduct) { -1.0 } else { 1.0 };
        Self { metric, wanted, sign, has_gpu: gpus.are_usable(), origin: Origin::default() }
    }

    fn dimension(&self) -> usize {
        self.origin.get().len()
    }

    /// The most by which a computed product of two directions can differ from the true one.
    fn margin(&self) -> f32 {
        let (terms, rounding) = if self.has_gpu { tensors::error(self.dimension()) } else { (self.dimension(), 0.0) };
        // The terms' sizes add up to at most 1. Adding one costs at most 2^-24, or 2^-23 where sums are cut short.
        (rounding + terms as f64 / f64::from(1 << 22) + SLACK) as f32
    }

    /// How far below a pair's score its true worth may be, as SQL computes it.
    fn spread(&self, [build, probe]: [&Rows; 2], pair: &Pair, margin: f32) -> f64 {
        let (row, probe_row) = (pair.build as usize, pair.probe as usize);
        let scale = f64::from(probe.scales[probe_row]) * f64::from(build.scales[row]);
        // SQL's distance is rounded in proportion to the probe's length too, which scores leave out.
        let own = if self.metric == Metric::Distance { probe.lengths[probe_row].powi(2) * SLACK / 256.0 } else { 0.0 };
        2.0 * (scale * f64::from(margin) + SLACK * f64::from(build.shifts[row].abs())) + own
    }

    fn floor(&self, threshold: f64, length: f64) -> f32 {
        let threshold = threshold.clamp(-1e36, 1e36);
        let [own, given] = match self.metric {
            Metric::CosineDistance => [1.0, -threshold],
            Metric::InnerProduct => [0.0, threshold],
            Metric::Distance => [length * length, -threshold * threshold.abs()],
        };
        ((self.sign * (own + given) - SLACK * (own + given.abs())) as f32).next_down()
    }

    fn write_direction(&self, rows: &Rows, row: usize, to: &mut [f32]) {
        match rows.lengths[row] {
            length if length > 0.0 => rows.vectors.write(row, self.origin.get(), rows.sign / length, to),
            _ => to.fill(0.0),
        }
    }
}

impl Kernel for Similarity {
    type Rows = Rows;

    const NAME: &str = "similarity join";

    fn prepare(&self, side: Side, inputs: &[ArrayRef]) -> Result<(Rows, Vec<Class>), ArrowError> {
        let vectors = Vectors::read(&inputs[0])?;
        self.origin.settle(&vectors, self.metric == Metric::Distance);
        let measure = |row| match vectors.length(row, self.origin.get()) {
            Ok(0.0) if self.metric == Metric::CosineDistance => (f64::NAN, Class::Null),
            Ok(length) => (length, Class::Regular),
            Err(class) => (f64::NAN, class),
        };
        let (lengths, classes): (Vec<_>, _) = (0..vectors.len()).map(measure).unzip();
        let terms = |&length: &f64| match (self.metric, side) {
            _ if length.is_nan() => (f32::NAN, 0.0),
            (Metric::CosineDistance, _) => (1.0, 0.0),
            (Metric::InnerProduct, _) => (length as f32, 0.0),
            (Metric::Distance, Side::Probe) => (2.0 * length as f32, 0.0),
            (Metric::Distance, Side::Build) => (length as f32, ((self.sign - SLACK) * length * length) as f32),
        };
        let (scales, shifts) = lengths.iter().map(terms).unzip();
        let sign = if side == Side::Probe { self.sign } else { 1.0 };
        Ok((Rows { vectors, lengths, scales, shifts, sign, directions: OnceLock::new() }, classes))
    }

    fn row_bytes(&self) -> usize {
        size_of::<f32>() * self.dimension() + 48
    }

    fn floors(&self, probe: &Rows) -> Vec<f32> {
        let floor = |&length: &f64| match self.wanted {
            Wanted::Threshold(_) if length.is_nan() => f32::INFINITY,
            Wanted::Threshold(threshold) => self.floor(threshold, length),
            Wanted::Best { .. } => f32::NEG_INFINITY,
        };
        probe.lengths.iter().map(floor).collect()
    }

    fn null_score(&self) -> f32 {
        if matches!(self.wanted, Wanted::Best { nulls_first: true, .. }) { f32::MAX } else { f32::MIN }
    }

    fn weight(&self) -> usize {
        self.dimension() + 16
    }

    fn grain(&self, on_gpu: bool) -> Grain {
        match on_gpu {
            true => Grain { build_rows: usize::MAX, pairs: ((1 << 38) / self.weight()).min(1 << 30) },
            false => Grain { build_rows: 512, pairs: ((1 << 28) / self.weight()).min(512 * 512) },
        }
    }

    fn on_cpu(&self, sides: [&Rows; 2], floors: &[f32], window: &Window, pairs: &mut Vec<Pair>) {
        self.multiply(sides, floors, window, pairs);
    }

    fn source(&self) -> String {
        include_str!("join.cu").to_owned()
    }

    fn image(&self, side: Side, rows: &Rows) -> MutableBuffer {
        self.pack(side, rows)
    }

    fn launch(&self, _: &Rows, window: &Window) -> Launch {
        tensors::launch(self.dimension(), window, self.margin())
    }
}
