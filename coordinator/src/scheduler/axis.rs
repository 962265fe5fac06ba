//! The atoms of one axis and their shares of it.

use std::ops::Range;

pub(super) struct Axis {
    /// Where each atom begins, from 0, and then 1.
    edges: Vec<f64>,
}

impl Axis {
    pub(super) fn new(shares: &[f64]) -> Self {
        let mut edges = vec![0.0];
        let mut total = 0.0;
        // Even an empty atom has to be run, so none may weigh nothing.
        for share in shares {
            total += share.clamp(0.0, 1.0).max(1e-9);
            edges.push(total);
        }
        edges.iter_mut().skip(1).for_each(|edge| *edge /= total);
        if shares.is_empty() {
            edges.push(1.0);
        }
        Self { edges }
    }

    pub(super) fn atoms(&self) -> u32 {
        self.edges.len() as u32 - 1
    }

    pub(super) fn share(&self, atoms: &Range<u32>) -> f64 {
        self.edges[atoms.end as usize] - self.edges[atoms.start as usize]
    }

    /// The boundary between atoms that is nearest to a position from 0 to 1.
    pub(super) fn boundary(&self, position: f64) -> u32 {
        let after = self.edges.partition_point(|&edge| edge < position).clamp(1, self.edges.len() - 1);
        let earlier_is_nearer = position - self.edges[after - 1] < self.edges[after] - position;
        after as u32 - u32::from(earlier_is_nearer)
    }

    /// About `share` of the axis from one end of `atoms`: at least one atom, and at most `most`.
    pub(super) fn cut(&self, atoms: &Range<u32>, from_far_end: bool, share: f64, most: u32) -> Range<u32> {
        let most = most.min(atoms.end - atoms.start).max(1);
        if from_far_end {
            self.boundary(self.edges[atoms.end as usize] - share).clamp(atoms.end - most, atoms.end - 1)..atoms.end
        } else {
            let end = self.boundary(self.edges[atoms.start as usize] + share);
            atoms.start..end.clamp(atoms.start + 1, atoms.start + most)
        }
    }
}

pub(super) fn overlap(a: &Range<u32>, b: &Range<u32>) -> bool {
    a.start < b.end && b.start < a.end
}

/// What is left of `whole` before and after `hole`.
pub(super) fn without(whole: &Range<u32>, hole: &Range<u32>) -> impl Iterator<Item = Range<u32>> + use<> {
    [whole.start..hole.start.min(whole.end), hole.end.max(whole.start)..whole.end]
        .into_iter()
        .filter(|rest| !rest.is_empty())
}
