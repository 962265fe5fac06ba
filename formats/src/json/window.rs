//! Rows whose values have been found, and are converted when asked for.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray, NullBufferBuilder, StructArray},
    buffer::OffsetBuffer,
    datatypes::DataType,
};
use bytes::Bytes;
use memchr::memchr;

use super::{
    records::{Records, Step},
    text::lines,
    values::{Keys, Span, items, plain},
};
use crate::{
    Error, Options, Result, Source, WINDOW_ROWS, Window, Windows,
    error::shown,
    reading::Wanted,
    typing::{Rules, Spelling},
};

/// Keeps a window of very many columns short.
const MOST_CELLS: usize = 1 << 21;

/// The keys of `records` are the names of `wanted`.
pub(super) fn windows(mut records: Records, options: &Options, wanted: Vec<Wanted>) -> Windows {
    let most_rows = (MOST_CELLS / wanted.len().max(1)).clamp(1, WINDOW_ROWS);
    let table = Arc::new(Table { source: records.text.source.clone(), rules: Rules::new(options), wanted });
    let mut next = move || {
        let mut cells: Vec<Vec<Span>> = vec![Vec::new(); table.wanted.len()];
        let (mut rows, mut start) = (0, (records.text.at, records.text.line()));
        while rows < most_rows {
            match records.step()? {
                Step::Row(_) => {
                    cells.iter_mut().for_each(|column| column.push(Span::default()));
                    records.members.iter().for_each(|member| cells[member.key][rows] = member.value);
                    rows += 1;
                }
                Step::Bad(_) => {}
                Step::Starved if rows == 0 => {
                    records.text.refill()?;
                    start = (0, records.text.line());
                }
                Step::Starved | Step::End => break,
            }
        }
        let text = records.text.bytes.clone();
        let may_be_escaped = memchr(b'\\', &text[start.0..records.text.at]).is_some();
        let found = Found { table: table.clone(), text, start, may_be_escaped, rows, cells };
        Ok((rows > 0).then(|| Box::new(found) as Box<dyn Window>))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

struct Table {
    source: Arc<dyn Source>,
    rules: Rules,
    wanted: Vec<Wanted>,
}

struct Found {
    table: Arc<Table>,
    text: Bytes,
    /// A place in `text` before the first row, and its line.
    start: (usize, u64),
    may_be_escaped: bool,
    rows: usize,
    cells: Vec<Vec<Span>>,
}

/// A value that its column's type cannot hold, and why.
type Misfit = (Span, String);

impl Window for Found {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef> {
        let (Wanted { name, spelling, data_type, .. }, all) = (&self.table.wanted[index], &self.cells[index]);
        let picked: Option<Vec<_>> = picked.map(|picked| picked.iter().map(|&row| all[row as usize]).collect());
        self.convert(picked.as_ref().unwrap_or(all), *spelling, data_type).map_err(|(value, cause)| {
            let line = self.start.1 + lines(self.text.get(self.start.0..value.start as usize).unwrap_or_default());
            Error::at_line(&*self.table.source, line, format!("column {name}: {cause}"))
        })
    }
}

impl Found {
    fn convert(&self, values: &[Span], spelling: Spelling, kind: &DataType) -> Result<ArrayRef, Misfit> {
        let text = &self.text[..];
        let mut nulls = NullBufferBuilder::new(values.len());
        let mut is_present = |value: Span, opening: u8| {
            let (written, rules) = (value.of(text), &self.table.rules);
            let is_present = written.first() == Some(&opening);
            nulls.append(is_present);
            match plain(written, false) {
                Some(other) if !is_present && rules.present(Some(&other)).is_some() => {
                    Err((value, format!("{} is not a {kind}", shown(written))))
                }
                _ => Ok(is_present),
            }
        };
        let array = match kind {
            DataType::List(item) => {
                let (mut all, mut offsets) = (Vec::new(), vec![0]);
                for &value in values {
                    if is_present(value, b'[')? {
                        items(text, value.start as usize, &mut all).map_err(|cause| (value, cause.to_string()))?;
                    }
                    offsets.push(all.len() as i32);
                }
                let all = self.convert(&all, Spelling::default(), item.data_type())?;
                let list = ListArray::try_new(item.clone(), OffsetBuffer::new(offsets.into()), all, nulls.finish());
                list.map(|list| Arc::new(list) as ArrayRef)
            }
            DataType::Struct(fields) => {
                let (mut keys, mut members) = (Keys::closed(fields.iter().map(|field| field.name())), Vec::new());
                let mut cells = vec![vec![Span::default(); values.len()]; fields.len()];
                for (row, &value) in values.iter().enumerate() {
                    if is_present(value, b'{')? {
                        let found = keys.members(text, value.start as usize, &mut members);
                        found.map_err(|cause| (value, cause.to_string()))?;
                        members.iter().for_each(|member| cells[member.key][row] = member.value);
                    }
                }
                let columns = cells.iter().zip(fields);
                let columns = columns.map(|(cells, field)| self.convert(cells, Spelling::default(), field.data_type()));
                let columns = columns.collect::<Result<_, _>>()?;
                let objects = StructArray::try_new_with_length(fields.clone(), columns, nulls.finish(), values.len());
                objects.map(|objects| Arc::new(objects) as ArrayRef)
            }
            _ => {
                let plain: Vec<_> = values.iter().map(|value| plain(value.of(text), self.may_be_escaped)).collect();
                let converted = self.table.rules.convert(plain.iter().map(Option::as_deref), spelling, kind);
                return converted.map_err(|(row, cause)| (values.get(row).copied().unwrap_or_default(), cause));
            }
        };
        array.map_err(|cause| (Span::default(), cause.to_string()))
    }
}
