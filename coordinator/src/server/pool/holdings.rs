//! Which agents have which parts of files in their caches, as far as the coordinator can tell.
//!
//! An agent that has asked for any of a file has kept what its committed units read of it. One that
//! read a file without asking can see all of it. Evictions are not heard of: they only cost a miss.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Range,
};

use gleaner_protocol::{AgentId, ByteCount, Encoding, FileVersion, InputCut, InputSpec, Slice, Unit};

use crate::{
    catalog::Table,
    planner::Stage,
    scheduler::{Chunk, Readers, Reads},
};

/// Past this many files and splits, over all agents, everything is forgotten.
const MOST_ENTRIES: usize = 2 << 20;
/// A longer axis is looked at in runs of atoms.
const MOST_RUNS: usize = 2048;

/// A bit for each of a table's columns. In a wider table, some share one.
type Columns = u128;

/// By name, since a cache outlasts a connection. Has only the agents that have used the relay.
#[derive(Default)]
pub(super) struct Holdings {
    agents: HashMap<String, HashMap<u64, Held>>,
    entries: usize,
}

/// What an agent has of one version of a file.
enum Held {
    All,
    Splits(HashMap<u32, Columns>),
}

/// What a stage reads of one split.
pub(super) struct Part {
    file: u64,
    split: u32,
    readers: Readers,
    columns: Vec<(Columns, u64)>,
}

fn key(file: &FileVersion) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(file)
}

fn splits(slice: &Slice) -> impl Iterator<Item = (u64, u32)> {
    let files = if let Slice::Files { files, .. } = slice { &files[..] } else { &[] };
    files.iter().flat_map(|file| std::iter::repeat(key(&file.file)).zip(file.splits.iter().copied()))
}

/// Any file but a Parquet one is taken to be read whole, whatever the columns.
fn bit(table: &Table, column: usize) -> Columns {
    if table.encoding == Encoding::Parquet { 1 << (column as u32 % Columns::BITS) } else { 1 }
}

impl Holdings {
    pub(super) fn is_empty(&self) -> bool {
        self.agents.is_empty()
    }

    pub(super) fn note_relay(&mut self, agent: &str, file: &FileVersion) {
        let files = self.agents.entry(agent.to_owned()).or_default();
        if !matches!(files.get(&key(file)), Some(Held::Splits(_))) {
            files.insert(key(file), Held::Splits(HashMap::new()));
            self.grow(1);
        }
    }

    pub(super) fn note_commit(&mut self, agent: &str, stage: &Stage, inputs: &[InputSpec], unit: &Unit) {
        let Some(files) = self.agents.get_mut(agent) else { return };
        let mut added = 0;
        for ((scan, input), cut) in stage.scans().zip(inputs).zip(stage.unit(unit.clone()).slices) {
            let slice = if let InputCut::Whole(whole) = &input.cut { Some(whole) } else { cut.as_ref() };
            let (Some((table, columns)), Some(slice)) = (scan, slice) else { continue };
            let read = columns.iter().fold(0, |read, &column| read | bit(table, column));
            for (file, split) in splits(slice) {
                added += usize::from(!files.contains_key(&file));
                if let Held::Splits(held) = files.entry(file).or_insert(Held::All) {
                    added += usize::from(!held.contains_key(&split));
                    *held.entry(split).or_default() |= read;
                }
            }
        }
        self.grow(added);
    }

    fn grow(&mut self, entries: usize) {
        self.entries += entries;
        if self.entries > MOST_ENTRIES {
            *self = Self::default();
        }
    }

    pub(super) fn reads<'a>(&self, parts: Vec<Part>, present: impl Iterator<Item = (AgentId, &'a str)>) -> Reads {
        let relayed: Vec<_> = present.filter_map(|(id, name)| Some((id, self.agents.get(name)?))).collect();
        let chunk = |part: Part| {
            let size =
                |held: Columns| ByteCount(part.columns.iter().filter(|it| it.0 & held != 0).map(|it| it.1).sum());
            let cached = relayed.iter().filter_map(|(id, files)| match files.get(&part.file)? {
                Held::All => Some((*id, size(Columns::MAX))),
                Held::Splits(held) => Some((*id, size(*held.get(&part.split)?))),
            });
            Chunk { bytes: size(Columns::MAX), cached: cached.collect(), readers: part.readers }
        };
        let chunks = parts.into_iter().map(chunk).collect();
        Reads { relayed: relayed.iter().map(|&(id, _)| id).collect(), chunks }
    }
}

pub(super) fn parts(stage: &Stage, inputs: &[InputSpec]) -> Vec<Part> {
    let whole = stage.whole();
    let mut parts = Vec::new();
    for (position, (scan, input)) in stage.scans().zip(inputs).enumerate() {
        let Some((table, columns)) = scan else { continue };
        let slice = |rows, columns| stage.unit(Unit { rows, columns }).slices.swap_remove(position);
        let found = match &input.cut {
            // A stage of one unit goes wherever its files are.
            InputCut::Whole(all) if whole.rows.len() == 1 => along(1, |_| Some(all.clone()), Readers::Rows),
            InputCut::Whole(all) => along(1, |_| Some(all.clone()), |_| Readers::All),
            InputCut::Rows => along(whole.rows.end, |rows| slice(rows, 0..1), Readers::Rows),
            InputCut::Columns => along(whole.columns.end, |columns| slice(0..1, columns), Readers::Columns),
        };
        let files: HashMap<u64, usize> = table.files.iter().map(|file| key(&file.version)).zip(0..).collect();
        parts.extend(found.into_iter().filter_map(|((file, split), readers)| {
            Some(Part { file, split, readers, columns: sizes(table, *files.get(&file)?, split, columns) })
        }));
    }
    parts
}

/// Each split that an axis reads, with the atoms that read it.
fn along(
    atoms: u32,
    slice: impl Fn(Range<u32>) -> Option<Slice>,
    readers: impl Fn(Range<u32>) -> Readers,
) -> Vec<((u64, u32), Readers)> {
    let step = (atoms as usize).div_ceil(MOST_RUNS);
    let mut found = HashMap::<_, Range<u32>>::new();
    for run in (0..atoms).step_by(step).map(|start| start..atoms.min(start + step as u32)) {
        for split in slice(run.clone()).iter().flat_map(splits) {
            found.entry(split).or_insert(run.clone()).end = run.end;
        }
    }
    found.into_iter().map(|(split, atoms)| (split, readers(atoms))).collect()
}

fn sizes(table: &Table, file: usize, split: u32, columns: &[usize]) -> Vec<(Columns, u64)> {
    let alike = columns.chunk_by(|&a, &b| bit(table, a) == bit(table, b));
    alike.map(|columns| (bit(table, columns[0]), table.read_bytes(file, split, columns))).collect()
}
