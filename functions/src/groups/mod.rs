//! The states of an aggregate's groups.
//!
//! Rows pile up, and are then folded by one call for many groups. A NULL state stands for no
//! rows, unless a call that fails may leave one: then it makes its group's result NULL.

mod pile;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array},
    buffer::OffsetBuffer,
    compute::take,
    datatypes::{DataType, Field},
    error::ArrowError,
};
use gleaner_protocol::{Failure, FunctionUse};

use self::pile::{Pile, Run, Sorted};
use crate::{Caller, Entry, Function, held, values::convert};

const PILE_BYTES: usize = 4 << 20;

pub struct Groups {
    function: Arc<Function>,
    rows: Pile,
    states: Pile,
    /// Of the states, when each group last had only one.
    merged_bytes: usize,
}

fn lists(items: ArrayRef, lengths: impl Iterator<Item = usize>) -> Result<ArrayRef, ArrowError> {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, None)?))
}

impl Groups {
    pub fn new(function: Arc<Function>) -> Self {
        Self { function, rows: Pile::default(), states: Pile::default(), merged_bytes: 0 }
    }

    /// A list of the group's one state, or an empty one if it had no rows.
    pub fn state_type(function: &Function) -> DataType {
        DataType::new_list(function.result(Entry::State), true)
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes + self.states.bytes
    }

    pub fn add_rows(&mut self, caller: &Caller, values: &[ArrayRef], groups: &[usize]) -> Result<(), Failure> {
        let values = values.iter().zip(&self.function.arguments).map(|(array, kind)| convert(array, &held(&kind.0)));
        self.rows.push(values.collect::<Result<_, _>>().map_err(self.failure())?, groups.iter().copied());
        self.count(caller, FunctionUse { rows: groups.len() as u64, ..FunctionUse::default() });
        if self.rows.bytes > PILE_BYTES {
            self.fold_rows(caller)?;
        }
        self.merge_if_many(caller)
    }

    /// Takes what [`Self::states`] gave.
    pub fn add_states(&mut self, caller: &Caller, states: &ArrayRef, groups: &[usize]) -> Result<(), Failure> {
        let states = states.as_list::<i32>();
        let offsets = states.offsets();
        let items = states.values().slice(offsets[0] as usize, (offsets[states.len()] - offsets[0]) as usize);
        let groups = groups.iter().zip(offsets.lengths()).flat_map(|(&group, count)| std::iter::repeat_n(group, count));
        self.states.push(vec![items], groups);
        self.merge_if_many(caller)
    }

    /// The states of the first `count` groups.
    pub fn states(&mut self, caller: &Caller, count: usize) -> Result<ArrayRef, Failure> {
        let (states, places) = self.first(caller, count)?;
        let states = take(&states, &UInt32Array::from_iter_values(places.iter().flatten().copied()), None);
        states.and_then(|states| lists(states, places.iter().map(|place| place.iter().len()))).map_err(self.failure())
    }

    /// The results of the first `count` groups. That of a group with no rows is NULL.
    pub fn results(&mut self, caller: &Caller, count: usize) -> Result<ArrayRef, Failure> {
        let (states, places) = self.first(caller, count)?;
        let nulled = places.iter().flatten().filter(|&&place| states.is_null(place as usize)).count() as u64;
        let mut finished = Vec::new();
        let place_of_result = |place: Option<u32>| {
            finished.push(place.filter(|&place| states.is_valid(place as usize))?);
            Some(finished.len() as u32 - 1)
        };
        let places: UInt32Array = places.into_iter().map(place_of_result).collect();
        if self.function.null_on_error {
            self.count(caller, FunctionUse { nulled, ..FunctionUse::default() });
        }
        let states = take(&states, &UInt32Array::from(finished), None).map_err(self.failure())?;
        let results = caller.call(&self.function, Entry::Finish, std::slice::from_ref(&states), states.len())?;
        take(&results, &places, None).map_err(self.failure())
    }

    /// Forgets the first `count` groups, whose states or results were just taken, and renumbers the rest.
    pub fn forget(&mut self, count: usize) -> Result<(), Failure> {
        let sorted = self.states.take().map_err(self.failure())?;
        let rest = &sorted.order[sorted.order.partition_point(|&(group, _)| group < count)..];
        if !rest.is_empty() {
            let states = sorted.select(rest.iter()).map_err(self.failure())?;
            self.states.push(states, rest.iter().map(|&(group, _)| group - count));
        }
        self.merged_bytes = self.states.bytes;
        Ok(())
    }

    /// All states, and the place among them of each of the first groups'.
    fn first(&mut self, caller: &Caller, count: usize) -> Result<(ArrayRef, Vec<Option<u32>>), Failure> {
        self.fold_rows(caller)?;
        self.merge(caller)?;
        let mut places = vec![None; count];
        for (&group, place) in self.states.groups.iter().zip(0..).filter(|&(&group, _)| group < count) {
            places[group] = Some(place);
        }
        let states = self.states.batches.first().map(|batch| batch[0].clone());
        Ok((states.unwrap_or_else(|| new_empty_array(&self.function.result(Entry::State))), places))
    }

    fn fold_rows(&mut self, caller: &Caller) -> Result<(), Failure> {
        let rows = self.rows.take().map_err(self.failure())?;
        self.fold(caller, Entry::State, &rows, &rows.runs(1))
    }

    fn merge_if_many(&mut self, caller: &Caller) -> Result<(), Failure> {
        if self.states.bytes > 2 * self.merged_bytes + PILE_BYTES { self.merge(caller) } else { Ok(()) }
    }

    /// Leaves one batch, with one state for each group.
    fn merge(&mut self, caller: &Caller) -> Result<(), Failure> {
        while !self.states.batches.is_empty() {
            let states = self.states.take().map_err(self.failure())?;
            let (mut kept, mut merged) = (Vec::new(), Vec::new());
            for run in states.runs(2) {
                match run.iter().find(|&&(_, row)| run.len() == 1 || states.columns[0].is_null(row as usize)) {
                    Some(state) => kept.push(state),
                    None => merged.push(run),
                }
            }
            let unchanged = states.select(kept.iter().copied()).map_err(self.failure())?;
            self.states.push(unchanged, kept.iter().map(|&&(group, _)| group));
            if kept.len() == states.order.len() {
                break;
            }
            self.fold(caller, Entry::Merge, &states, &merged)?;
        }
        self.merged_bytes = self.states.bytes;
        Ok(())
    }

    /// Adds a state for each run.
    fn fold(&mut self, caller: &Caller, entry: Entry, sorted: &Sorted, runs: &[Run<'_>]) -> Result<(), Failure> {
        if !runs.is_empty() {
            let grouped = |items| lists(items, runs.iter().map(|run| run.len()));
            let columns = sorted.select(runs.iter().copied().flatten()).map_err(self.failure())?;
            let columns = columns.into_iter().map(grouped).collect::<Result<Vec<_>, _>>().map_err(self.failure())?;
            let states = caller.call(&self.function, entry, &columns, runs.len())?;
            let is_kept = |run: &usize| self.function.null_on_error || states.is_valid(*run);
            let kept: Vec<_> = (0..runs.len()).filter(is_kept).collect();
            let places = UInt32Array::from_iter_values(kept.iter().map(|&run| run as u32));
            let states = take(&states, &places, None).map_err(self.failure())?;
            self.states.push(vec![states], kept.into_iter().map(|run| runs[run][0].0));
        }
        Ok(())
    }

    fn count(&self, caller: &Caller, used: FunctionUse) {
        FunctionUse { name: self.function.name.clone(), ..used }.add_to(&mut caller.tally.lock().uses);
    }

    fn failure(&self) -> impl Fn(ArrowError) -> Failure + use<> {
        let function = self.function.clone();
        move |error| Failure::Query(format!("function {} failed: {error}", function.name))
    }
}
