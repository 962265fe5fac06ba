//! Rows of many groups, as they come and then in order of group.

use arrow::{
    array::{ArrayRef, UInt32Array},
    compute::{concat, take_arrays},
    error::ArrowError,
};

use crate::values::{CALL_BYTES, weigh, weigh_all};

#[derive(Default)]
pub(super) struct Pile {
    pub(super) batches: Vec<Vec<ArrayRef>>,
    pub(super) groups: Vec<usize>,
    pub(super) bytes: usize,
}

/// A pile's rows, with their positions in order of group.
pub(super) struct Sorted {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) order: Vec<(usize, u32)>,
}

pub(super) type Run<'a> = &'a [(usize, u32)];

impl Pile {
    pub(super) fn push(&mut self, columns: Vec<ArrayRef>, groups: impl IntoIterator<Item = usize>) {
        self.bytes += weigh_all(&columns) + size_of::<usize>() * columns.first().map_or(0, |column| column.len());
        self.groups.extend(groups);
        self.batches.push(columns);
    }

    pub(super) fn take(&mut self) -> Result<Sorted, ArrowError> {
        let Self { batches, groups, .. } = std::mem::take(self);
        let column = |at: usize| concat(&batches.iter().map(|batch| batch[at].as_ref()).collect::<Vec<_>>());
        let mut order: Vec<_> = groups.into_iter().zip(0..).collect();
        order.sort_by_key(|&(group, _)| group);
        Ok(Sorted { columns: (0..batches.first().map_or(0, Vec::len)).map(column).collect::<Result<_, _>>()?, order })
    }
}

impl Sorted {
    /// Each group's rows, cut where they would be too large for a call.
    pub(super) fn runs(&self, least_rows: usize) -> Vec<Run<'_>> {
        let groups = self.order.chunk_by(|a, b| a.0 == b.0);
        if weigh_all(&self.columns) <= CALL_BYTES {
            return groups.collect();
        }
        let mut runs = Vec::new();
        for mut rest in groups {
            while !rest.is_empty() {
                let mut bytes = 0;
                let is_over = |&(_, row): &(usize, u32)| {
                    bytes += self.columns.iter().map(|column| weigh(&column.slice(row as usize, 1))).sum::<usize>();
                    bytes > CALL_BYTES
                };
                let count = rest.iter().position(is_over).map_or(rest.len(), |count| count.max(least_rows));
                runs.extend(rest.split_off(..count.min(rest.len())));
            }
        }
        runs
    }

    pub(super) fn select<'a>(&self, rows: impl Iterator<Item = &'a (usize, u32)>) -> Result<Vec<ArrayRef>, ArrowError> {
        take_arrays(&self.columns, &UInt32Array::from_iter_values(rows.map(|&(_, row)| row)), None)
    }
}
