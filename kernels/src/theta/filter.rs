//! Rules out the rows of a filter on a GPU. Its twin is the query's own expression.

use std::{sync::Arc, time::Instant};

use arrow::{
    array::{ArrayRef, BooleanArray},
    buffer::MutableBuffer,
};

use super::{Condition, MOST_INPUTS, MOST_STEPS, bounds, inputs::Inputs};
use crate::{
    Gpus,
    gpu::{Code, Seat},
    kernel::{Launch, Side, Window},
};

const THREADS: usize = 128;

pub struct Filter {
    condition: Condition,
    literals: Vec<f64>,
    code: Arc<Code>,
    gpus: Gpus,
}

impl Filter {
    /// The condition reads so many probe inputs. `None` if it is plain arithmetic, which takes a
    /// CPU less time than sending the values would.
    pub fn new(condition: Condition, inputs: usize, gpus: &Gpus) -> Option<Self> {
        let mut literals = Vec::new();
        let program = bounds::lower(&condition, false, &mut literals)?;
        if program.slow_steps() == 0 || program.0.len() > MOST_STEPS || !(1..=MOST_INPUTS).contains(&inputs) {
            return None;
        }
        let sizes = format!("const int PROBE_INPUTS = {inputs}, LITERALS = {};\n", literals.len());
        let code = gpus.code("filter", sizes + &program.cuda("row_is_out") + include_str!("filter.cu"));
        Some(Self { condition, literals, code, gpus: gpus.clone() })
    }

    pub fn source(&self) -> &str {
        &self.code.source
    }

    /// Has `decide` test the candidates, or all rows if that is faster.
    pub fn run<T>(&self, inputs: &[ArrayRef], decide: impl FnOnce(Option<BooleanArray>) -> T) -> T {
        let rows = inputs.first().map_or(0, |input| input.len());
        let seat = self.gpus.favours(&self.code, rows).then(|| self.gpus.seat(&self.code)).flatten();
        let (began, on_gpu) = (Instant::now(), seat.is_some());
        let decided = decide(seat.and_then(|seat| self.candidates(seat, inputs, rows)));
        self.code.ran(on_gpu, rows, rows, began.elapsed());
        decided
    }

    fn candidates(&self, mut seat: Seat, inputs: &[ArrayRef], rows: usize) -> Option<BooleanArray> {
        let mut image = MutableBuffer::from(self.literals.clone());
        image.extend_from_slice(&Inputs::read(&self.condition, Side::Probe, inputs).ok()?.by_row());
        seat.load(&image)?;
        let launch = Launch { blocks: (rows.div_ceil(THREADS), 1), size: 0, margin: 0.0 };
        let mut candidates = vec![false; rows];
        for pair in seat.run(None, &[], &Window { build: 0..0, probe: 0..rows }, launch)?.ok()? {
            *candidates.get_mut(pair.probe as usize)? = true;
        }
        Some(candidates.into())
    }
}
