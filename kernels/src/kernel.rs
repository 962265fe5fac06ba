//! What each kind of join provides: one test of pairs, written for a CPU and for a GPU.

use std::ops::Range;

use arrow::{array::ArrayRef, buffer::MutableBuffer, error::ArrowError};

/// Indexes the arrays that hold something for each side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    /// Prepared once and kept.
    Build,
    /// Streamed past it.
    Probe,
}

/// A candidate. The layout is that of `Pair` in `gpu/common.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pair {
    pub build: u32,
    pub probe: u32,
    /// Higher is better. NaN if nothing is known of the pair.
    pub score: f32,
}

/// Kernels test only pairs of regular rows.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Class {
    Regular,
    /// The test gives NULL.
    Null,
    /// It holds what no bound covers, such as NaN, so all of its pairs are candidates.
    Odd,
}

/// Rows of each side.
#[derive(Clone, Debug)]
pub struct Window {
    pub build: Range<usize>,
    pub probe: Range<usize>,
}

/// The most that one call of a kernel takes on, so that it soon returns.
pub struct Grain {
    pub build_rows: usize,
    pub pairs: usize,
}

/// What a launch needs beyond its window.
pub struct Launch {
    pub blocks: (usize, usize),
    /// Its meaning is the kernel's own.
    pub size: usize,
    pub margin: f32,
}

pub trait Kernel: Send + Sync + 'static {
    /// Some rows of either side, as the kernel reads them.
    type Rows: Send + Sync;

    const NAME: &str;

    fn prepare(&self, side: Side, inputs: &[ArrayRef]) -> Result<(Self::Rows, Vec<Class>), ArrowError>;

    /// What prepared rows hold beyond their inputs, for each row.
    fn row_bytes(&self) -> usize;

    /// The least score of a candidate, for each probe row.
    fn floors(&self, probe: &Self::Rows) -> Vec<f32>;

    fn null_score(&self) -> f32 {
        f32::MIN
    }

    /// About how many operations a pair takes.
    fn weight(&self) -> usize;

    fn grain(&self, on_gpu: bool) -> Grain;

    fn on_cpu(&self, sides: [&Self::Rows; 2], floors: &[f32], window: &Window, pairs: &mut Vec<Pair>);

    /// CUDA, with one kernel of the signature that `gpu/common.cu` gives.
    fn source(&self) -> String;

    /// The rows as that kernel reads them.
    fn image(&self, side: Side, rows: &Self::Rows) -> MutableBuffer;

    fn launch(&self, build: &Self::Rows, window: &Window) -> Launch;
}

impl Window {
    pub(crate) fn pairs(&self) -> usize {
        self.build.len() * self.probe.len()
    }

    /// Cuts off a corner of at most `grain`, and leaves the rest on the stack.
    pub(crate) fn corner(self, grain: &Grain, rest: &mut Vec<Self>) -> Self {
        let build = self.build.start..self.build.end.min(self.build.start.saturating_add(grain.build_rows));
        let rows = (grain.pairs / build.len().max(1)).max(1);
        let probe = self.probe.start..self.probe.end.min(self.probe.start + rows);
        let below = Self { build: self.build.clone(), probe: probe.end..self.probe.end };
        let beside = Self { build: build.end..self.build.end, probe: probe.clone() };
        rest.extend([below, beside].into_iter().filter(|window| window.pairs() > 0));
        Self { build, probe }
    }
}
