//! Streams the probe side past a build.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use datafusion::{common::JoinType, error::Result};
use futures::{SinkExt, TryStreamExt, channel::mpsc::Sender};
use gleaner_kernels::{Kernel, Nearest, Pair, Search, Side, Similarity};
use tokio::task::yield_now;

use super::{build::Build, gather::Layout};
use crate::{
    coalesce::BATCH_ROWS,
    external,
    faster::{Batches, slices},
};

/// Of one side's inputs to the kernel, in a batch of pairs.
const BATCH_BYTES: usize = 1 << 19;
/// Of the nearest pairs of one probe, unless there are ties.
const NEAREST_PAIRS: usize = 1 << 18;

pub(super) struct Prober<K: Kernel> {
    pub(super) build: Arc<Build<K>>,
    pub(super) layout: Arc<Layout>,
    pub(super) input: Batches,
    pub(super) output: Sender<RecordBatch>,
}

/// Which of a side's rows go out alone, by whether they matched. `None` if none ever does.
fn alone(kind: JoinType, side: Side) -> Option<fn(bool) -> bool> {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    match if side == Side::Build { kind } else { kind.swap() } {
        Left | Full | LeftAnti => Some(|matched| !matched),
        LeftSemi => Some(|matched| matched),
        LeftMark => Some(|_| true),
        _ => None,
    }
}

impl<K: Kernel> Prober<K> {
    pub(super) async fn join(mut self) -> Result<()> {
        let (build, blocks) = (self.build.clone(), self.build.batches());
        let marks = |layout: &Layout, side, rows: &RecordBatch| match alone(layout.kind, side) {
            Some(_) => vec![false; rows.num_rows()],
            None => Vec::new(),
        };
        let mut build_marks: Vec<_> = blocks.iter().map(|rows| marks(&self.layout, Side::Build, rows)).collect();
        while let Some(batch) = self.input.try_next().await? {
            for batch in slices(&batch, BATCH_ROWS) {
                let mut probe = build.join.probe(&self.layout.inputs(Side::Probe, &batch)?)?;
                let mut probe_marks = marks(&self.layout, Side::Probe, &batch);
                for (number, (rows, block)) in build.in_turn() {
                    let mut search = Search::new(block, 0..rows.num_rows(), &probe);
                    while let Some(candidates) = build.join.step(block, &mut probe, &mut search) {
                        self.decide([rows, &batch], &candidates, [&mut build_marks[number], &mut probe_marks]).await?;
                        yield_now().await;
                    }
                }
                self.send_alone(Side::Probe, &batch, &probe_marks).await?;
            }
        }
        for (rows, marks) in blocks.iter().zip(&build_marks) {
            self.send_alone(Side::Build, rows, marks).await?;
        }
        Ok(())
    }

    /// Sends the candidates that pass, and marks their rows. A side whose rows never go out alone has no marks.
    async fn decide(
        &mut self,
        sides: [&RecordBatch; 2],
        candidates: &[Pair],
        mut marks: [&mut [bool]; 2],
    ) -> Result<()> {
        let gives_pairs =
            matches!(self.layout.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
        for candidates in candidates.chunks(self.batch_rows()) {
            let (mut pairs, rows) = (candidates.to_vec(), |pair: &Pair| [pair.build as usize, pair.probe as usize]);
            if !gives_pairs {
                pairs.retain(|pair| marks.iter().zip(rows(pair)).all(|(marks, row)| marks.get(row) != Some(&true)));
            }
            self.layout.test(sides, &mut pairs)?;
            for (side, marks) in marks.iter_mut().enumerate().filter(|(_, marks)| !marks.is_empty()) {
                pairs.iter().for_each(|pair| marks[rows(pair)[side]] = true);
            }
            if gives_pairs {
                self.send_pairs(sides, &pairs).await?;
            }
            yield_now().await;
        }
        Ok(())
    }

    fn batch_rows(&self) -> usize {
        (BATCH_BYTES / self.build.join.block_bytes(1)).clamp(16, BATCH_ROWS)
    }

    async fn send_pairs(&mut self, sides: [&RecordBatch; 2], pairs: &[Pair]) -> Result<()> {
        for pairs in pairs.chunks(self.batch_rows()) {
            self.output.send(self.layout.pairs(sides, pairs)?).await.map_err(external)?;
        }
        Ok(())
    }

    async fn send_alone(&mut self, side: Side, batch: &RecordBatch, matched: &[bool]) -> Result<()> {
        let Some(goes_out) = alone(self.layout.kind, side) else { return Ok(()) };
        let rows: Vec<u32> =
            (0..).zip(matched).filter(|(_, matched)| goes_out(**matched)).map(|(row, _)| row).collect();
        for rows in rows.chunks(BATCH_ROWS) {
            let marks = BooleanArray::from(Vec::from_iter(rows.iter().map(|&row| matched[row as usize])));
            self.output.send(self.layout.alone(side, batch, rows, Arc::new(marks))?).await.map_err(external)?;
        }
        Ok(())
    }
}

impl Prober<Similarity> {
    /// An inner join that gives each probe row's `count` best pairs, and perhaps a few more.
    pub(super) async fn nearest(mut self, count: usize) -> Result<()> {
        let (build, blocks) = (self.build.clone(), self.build.batches());
        while let Some(batch) = self.input.try_next().await? {
            for batch in slices(&batch, (NEAREST_PAIRS / count).clamp(1, BATCH_ROWS)) {
                let mut probe = build.join.probe(&self.layout.inputs(Side::Probe, &batch)?)?;
                let (mut nearest, mut seen) = (Nearest::new(&probe), 0);
                for (number, (rows, block)) in build.in_turn() {
                    let mut start = 0;
                    while start < rows.num_rows() {
                        // A range as long as all before it holds about `count` pairs that beat their best.
                        let range = start..rows.num_rows().min(start + seen.max(count).max(16));
                        (start, seen) = (range.end, seen + range.len());
                        let mut search = Search::new(block, range, &probe);
                        while let Some(candidates) = build.join.step(block, &mut probe, &mut search) {
                            for candidates in candidates.chunks(BATCH_ROWS) {
                                let mut pairs = candidates.to_vec();
                                self.layout.test([rows, &batch], &mut pairs)?;
                                nearest.note(&build.join, (number, block), &mut probe, &pairs);
                            }
                            if nearest.held() > 4 * NEAREST_PAIRS {
                                self.send_nearest(&mut nearest, &blocks, &batch).await?;
                            }
                            yield_now().await;
                        }
                    }
                }
                self.send_nearest(&mut nearest, &blocks, &batch).await?;
            }
        }
        Ok(())
    }

    async fn send_nearest(&mut self, nearest: &mut Nearest, blocks: &[RecordBatch], probe: &RecordBatch) -> Result<()> {
        for (number, pairs) in nearest.take(&self.build.join) {
            self.send_pairs([&blocks[number], probe], &pairs).await?;
        }
        Ok(())
    }
}
