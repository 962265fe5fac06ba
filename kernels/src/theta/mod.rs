//! Joins on comparisons and arithmetic. A probe row is tested against each tile's box, and then
//! against the rows of the tiles that are left.

mod bounds;
mod condition;
mod filter;
mod inputs;
mod interpret;
mod program;
mod tiles;

use arrow::{array::ArrayRef, buffer::MutableBuffer, error::ArrowError};

use self::{
    inputs::Inputs,
    interpret::Interpreter,
    program::Program,
    tiles::{TILE, Tiles},
};
use crate::{
    kernel::{Class, Grain, Kernel, Launch, Pair, Side, Window},
    simd::widest,
};
pub use condition::{Condition, Form, Function, Kind, Operator, Value};
pub use filter::Filter;

/// Past these a kernel would run out of registers, or take long to compile.
const MOST_INPUTS: usize = 16;
const MOST_STEPS: usize = 2000;
/// Of each block of a launch, as in `join.cu`.
const PROBE_ROWS: usize = 32;

pub struct Theta {
    condition: Condition,
    /// How many each side has.
    inputs: [usize; 2],
    literals: Vec<f64>,
    boxes: Program,
    pairs: Program,
    weight: usize,
}

/// The build side has only tiles, and the probe side only rows.
#[derive(Default)]
pub struct Rows {
    tiles: Tiles,
    rows: Vec<f64>,
}

impl Theta {
    /// `None` if the condition rules out nothing that can be proved, or is too large.
    pub fn new(condition: Condition, inputs: [usize; 2]) -> Option<Self> {
        let mut literals = Vec::new();
        let boxes = bounds::lower(&condition, true, &mut literals)?;
        let pairs = bounds::lower(&condition, false, &mut literals)?;
        let fits = inputs.iter().all(|count| (1..=MOST_INPUTS).contains(count)) && boxes.0.len() <= MOST_STEPS;
        fits.then(|| Self { condition, inputs, literals, weight: pairs.weight(), boxes, pairs })
    }
}

impl Kernel for Theta {
    type Rows = Rows;

    const NAME: &str = "theta join";

    fn prepare(&self, side: Side, inputs: &[ArrayRef]) -> Result<(Rows, Vec<Class>), ArrowError> {
        let inputs = Inputs::read(&self.condition, side, inputs)?;
        let regular = (0..).zip(&inputs.classes).filter(|(_, class)| **class == Class::Regular).map(|(row, _)| row);
        let rows = match side {
            Side::Build => Rows { tiles: Tiles::new(&inputs.by_column(), regular), ..Rows::default() },
            Side::Probe => Rows { rows: inputs.by_row(), ..Rows::default() },
        };
        Ok((rows, inputs.classes))
    }

    fn row_bytes(&self) -> usize {
        size_of::<f64>() * (self.inputs[0] + 2)
    }

    fn floors(&self, probe: &Rows) -> Vec<f32> {
        vec![0.0; probe.rows.len() / self.inputs[1]]
    }

    fn weight(&self) -> usize {
        self.weight
    }

    /// Short even if no tile is ruled out, and on a card with a sixty-fourth of the rate for doubles.
    fn grain(&self, on_gpu: bool) -> Grain {
        Grain { build_rows: usize::MAX, pairs: if on_gpu { (1 << 32) / self.weight.max(4) } else { 1 << 18 } }
    }

    fn on_cpu(&self, [build, probe]: [&Rows; 2], _: &[f32], window: &Window, pairs: &mut Vec<Pair>) {
        let ([width, probe_width], Tiles { count, boxes, values }) = (self.inputs, &build.tiles);
        let [mut coarse, mut fine] =
            [&self.boxes, &self.pairs].map(|program| Interpreter::new(program, &self.literals));
        widest(
            #[inline(always)]
            || {
                for index in window.probe.clone() {
                    let row = &probe.rows[index * probe_width..][..probe_width];
                    if row[0].is_nan() {
                        continue;
                    }
                    coarse.set_probe(row);
                    fine.set_probe(row);
                    for (group, boxes) in boxes.chunks(2 * width).enumerate() {
                        for tile in bits(coarse.run(boxes)).map(|lane| group * TILE + lane).filter(|tile| tile < count)
                        {
                            let values = &values[tile * (width + 1)..][..=width];
                            let rows =
                                bits(fine.run(values)).map(|lane| values[width].0[lane]).filter(|&row| row >= 0.0);
                            pairs.extend(rows.map(|row| Pair { build: row as u32, probe: index as u32, score: 0.0 }));
                        }
                    }
                }
            },
        );
    }

    fn source(&self) -> String {
        let ([build, probe], literals) = (self.inputs, self.literals.len());
        let sizes = format!("const int BUILD_INPUTS = {build}, PROBE_INPUTS = {probe}, LITERALS = {literals};\n");
        sizes + &self.boxes.cuda("box_is_out") + &self.pairs.cuda("pair_is_out") + include_str!("join.cu")
    }

    fn image(&self, side: Side, Rows { tiles, rows }: &Rows) -> MutableBuffer {
        let mut image = MutableBuffer::new(0);
        match side {
            Side::Build => tiles.boxes.iter().chain(&tiles.values).for_each(|lanes| image.extend_from_slice(&lanes.0)),
            Side::Probe => [&self.literals, rows].into_iter().for_each(|values| image.extend_from_slice(values)),
        }

        image
    }

    fn launch(&self, build: &Rows, window: &Window) -> Launch {
        let blocks = (window.probe.len().div_ceil(PROBE_ROWS), build.tiles.count.div_ceil(TILE));
        Launch { blocks, size: build.tiles.count, margin: 0.0 }
    }
}

#[inline(always)]
fn bits(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}
