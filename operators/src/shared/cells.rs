//! Aggregates for many queries at once, in two steps.
//!
//! Each row goes once into the entry for its group and set. At the end, a group's entries cut its
//! queries into cells whose members all have the same entries, and those are merged once for each cell.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, UInt32Array, new_null_array},
    buffer::OffsetBuffer,
    compute::take_arrays,
    datatypes::{DataType, Field, FieldRef},
};
use datafusion::{
    common::resources_err,
    error::Result,
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_expr::{GroupsAccumulatorAdapter, aggregate::AggregateFunctionExpr},
};

use super::{
    aggregate::cell_fields,
    entries::Entries,
    sets::{Bits, Set, to_column, words_of},
};

const MERGED_AT_ONCE: usize = 4096;
/// For each word of a set. Past so many cells, finding them costs more than giving each query its own.
const MOST_CELLS: usize = 12;

/// An ordinary aggregate, and where its arguments are.
#[derive(Clone)]
pub(super) struct Inner {
    pub(super) expr: Arc<AggregateFunctionExpr>,
    pub(super) arguments: Range<usize>,
    pub(super) kinds: Vec<DataType>,
    pub(super) filter: Option<usize>,
    pub(super) states: Vec<FieldRef>,
}

/// An accumulator for each of the ordinary aggregates.
struct Accumulators(Vec<(Inner, Box<dyn GroupsAccumulator>)>);

impl Accumulators {
    fn new(inner: &[Inner]) -> Result<Self> {
        let create = |inner: &Inner| {
            let expr = inner.expr.clone();
            let accumulator = match expr.groups_accumulator_supported() {
                true => expr.create_groups_accumulator()?,
                false => Box::new(GroupsAccumulatorAdapter::new(move || expr.create_accumulator())),
            };
            Ok((inner.clone(), accumulator))
        };
        inner.iter().map(create).collect::<Result<_>>().map(Self)
    }

    /// Adds empty groups. Until an accumulator is given a filter, it takes every group to have a row.
    fn grow(&mut self, groups: usize) -> Result<()> {
        let nothing = BooleanArray::from(vec![false]);
        self.0.iter_mut().filter(|_| groups > 0).try_for_each(|(inner, accumulator)| {
            let nulls: Vec<_> = inner.kinds.iter().map(|kind| new_null_array(kind, 1)).collect();
            accumulator.update_batch(&nulls, &[0], Some(&nothing), groups)
        })
    }

    fn merge(&mut self, mut states: &[ArrayRef], into: &[usize], groups: usize) -> Result<()> {
        self.0.iter_mut().filter(|_| !into.is_empty()).try_for_each(|(inner, accumulator)| {
            let own;
            (own, states) = states.split_at(inner.states.len());
            accumulator.merge_batch(own, into, groups)
        })
    }

    fn emit(mut self, groups: usize, is_final: bool) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for (inner, accumulator) in &mut self.0 {
            match (groups, is_final) {
                (0, true) => columns.push(new_null_array(inner.expr.field().data_type(), 0)),
                (0, false) => columns.extend(inner.states.iter().map(|state| new_null_array(state.data_type(), 0))),
                (_, true) => columns.push(accumulator.evaluate(EmitTo::All)?),
                (_, false) => columns.extend(accumulator.state(EmitTo::All)?),
            }
        }
        Ok(columns)
    }
}

pub(super) struct Cells<const W: usize> {
    inner: Vec<Inner>,
    entries: Entries<W>,
    by_entry: Accumulators,
    always: Set<W>,
    has_presence: bool,
    /// For each group, queries that have it even if they have none of its entries.
    present: Vec<Set<W>>,
    groups: usize,
}

impl<const W: usize> Cells<W> {
    pub(super) fn new(inner: Vec<Inner>, always: Set<W>, has_presence: bool) -> Result<Self> {
        let (entries, by_entry) = (Entries::new(), Accumulators::new(&inner)?);
        let present = Vec::from_iter(always.any().then_some(always));
        Ok(Self { inner, entries, by_entry, always, has_presence, present, groups: 0 })
    }

    fn fresh(&self) -> Result<Self> {
        Self::new(self.inner.clone(), self.always, self.has_presence)
    }

    fn merge(&mut self, groups: &[usize], sets: &[Set<W>], states: &[ArrayRef]) -> Result<()> {
        let entries = self.entries.find(groups, sets);
        self.by_entry.merge(states, &entries, self.entries.len())
    }

    fn emit(&mut self, emit_to: EmitTo, is_final: bool) -> Result<ArrayRef> {
        let fresh = self.fresh()?;
        let Self { entries, by_entry, mut present, groups, .. } = std::mem::replace(self, fresh);
        let emitted = if let EmitTo::First(first) = emit_to { first } else { groups };
        let (states, (order, starts)) = (by_entry.emit(entries.len(), false)?, entries.by_group(groups));

        let rest = &order[starts[emitted]..];
        let rest_groups: Vec<_> = rest.iter().map(|&entry| entries.groups[entry as usize] as usize - emitted).collect();
        let rest_sets: Vec<_> = rest.iter().map(|&entry| entries.sets[entry as usize]).collect();
        self.merge(&rest_groups, &rest_sets, &take_arrays(&states, &UInt32Array::from(rest.to_vec()), None)?)?;
        (self.groups, self.present) = (groups - emitted, present.split_off(emitted.min(present.len())));

        let mut merger = Merger::new(&self.inner, states)?;
        let (mut lengths, mut own) = (Vec::with_capacity(emitted), Vec::new());
        for group in 0..emitted {
            own.clear();
            let numbers = order[starts[group]..starts[group + 1]].iter();
            own.extend(numbers.map(|&entry| (entry, entries.sets[entry as usize])).filter(|(_, set)| set.any()));
            let before = merger.cells.len();
            merger.add(&own, present.get(group).copied().unwrap_or(Set::NONE), is_final)?;
            lengths.push(merger.cells.len() - before);
        }
        merger.finish(lengths, is_final)
    }
}

/// Merges entries into the cells of one group after another.
struct Merger<const W: usize> {
    states: Vec<ArrayRef>,
    by_cell: Accumulators,
    cells: Vec<Set<W>>,
    /// Entries waiting to be merged, and the cell of each.
    from: Vec<u32>,
    into: Vec<usize>,
    cell_of: Vec<usize>,
}

impl<const W: usize> Merger<W> {
    fn new(inner: &[Inner], states: Vec<ArrayRef>) -> Result<Self> {
        let (by_cell, cell_of) = (Accumulators::new(inner)?, vec![0; 64 * W]);
        Ok(Self { states, by_cell, cells: Vec::new(), from: Vec::new(), into: Vec::new(), cell_of })
    }

    fn add(&mut self, entries: &[(u32, Set<W>)], present: Set<W>, is_final: bool) -> Result<()> {
        let filled = entries.iter().fold(Set::NONE, |all, (_, set)| all.or(*set));
        let (first, rest) = (self.cells.len(), present.without(filled));
        if self.states.is_empty() {
            self.cells.extend(filled.or(rest).any().then_some(filled.or(rest)));
            return Ok(());
        }
        if entries.len() <= 1 || !is_final && entries.len() <= filled.count() {
            // As a partial state, so few entries are smaller than their cells might be.
            self.from.extend(entries.iter().map(|(entry, _)| entry));
            self.into.extend(first..first + entries.len());
            self.cells.extend(entries.iter().map(|(_, set)| set));
        } else if self.cut(entries, filled) {
            for (entry, set) in entries {
                // Every cell is written and only those that count are kept, which spares a branch.
                let (mut end, cells) = (self.into.len(), &self.cells[first..]);
                self.into.resize(end + cells.len(), 0);
                for (number, cell) in (first..).zip(cells) {
                    self.into[end] = number;
                    end += usize::from(cell.and(*set).any());
                }
                self.into.truncate(end);
                self.from.resize(end, *entry);
                self.merge_if_many()?;
            }
        } else {
            filled.each(|query| {
                self.cell_of[query] = self.cells.len();
                self.cells.push(Set::only(query));
            });
            for (entry, set) in entries {
                set.each(|query| self.into.push(self.cell_of[query]));
                self.from.resize(self.into.len(), *entry);
                self.merge_if_many()?;
            }
        }
        self.cells.extend(rest.any().then_some(rest));
        self.merge_if_many()
    }

    /// Adds the cells that the entries cut `filled` into, unless they are too many.
    fn cut(&mut self, entries: &[(u32, Set<W>)], filled: Set<W>) -> bool {
        let first = self.cells.len();
        self.cells.push(filled);
        for (_, set) in entries {
            for number in first..self.cells.len() {
                let (inside, outside) = (self.cells[number].and(*set), self.cells[number].without(*set));
                if inside.any() & outside.any() {
                    self.cells[number] = inside;
                    self.cells.push(outside);
                }
            }
            if self.cells.len() - first > MOST_CELLS * W {
                self.cells.truncate(first);
                return false;
            }
        }
        true
    }

    #[inline]
    fn merge_if_many(&mut self) -> Result<()> {
        if self.into.len() >= MERGED_AT_ONCE { self.merge() } else { Ok(()) }
    }

    fn merge(&mut self) -> Result<()> {
        let from = UInt32Array::from(std::mem::replace(&mut self.from, Vec::with_capacity(2 * MERGED_AT_ONCE)));
        self.by_cell.grow(self.cells.len())?;
        self.by_cell.merge(&take_arrays(&self.states, &from, None)?, &self.into, self.cells.len())?;
        self.into.clear();
        Ok(())
    }

    fn finish(mut self, lengths: Vec<usize>, is_final: bool) -> Result<ArrayRef> {
        if i32::try_from(self.cells.len()).is_err() {
            return resources_err!("a shared aggregate has too many results");
        }
        self.merge()?;
        let values = self.by_cell.emit(self.cells.len(), is_final)?;
        let columns: Vec<_> = [to_column(self.cells)?].into_iter().chain(values).collect();
        let fields = cell_fields(columns.iter().map(|column| column.data_type().clone()));
        let cells = StructArray::try_new(fields, columns, None)?;
        let item = Arc::new(Field::new_list_field(cells.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), Arc::new(cells), None)?))
    }
}

impl<const W: usize> GroupsAccumulator for Cells<W> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups = total;
        if groups.is_empty() {
            return Ok(());
        }
        if self.has_presence {
            self.present.resize(total, Set::NONE);
            for (&group, set) in groups.iter().zip(words_of(&values[1])?.as_chunks().0) {
                self.present[group] = self.present[group].or(*set);
            }
        }
        let entries = self.entries.find(groups, words_of(&values[0])?.as_chunks().0);
        self.by_entry.0.iter_mut().try_for_each(|(inner, accumulator)| {
            let filter = inner.filter.map(|filter| values[filter].as_boolean());
            accumulator.update_batch(&values[inner.arguments.clone()], &entries, filter, self.entries.len())
        })
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.groups = total;
        let lists = values[0].as_list::<i32>();
        let lengths = groups.iter().zip(lists.offsets().lengths());
        let groups: Vec<_> = lengths.flat_map(|(&group, length)| std::iter::repeat_n(group, length)).collect();
        let cells = lists.values().as_struct().slice(lists.offsets()[0] as usize, groups.len());
        self.merge(&groups, words_of(cells.column(0))?.as_chunks().0, &cells.columns()[1..])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, true)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit_to, false)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut apart, rows) = (self.fresh()?, values[0].len());
        apart.update_batch(values, &(0..rows).collect::<Vec<_>>(), None, rows)?;
        apart.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        let accumulators: usize = self.by_entry.0.iter().map(|(_, accumulator)| accumulator.size()).sum();
        // Emitting holds the cells beside the entries.
        2 * (self.entries.size() + self.present.capacity() * size_of::<Set<W>>() + accumulators)
    }
}
