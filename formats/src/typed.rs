//! What the formats that state their own types have in common.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, UInt32Array},
    compute::take,
    datatypes::{DataType, Schema},
};

use crate::{
    Column, Error, Evidence, Result, Source, Split, WINDOW_ROWS, Window, Windows, conform, reading::Wanted,
    typing::names, widen::settled,
};

pub(crate) fn damaged(source: &dyn Source, cause: impl Display) -> Error {
    Error::malformed(source, format!("it is damaged: {cause}"))
}

/// The libraries panic on some damaged files.
pub(crate) fn guarded<T>(source: &dyn Source, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged(source, "a part cannot be decoded")))
}

pub(crate) fn columns(schema: &Schema) -> Vec<Column> {
    let names = names(schema.fields().iter().map(|field| field.name().as_str()));
    let column = |(name, kind): (String, &DataType)| {
        let mut evidence = Evidence::default();
        if !kind.is_null() {
            evidence.see_type(&settled(kind));
        }
        Column { name, evidence }
    };
    names.into_iter().zip(schema.fields().iter().map(|field| field.data_type())).map(column).collect()
}

/// So many rows of some columns, as the file has them.
pub(crate) type Batch = (usize, Vec<ArrayRef>);

/// `open` is given the positions of the wanted columns, which ascend, and gives batches of those.
pub(crate) fn windows<B: Iterator<Item = Result<Batch>> + Send + 'static>(
    source: &Arc<dyn Source>,
    split: &Split,
    wanted: Vec<Wanted>,
    open: impl FnOnce(&[usize]) -> Result<B>,
) -> Result<Windows> {
    let mut positions: Vec<_> = wanted.iter().map(|column| column.position).collect();
    positions.sort_unstable();
    positions.dedup();
    let order: Vec<_> = wanted.iter().map(|column| positions.partition_point(|&at| at < column.position)).collect();
    let mut batches =
        (!wanted.is_empty()).then(|| guarded(&**source, || open(&positions))).transpose()?.into_iter().flatten();
    let (mut rows, mut columns) = (0..if wanted.is_empty() { split.rows as usize } else { 0 }, Vec::new());
    let (source, wanted) = (source.clone(), Arc::<[_]>::from(wanted));
    Ok(Box::new(std::iter::from_fn(move || {
        while rows.is_empty() {
            match guarded(&*source, || batches.next().transpose()).transpose()? {
                Ok((count, next)) => (rows, columns) = (0..count, next),
                Err(error) => return Some(Err(error)),
            }
        }
        let count = rows.len().min(WINDOW_ROWS);
        let columns = order.iter().map(|&at| columns[at].slice(rows.start, count)).collect();
        rows.start += count;
        Some(Ok(Box::new(Decoded { source: source.clone(), wanted: wanted.clone(), rows: count, columns }) as _))
    })))
}

struct Decoded {
    source: Arc<dyn Source>,
    wanted: Arc<[Wanted]>,
    rows: usize,
    columns: Vec<ArrayRef>,
}

impl Window for Decoded {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef> {
        let (Wanted { name, data_type, .. }, all) = (&self.wanted[index], &self.columns[index]);
        guarded(&*self.source, || {
            let values = picked.map_or(Ok(all.clone()), |picked| take(all, &UInt32Array::from(picked.to_vec()), None));
            let values = values.and_then(|values| conform(&values, data_type));
            values.map_err(|cause| Error::malformed(&*self.source, format!("column {name}: {cause}")))
        })
    }
}
