//! Finds each probe row's best pairs, by raising its floor to the worth of the last of them so far.

use std::{cmp::Ordering, collections::BinaryHeap};

use super::{Similarity, Wanted};
use crate::{Block, Join, Kernel, Pair, Probe};

pub struct Nearest {
    /// For each probe row, the least that each of its best pairs is worth, with the worst on top.
    best: Vec<BinaryHeap<Worth>>,
    /// The pairs that may be among the best, each with its block.
    kept: Vec<(u32, Pair)>,
    /// How many there were when those below their floors were last dropped.
    pruned: usize,
}

#[derive(PartialEq)]
struct Worth(f32);

impl Eq for Worth {}

impl Ord for Worth {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }
}

impl PartialOrd for Worth {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Nearest {
    pub fn new(probe: &Probe<Similarity>) -> Self {
        Self { best: probe.floors.iter().map(|_| BinaryHeap::new()).collect(), kept: Vec::new(), pruned: 0 }
    }

    /// Takes in candidates from the block with this number, which have passed the join's other tests.
    pub fn note(
        &mut self,
        Join { kernel, .. }: &Join<Similarity>,
        (number, block): (usize, &Block<Similarity>),
        probe: &mut Probe<Similarity>,
        pairs: &[Pair],
    ) {
        let Wanted::Best { count, ties, .. } = kernel.wanted else { return };
        let (null_score, margin) = (kernel.null_score(), kernel.margin());
        for pair in pairs {
            let (best, floor) = (&mut self.best[pair.probe as usize], &mut probe.floors[pair.probe as usize]);
            if pair.score < *floor {
                continue;
            }
            self.kept.push((number as u32, *pair));
            let worth = match pair.score {
                score if score.is_nan() => continue,
                score if score == null_score => score,
                score => {
                    ((f64::from(score) - kernel.spread([&block.rows, &probe.rows], pair, margin)) as f32).next_down()
                }
            };
            best.push(Worth(worth));
            if best.len() > count {
                best.pop();
            }
            if let Some(&Worth(last)) = best.peek().filter(|_| best.len() == count) {
                // NULLs are known to be equal, so where any will do, no more are needed.
                *floor = if last == null_score && !ties { last.next_up() } else { last };
            }
        }
        if self.kept.len() > 2 * self.pruned.max(1 << 16) {
            self.prune(count);
        }
    }

    /// How many pairs it holds. Ties and odd rows can make that any number.
    pub fn held(&self) -> usize {
        self.kept.len()
    }

    /// Gives up the pairs that may be among the best, by block. More may be noted afterwards.
    pub fn take(&mut self, Join { kernel, .. }: &Join<Similarity>) -> Vec<(usize, Vec<Pair>)> {
        let Wanted::Best { count, .. } = kernel.wanted else { return Vec::new() };
        self.prune(count);
        let (kept, _) = (std::mem::take(&mut self.kept), std::mem::take(&mut self.pruned));
        let runs = kept.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (run[0].0 as usize, run.iter().map(|(_, pair)| *pair).collect())).collect()
    }

    fn prune(&mut self, count: usize) {
        self.kept.retain(|(_, pair)| {
            let best = &self.best[pair.probe as usize];
            best.len() < count || !best.peek().is_some_and(|last| pair.score < last.0)
        });
        self.pruned = self.kept.len();
    }
}
