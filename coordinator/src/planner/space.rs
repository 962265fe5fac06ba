//! Cuts an axis into atoms, and finds what a run of atoms reads.

use std::ops::Range;

use datafusion::{common::internal_datafusion_err, error::Result};
use gleaner_protocol::{BucketRule, InputId, KeyRange, Slice};

use super::{
    Spooled,
    fragment::Axis,
    input::{Data, Input},
};

const MOST_ATOMS: usize = 1 << 16;

pub(super) struct Atoms {
    /// Each atom's share of the axis's work. There is always one, so that a stage over no rows
    /// still gives its aggregates' empty states.
    pub(super) shares: Vec<f64>,
    pub(super) description: String,
    cut: Cut,
    /// How many atoms each part of a split axis makes.
    cuts: usize,
}

enum Cut {
    /// Each input, with the atom that is its first part.
    Split(Vec<(Input, usize)>),
    /// Atom `i` begins at `starts[i - 1]`.
    Range {
        members: Vec<(Input, usize)>,
        starts: Vec<i64>,
    },
    Buckets {
        members: Vec<Input>,
        count: usize,
    },
    Pieces {
        streamed: Input,
        other: Input,
    },
}

impl Atoms {
    /// `wanted` is how many atoms would let the pool share the axis evenly.
    pub(super) fn new(axis: &Axis, inputs: &[Input], wanted: usize) -> Result<Self> {
        let input = |id: &InputId| {
            let found = inputs.iter().find(|input| input.id == *id).cloned();
            found.ok_or_else(|| internal_datafusion_err!("{axis:?} does not fit the stage's inputs"))
        };
        let names = |inputs: &[Input], glue| inputs.iter().map(Input::name).collect::<Vec<_>>().join(glue);
        let (work, cut, kind) = match axis {
            Axis::Whole(_) => (Vec::new(), Cut::Split(Vec::new()), String::new()),
            Axis::Split(ids) => {
                let (mut work, members) = (Vec::new(), ids.iter().map(input).collect::<Result<Vec<_>>>()?);
                let kind = format!("splits of {}", names(&members, ", "));
                let placed = members.into_iter().map(|member| {
                    let first = work.len();
                    work.extend(member.parts());
                    (member, first)
                });
                let cut = Cut::Split(placed.collect());
                (work, cut, kind)
            }
            Axis::Range(keys) => {
                let members = keys.iter().map(|(id, column)| Ok((input(id)?, *column))).collect::<Result<Vec<_>>>()?;
                let starts = range_starts(&members, wanted);
                let name = |(input, column): &(Input, usize)| match &input.data {
                    Data::Files(files) => format!("{}.{}", input.name(), files.columns.field(*column).name()),
                    _ => input.name(),
                };
                let kind = format!("key ranges of {}", members.iter().map(name).collect::<Vec<_>>().join(" = "));
                (range_work(&members, &starts), Cut::Range { members, starts }, kind)
            }
            Axis::Buckets(ids) => {
                let members = ids.iter().map(input).collect::<Result<Vec<_>>>()?;
                let mut work = vec![0.0; members.iter().map(bucket_count).min().unwrap_or(1)];
                members.iter().for_each(|member| add_bucket_work(member, &mut work));
                let ordered = |input: &Input| {
                    matches!(spooled(input).and_then(|s| s.rule.as_ref()), Some(BucketRule::Order { .. }))
                };
                let kind = if members.iter().any(ordered) { "sort ranges" } else { "hash buckets" };
                let (kind, count) = (format!("{kind} of {}", names(&members, " and ")), work.len());
                (work, Cut::Buckets { members, count }, kind)
            }
            Axis::Pieces { streamed, other } => {
                let (streamed, other) = (input(streamed)?, input(other)?);
                let kind = format!("pieces of {}, each with its hash bucket of {}", streamed.name(), other.name());
                (streamed.parts(), Cut::Pieces { streamed, other }, kind)
            }
        };
        Ok(Self { description: format!("{} {kind}", work.len()), shares: shares(work), cut, cuts: 1 })
    }

    /// Cuts each part of a split axis by rows, until an atom has at most `most` of the axis's `work`.
    pub(super) fn finer(mut self, work: f64, most: f64) -> Self {
        /// Each unit reads the bytes of a part that it needs only some rows of.
        const MOST_REREADING: f64 = 8.0;
        /// So many of the finest cuts together are long enough that a unit reads little but their pages.
        const LONG_CUTS: f64 = 131_072.0;
        let Cut::Split(members) = &self.cut else { return self };
        let inputs = || members.iter().map(|(input, _)| input);
        let reading: f64 = inputs().map(|input| input.cost().work).sum();
        let possible = inputs().map(Input::most_cuts).min().unwrap_or(1);
        let worthwhile = (MOST_REREADING * work / reading).max(possible as f64 / LONG_CUTS);
        let wanted = (work / self.shares.len() as f64 / most).min(worthwhile);
        self.cuts = (wanted as usize).min(possible).min(MOST_ATOMS / self.shares.len()).max(1);
        self.shares = self.shares.iter().flat_map(|share| vec![share / self.cuts as f64; self.cuts]).collect();
        self
    }

    /// What `atoms` read of an input, or `None` if the input is not on this axis.
    pub(super) fn slice(&self, id: InputId, atoms: &Range<u32>) -> Option<Slice> {
        let atoms = atoms.start as usize..atoms.end as usize;
        let parts = |input: &Input| atoms.start.min(input.part_count())..atoms.end.min(input.part_count());
        match &self.cut {
            Cut::Split(members) => {
                let (input, first) = members.iter().find(|(input, _)| input.id == id)?;
                let own = |atom: usize| atom.saturating_sub(first * self.cuts).min(input.part_count() * self.cuts);
                Some(input.cut_slice(own(atoms.start)..own(atoms.end), self.cuts))
            }
            Cut::Range { members, starts } => {
                let (input, column) = members.iter().find(|(input, _)| input.id == id)?;
                let Data::Files(files) = &input.data else { return buckets(input, starts.len() + 1, atoms) };
                let bound = |atom: usize| starts.get(atom.checked_sub(1)?).copied();
                Some(files.within(KeyRange { column: *column as u32, low: bound(atoms.start), high: bound(atoms.end) }))
            }
            Cut::Buckets { members, count } => buckets(members.iter().find(|input| input.id == id)?, *count, atoms),
            Cut::Pieces { streamed, .. } if streamed.id == id => Some(streamed.slice(parts(streamed))),
            Cut::Pieces { streamed, other } if other.id == id => {
                let pieces = &spooled(streamed)?.pieces[parts(streamed)];
                let span = pieces
                    .first()
                    .zip(pieces.last())
                    .map(|(first, last)| first.bucket as usize..last.bucket as usize + 1);
                buckets(other, bucket_count(streamed), span.unwrap_or_default())
            }
            Cut::Pieces { .. } => None,
        }
    }
}

fn spooled(input: &Input) -> Option<&Spooled> {
    if let Data::Spool(spooled) = &input.data { Some(spooled) } else { None }
}

fn bucket_count(input: &Input) -> usize {
    spooled(input).and_then(|spooled| spooled.rule.as_ref()).map_or(1, BucketRule::buckets)
}

/// Some of `count` buckets, each of which may be a run of the input's own.
fn buckets(input: &Input, count: usize, wanted: Range<usize>) -> Option<Slice> {
    let (pieces, run) = (&spooled(input)?.pieces, bucket_count(input) / count);
    let first = |bucket: usize| pieces.partition_point(|piece| (piece.bucket as usize) < bucket * run);
    Some(input.slice(first(wanted.start)..first(wanted.end)))
}

fn add_bucket_work(input: &Input, work: &mut [f64]) {
    let run = bucket_count(input) / work.len();
    for (piece, part) in spooled(input).iter().flat_map(|spooled| &spooled.pieces).zip(input.parts()) {
        work[piece.bucket as usize / run] += part;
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
pub(super) fn range_starts(members: &[(Input, usize)], wanted: usize) -> Vec<i64> {
    if let Some(settled) = members.iter().find_map(|(input, _)| input.dealt_starts()) {
        return settled.to_vec();
    }
    let minima = |(input, column): &(Input, usize)| {
        let Data::Files(files) = &input.data else { return Vec::new() };
        let mut minima: Vec<_> = files.clusters[column].iter().filter_map(|span| Some(span.keys?.0)).collect();
        minima.sort_unstable();
        minima
    };
    let mut starts = members.iter().map(minima).min_by_key(Vec::len).unwrap_or_default();
    let heaviest =
        members.iter().max_by(|a, b| a.0.cost().work.total_cmp(&b.0.cost().work)).map(minima).unwrap_or_default();
    let most = (2 * heaviest.len().div_ceil(starts.len().max(1))).min(heaviest.len() / wanted.max(1)).max(1);
    let range_of = |key: &i64| starts.partition_point(|start| start <= key);
    let crowded = heaviest.chunk_by(|a, b| range_of(a) == range_of(b));
    let added: Vec<_> = crowded.flat_map(|keys| keys.iter().step_by(most).skip(1)).copied().collect();
    starts.extend(added);
    starts.sort_unstable();
    starts.dedup();
    starts.into_iter().skip(1).collect()
}

fn range_work(members: &[(Input, usize)], starts: &[i64]) -> Vec<f64> {
    let mut work = vec![0.0; starts.len() + 1];
    let atom = |key: i64| starts.partition_point(|&start| start <= key);
    for (input, column) in members {
        let Data::Files(files) = &input.data else {
            add_bucket_work(input, &mut work);
            continue;
        };
        let work_per_row = files.work / files.rows().sum::<f64>().max(1.0);
        for (span, rows) in files.clusters[column].iter().zip(files.rows()) {
            let (first, last) = span.keys.map_or((0, 0), |(min, max)| (atom(min), atom(max.max(min))));
            work[first..=last].iter_mut().for_each(|work| *work += rows * work_per_row / (last - first + 1) as f64);
        }
    }
    work
}
