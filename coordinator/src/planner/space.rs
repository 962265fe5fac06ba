//! Cuts an axis into atoms, and finds what a run of atoms reads.

use std::{ops::Range, sync::Arc};

use datafusion::{common::internal_datafusion_err, error::Result};
use gleaner_protocol::{InputId, KeyRange, Slice};

use super::{
    Spooled,
    fragment::Axis,
    input::{Data, Files, Input},
};

pub(super) struct Atoms {
    /// Each atom's share of the axis's work. There is always one, so that a stage over no rows
    /// still gives its aggregates' empty states.
    pub(super) shares: Vec<f64>,
    pub(super) description: String,
    cut: Cut,
}

enum Cut {
    /// Each input, with the atom that is its first part.
    Split(Vec<(Input, usize)>),
    /// Atom `i` begins at `starts[i - 1]`.
    Range {
        members: Vec<(InputId, Arc<Files>, usize)>,
        starts: Vec<i64>,
    },
    Buckets {
        members: Vec<(Input, Arc<Spooled>)>,
        bits: u8,
    },
}

impl Atoms {
    /// `wanted` is how many atoms would let the pool share the axis evenly.
    pub(super) fn new(axis: &Axis, inputs: &[Input], wanted: usize) -> Result<Self> {
        let wrong = || internal_datafusion_err!("{axis:?} does not fit the stage's inputs");
        let input = |id: &InputId| inputs.iter().find(|input| input.id == *id).ok_or_else(wrong);
        let (work, cut, description) = match axis {
            Axis::Whole(_) => (Vec::new(), Cut::Split(Vec::new()), String::new()),
            Axis::Split(ids) => {
                let (mut work, mut members) = (Vec::new(), Vec::new());
                for id in ids {
                    members.push((input(id)?.clone(), work.len()));
                    work.extend(input(id)?.parts());
                }
                let names: Vec<_> = members.iter().map(|(input, _)| input.name()).collect();
                let description = format!("{} splits of {}", work.len(), names.join(", "));
                (work, Cut::Split(members), description)
            }
            Axis::Range(keys) => {
                let member = |(id, column): &(InputId, usize)| match &input(id)?.data {
                    Data::Files(files) => Ok((*id, files.clone(), *column)),
                    Data::Spool(_) => Err(wrong()),
                };
                let members = keys.iter().map(member).collect::<Result<Vec<_>>>()?;
                let starts = range_starts(&members, wanted);
                let name = |(_, files, column): &(_, Arc<Files>, usize)| {
                    format!("{}.{}", files.table.name, files.columns.field(*column).name())
                };
                let names: Vec<_> = members.iter().map(name).collect();
                let description = format!("{} key ranges of {}", starts.len() + 1, names.join(" = "));
                (range_work(&members, &starts), Cut::Range { members, starts }, description)
            }
            Axis::Buckets(ids) => {
                let member = |id| match &input(id)?.data {
                    Data::Spool(spooled) => Ok((input(id)?.clone(), spooled.clone())),
                    Data::Files(_) => Err(wrong()),
                };
                let members = ids.iter().map(member).collect::<Result<Vec<_>>>()?;
                let bits = members.iter().map(|(_, spooled)| spooled.bits).min().unwrap_or(0);
                let mut work = vec![0.0; 1 << bits];
                for (input, spooled) in &members {
                    for (piece, part) in spooled.pieces.iter().zip(input.parts()) {
                        work[piece.bucket as usize >> (spooled.bits - bits)] += part;
                    }
                }
                let names: Vec<_> = members.iter().map(|(input, _)| input.name()).collect();
                let description = format!("{} hash buckets of {}", work.len(), names.join(" and "));
                (work, Cut::Buckets { members, bits }, description)
            }
        };
        Ok(Self { shares: shares(work), description, cut })
    }

    /// What `atoms` read of an input, or `None` if the input is not on this axis.
    pub(super) fn slice(&self, id: InputId, atoms: &Range<u32>) -> Option<Slice> {
        let (start, end) = (atoms.start as usize, atoms.end as usize);
        Some(match &self.cut {
            Cut::Split(members) => {
                let (input, first) = members.iter().find(|(input, _)| input.id == id)?;
                let part = |atom: usize| atom.saturating_sub(*first).min(input.part_count());
                input.slice(part(start)..part(end))
            }
            Cut::Range { members, starts } => {
                let (_, files, column) = members.iter().find(|(member, ..)| *member == id)?;
                let bound = |atom: usize| starts.get(atom.checked_sub(1)?).copied();
                files.within(KeyRange { column: *column as u32, low: bound(start), high: bound(end) })
            }
            Cut::Buckets { members, bits } => {
                let (input, spooled) = members.iter().find(|(input, _)| input.id == id)?;
                let first =
                    |atom| spooled.pieces.partition_point(|p| (p.bucket as usize >> (spooled.bits - bits)) < atom);
                input.slice(first(start)..first(end))
            }
        })
    }
}

fn shares(work: Vec<f64>) -> Vec<f64> {
    let total: f64 = work.iter().sum();
    if total <= 0.0 {
        return vec![1.0 / work.len().max(1) as f64; work.len().max(1)];
    }
    // Even an empty atom takes a little time.
    let least = 0.01 * total / work.len() as f64;
    work.iter().map(|work| (work + least) / (1.01 * total)).collect()
}

/// Ranges follow the input with the fewest splits, so that none of its splits is read twice. The
/// input with the most work adds cuts wherever a range would hold too much of it.
fn range_starts(members: &[(InputId, Arc<Files>, usize)], wanted: usize) -> Vec<i64> {
    let minima = |(_, files, column): &(InputId, Arc<Files>, usize)| {
        let mut minima: Vec<_> = files.clusters[column].iter().filter_map(|span| Some(span.keys?.0)).collect();
        minima.sort_unstable();
        minima
    };
    let mut starts = members.iter().map(minima).min_by_key(Vec::len).unwrap_or_default();
    let heaviest = members.iter().max_by(|a, b| a.1.work.total_cmp(&b.1.work)).map(minima).unwrap_or_default();
    let most = (2 * heaviest.len().div_ceil(starts.len().max(1))).min(heaviest.len() / wanted.max(1)).max(1);
    let range_of = |key: &i64| starts.partition_point(|start| start <= key);
    let crowded = heaviest.chunk_by(|a, b| range_of(a) == range_of(b));
    let added: Vec<_> = crowded.flat_map(|keys| keys.iter().step_by(most).skip(1)).copied().collect();
    starts.extend(added);
    starts.sort_unstable();
    starts.dedup();
    starts.into_iter().skip(1).collect()
}

fn range_work(members: &[(InputId, Arc<Files>, usize)], starts: &[i64]) -> Vec<f64> {
    let mut work = vec![0.0; starts.len() + 1];
    let atom = |key: i64| starts.partition_point(|&start| start <= key);
    for (_, files, column) in members {
        let work_per_row = files.work / files.rows().sum::<f64>().max(1.0);
        for (span, rows) in files.clusters[column].iter().zip(files.rows()) {
            let (first, last) = span.keys.map_or((0, 0), |(min, max)| (atom(min), atom(max.max(min))));
            work[first..=last].iter_mut().for_each(|work| *work += rows * work_per_row / (last - first + 1) as f64);
        }
    }
    work
}
