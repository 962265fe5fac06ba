//! Puts a failure into one line.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, ListArray, RecordBatch},
    buffer::OffsetBuffer,
    datatypes::DataType,
    error::ArrowError,
};
use gleaner_protocol::Failure;

use super::Calls;
use crate::{
    Entry,
    instance::Fault,
    values::{shorten, show},
};

const MESSAGE_CHARACTERS: usize = 1000;

impl Calls<'_> {
    pub(super) fn blame(&mut self, mut row: RecordBatch, fault: Fault) -> Result<Fault, ArrowError> {
        // The row is a group's lists of values, which are halved in their turn.
        while matches!((self.entry, &fault), (Entry::State, Fault::Raised(_))) {
            let mut halves = halve_lists(&row)?.into_iter();
            let Some(half) =
                halves.find(|half| matches!(self.call(half, self.function.timeout), Err(Fault::Raised(_))))
            else {
                break;
            };
            row = half;
        }
        let value = |column: &ArrayRef| match column.as_list_opt::<i32>() {
            Some(group) if self.entry == Entry::State && group.value_length(0) == 1 => group.value(0),
            _ => column.clone(),
        };
        let values: Vec<_> = row.columns().iter().map(value).collect();
        let sizes = values.iter().filter_map(|value| Some(value.as_binary_opt::<i32>()?.value_length(0) as usize));
        self.caller.tally.lock().blamed = Some(sizes.collect());
        let (name, shown) = (&self.function.signatures[self.entry.index()].name, values.iter().map(show));
        Ok(Fault::Raised(format!("{}, in {name}({})", self.cause(fault), shown.collect::<Vec<_>>().join(", "))))
    }

    fn cause(&self, fault: Fault) -> String {
        match fault {
            Fault::Raised(cause) | Fault::Misshapen(cause) | Fault::GpuFull(cause) => {
                shorten(&cause, MESSAGE_CHARACTERS)
            }
            Fault::Late => {
                format!("it did not return within {:?}; the timeout option sets the limit", self.function.timeout)
            }
            Fault::Crowded => "the machine is out of memory".into(),
            Fault::Stopped(failure) => shorten(&failure.to_string(), MESSAGE_CHARACTERS),
        }
    }

    pub(super) fn failure(&self, fault: Fault) -> Failure {
        let name = &self.function.name;
        match fault {
            Fault::Stopped(link @ Failure::Link(_)) => link,
            Fault::Stopped(Failure::Machine(_)) => {
                Failure::Machine(format!("function {name} cannot run: {}", self.cause(fault)))
            }
            Fault::Stopped(Failure::Memory(cause)) => {
                Failure::Memory(format!("function {name} is out of memory: {cause}"))
            }
            Fault::Raised(blamed) => Failure::Query(format!("function {name} failed: {blamed}")),
            other => Failure::Query(format!("function {name} failed: {}", self.cause(other))),
        }
    }
}

/// The two halves of a row of equally long lists, or nothing if they have one item.
fn halve_lists(row: &RecordBatch) -> Result<Vec<RecordBatch>, ArrowError> {
    let length = row.column(0).as_list::<i32>().value_length(0) as usize;
    let half = |items: Range<usize>| {
        let shortened = |column: &ArrayRef| -> Result<ArrayRef, ArrowError> {
            let DataType::List(item) = column.data_type() else { return Ok(column.clone()) };
            let values = column.as_list::<i32>().value(0).slice(items.start, items.len());
            Ok(Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::from_lengths([items.len()]), values, None)?))
        };
        RecordBatch::try_new(row.schema(), row.columns().iter().map(shortened).collect::<Result<_, _>>()?)
    };
    [0..length / 2, length / 2..length].into_iter().filter(|_| length > 1).map(half).collect()
}
