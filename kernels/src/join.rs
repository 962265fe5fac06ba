//! Finds the candidates of a block and a probe in short steps, each on the CPU or on a GPU.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::{array::ArrayRef, error::ArrowError};

use crate::{
    Gpus,
    gpu::{CAPACITY, Code, Copies, Seat},
    kernel::{Class, Grain, Kernel, Pair, Side, Window},
};

const STEP: Duration = Duration::from_millis(15);
/// A step on the CPU ends once it has this many candidates.
const STEP_PAIRS: usize = 1 << 16;

pub struct Join<K> {
    pub(crate) kernel: K,
    code: Arc<Code>,
    gpus: Gpus,
}

/// Some rows of the build side: at most [`Block::MOST_ROWS`].
pub struct Block<K: Kernel> {
    pub(crate) rows: K::Rows,
    classes: Vec<Class>,
    irregular: Vec<u32>,
    copies: Copies,
}

/// Some rows of the probe side.
pub struct Probe<K: Kernel> {
    pub(crate) rows: K::Rows,
    pub(crate) floors: Vec<f32>,
    classes: Vec<Class>,
    seat: Option<Seat>,
}

/// What is left of the pairs of one probe with some rows of one block.
pub struct Search {
    regular: Vec<Window>,
    irregular: Window,
    pairs: usize,
    /// How many pairs a launch may take and have room for its candidates.
    fitting: usize,
}

impl<K: Kernel> Block<K> {
    pub const MOST_ROWS: usize = 1 << 17;
}

impl Search {
    /// A theta join takes only whole blocks.
    pub fn new<K: Kernel>(block: &Block<K>, build: Range<usize>, probe: &Probe<K>) -> Self {
        let any_regular = [&block.classes[build.clone()], &probe.classes].iter().all(|c| c.contains(&Class::Regular));
        let all = Window { build, probe: 0..probe.classes.len() };
        let regular = Vec::from_iter(any_regular.then(|| all.clone()));
        Self { regular, pairs: all.pairs(), irregular: all, fitting: usize::MAX }
    }
}

impl<K: Kernel> Join<K> {
    pub fn new(kernel: K, gpus: &Gpus) -> Self {
        Self { code: gpus.code(K::NAME, kernel.source()), kernel, gpus: gpus.clone() }
    }

    /// It goes to a GPU now if one is ready, and otherwise when it is first needed there.
    pub fn block(&self, inputs: &[ArrayRef]) -> Result<Block<K>, ArrowError> {
        let (rows, classes) = self.kernel.prepare(Side::Build, inputs)?;
        let irregular = (0..).zip(&classes).filter(|(_, class)| **class != Class::Regular).map(|(row, _)| row);
        let block = Block { rows, irregular: irregular.collect(), classes, copies: Copies::default() };
        if block.classes.contains(&Class::Regular)
            && let Some(mut seat) = self.gpus.seat(&self.code)
        {
            seat.keep(&block.copies, || self.kernel.image(Side::Build, &block.rows));
        }
        Ok(block)
    }

    /// What a block of so many rows holds beyond its inputs.
    pub fn block_bytes(&self, rows: usize) -> usize {
        rows * self.kernel.row_bytes()
    }

    pub fn probe(&self, inputs: &[ArrayRef]) -> Result<Probe<K>, ArrowError> {
        let (rows, classes) = self.kernel.prepare(Side::Probe, inputs)?;
        Ok(Probe { floors: self.kernel.floors(&rows), rows, classes, seat: None })
    }

    /// The next candidates, which may be none, or `None` at the end.
    pub fn step(&self, block: &Block<K>, probe: &mut Probe<K>, search: &mut Search) -> Option<Vec<Pair>> {
        if search.regular.is_empty() {
            return self.irregular(block, probe, &mut search.irregular);
        }
        let size = search.pairs * self.kernel.weight();
        let found = self.gpus.favours(&self.code, size).then(|| self.on_gpu(block, probe, search, size)).flatten();
        Some(found.unwrap_or_else(|| self.on_cpu(block, probe, search, size)))
    }

    fn on_cpu(&self, block: &Block<K>, probe: &Probe<K>, search: &mut Search, size: usize) -> Vec<Pair> {
        let (began, grain, mut tested, mut pairs) = (Instant::now(), self.kernel.grain(false), 0, Vec::new());
        while let Some(window) = search.regular.pop() {
            let window = window.corner(&grain, &mut search.regular);
            self.kernel.on_cpu([&block.rows, &probe.rows], &probe.floors, &window, &mut pairs);
            tested += window.pairs();
            if pairs.len() >= STEP_PAIRS || began.elapsed() >= STEP {
                break;
            }
        }
        self.code.ran(false, size, tested * self.kernel.weight(), began.elapsed());
        pairs
    }

    /// `None` leaves the search for the CPU to go on with.
    fn on_gpu(&self, block: &Block<K>, probe: &mut Probe<K>, search: &mut Search, size: usize) -> Option<Vec<Pair>> {
        let (mut seat, is_new) = match probe.seat.take() {
            Some(seat) => (seat, false),
            None => (self.gpus.seat(&self.code)?, true),
        };
        let Some(build) = seat.keep(&block.copies, || self.kernel.image(Side::Build, &block.rows)) else {
            probe.seat = (!is_new).then_some(seat);
            return None;
        };
        // The probe's transfer counts against the GPU. The block's is paid once, for all probes.
        let began = Instant::now();
        if is_new {
            seat.load(&self.kernel.image(Side::Probe, &probe.rows))?;
        }
        let grain = self.kernel.grain(true);
        let grain = Grain { pairs: grain.pairs.min(search.fitting), ..grain };
        let window = search.regular.pop()?.corner(&grain, &mut search.regular);
        let Some(found) = seat.run(Some(&build), &probe.floors, &window, self.kernel.launch(&block.rows, &window))
        else {
            search.regular.push(window);
            return None;
        };
        probe.seat = Some(seat);
        let count = found.as_ref().map_or_else(|&count| count, Vec::len);
        search.fitting = window.pairs() * (CAPACITY / 2) / count.max(1);
        let tested = if found.is_ok() { window.pairs() } else { 0 };
        self.code.ran(true, size, tested * self.kernel.weight(), began.elapsed());
        Some(found.unwrap_or_else(|_| {
            search.regular.push(window);
            Vec::new()
        }))
    }

    fn irregular(&self, block: &Block<K>, probe: &Probe<K>, left: &mut Window) -> Option<Vec<Pair>> {
        let first = |row: usize| block.irregular.partition_point(|&irregular| (irregular as usize) < row);
        let irregular = &block.irregular[first(left.build.start)..first(left.build.end)];
        let odd: Vec<_> = irregular.iter().copied().filter(|&row| block.classes[row as usize] == Class::Odd).collect();
        let (null_score, mut pairs) = (self.kernel.null_score(), Vec::new());
        for row in left.probe.by_ref() {
            let (class, wants_nulls) = (probe.classes[row], null_score >= probe.floors[row]);
            let pair = |build: u32| {
                let is_odd = class == Class::Odd || block.classes[build as usize] == Class::Odd;
                Pair { build, probe: row as u32, score: if is_odd { f32::NAN } else { null_score } }
            };
            match (class, wants_nulls) {
                (Class::Odd, _) | (Class::Null, true) => pairs.extend(left.build.clone().map(|row| pair(row as u32))),
                (Class::Regular, true) => pairs.extend(irregular.iter().copied().map(pair)),
                (_, false) => pairs.extend(odd.iter().copied().map(pair)),
            }
            if pairs.len() >= STEP_PAIRS {
                break;
            }
        }
        (!pairs.is_empty()).then_some(pairs)
    }
}
