//! The similarity join on the CPU: a matrix product in single precision, then a scan of it.

use std::cell::RefCell;

use gemm::Parallelism;

use super::{Rows, Similarity};
use crate::{
    kernel::{Pair, Window},
    simd::widest,
};

/// So many scores are tested with one branch.
const RUN: usize = 64;

thread_local! {
    static PRODUCTS: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

impl Similarity {
    fn directions<'a>(&self, rows: &'a Rows) -> &'a [f32] {
        rows.directions.get_or_init(|| {
            let mut directions = vec![0.0; rows.lengths.len() * self.dimension()];
            let each = directions.chunks_exact_mut(self.dimension()).enumerate();
            each.for_each(|(row, to)| self.write_direction(rows, row, to));
            directions
        })
    }

    pub(super) fn multiply(&self, [build, probe]: [&Rows; 2], floors: &[f32], window: &Window, pairs: &mut Vec<Pair>) {
        let (dimension, margin, width) = (self.dimension(), self.margin(), window.build.len());
        if dimension == 0 {
            return;
        }
        let [across, down] = [(build, &window.build), (probe, &window.probe)]
            .map(|(rows, range)| &self.directions(rows)[range.start * dimension..range.end * dimension]);
        let (scales, shifts) = (&build.scales[window.build.clone()], &build.shifts[window.build.clone()]);
        PRODUCTS.with_borrow_mut(|products| {
            products.resize(products.len().max(window.pairs()), 0.0);
            product(down, across, dimension, products);
            widest(
                #[inline(always)]
                || {
                    for (row, products) in window.probe.clone().zip(products.chunks_exact(width)) {
                        let (own, floor) = (probe.scales[row], floors[row]);
                        let runs = products.chunks(RUN).zip(scales.chunks(RUN)).zip(shifts.chunks(RUN));
                        for (first, ((products, scales), shifts)) in window.build.clone().step_by(RUN).zip(runs) {
                            let terms = products.iter().zip(scales).zip(shifts);
                            let scores =
                                terms.map(|((product, scale), shift)| own * (scale * (product + margin)) - shift);
                            if scores.clone().fold(false, |any, score| any | (score >= floor)) {
                                let found = (first as u32..).zip(scores).filter(|(_, score)| *score >= floor);
                                pairs.extend(found.map(|(build, score)| Pair { build, probe: row as u32, score }));
                            }
                        }
                    }
                },
            );
        });
    }
}

/// The product of each of `down` with each of `across`, row after row.
fn product(down: &[f32], across: &[f32], dimension: usize, products: &mut [f32]) {
    let (rows, columns, stride) = (down.len() / dimension, across.len() / dimension, dimension as isize);
    let to = products[..rows * columns].as_mut_ptr();
    #[rustfmt::skip]
    // SAFETY: the three matrices have these sizes and strides, and `products` is borrowed alone.
    let () = unsafe {
        gemm::gemm(
            rows, columns, dimension,
            to, 1, columns as isize, false,
            down.as_ptr(), 1, stride,
            across.as_ptr(), stride, 1,
            0.0, 1.0, false, false, false, Parallelism::None,
        )
    };
}
