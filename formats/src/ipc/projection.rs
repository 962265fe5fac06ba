//! Reads of a batch only the bytes of some columns.

use arrow::{
    array::layout,
    buffer::Buffer,
    datatypes::{DataType, Schema},
};

use super::messages::{Kind, Message};
use crate::{Result, Source, typed::damaged, widen::item};

/// A smaller batch is read in one go.
const LEAST_BYTES: u64 = 256 << 10;

/// The message, with zeros in place of columns that are not at `positions`.
pub(super) fn read(source: &dyn Source, message: &Message, schema: &Schema, positions: &[usize]) -> Result<Buffer> {
    let Message { bytes, body, kind } = message;
    let whole = || Ok(source.read(bytes.clone())?.into());
    let Kind::Batch { buffers, variadic, .. } = kind else { return whole() };
    let (mut next, mut variadic) = (0, variadic.iter().copied());
    let spans = schema.fields().iter().map(|field| {
        let start = next;
        next += count(field.data_type(), &mut variadic)?;
        buffers.get(start..next)
    });
    let spans = spans.collect::<Option<Vec<_>>>();
    let is_worthwhile = bytes.end - bytes.start >= LEAST_BYTES && positions.len() < schema.fields().len();
    let Some(spans) = spans.filter(|_| is_worthwhile) else { return whole() };

    let mut ranges = Vec::from([(bytes.start, *body)]);
    for buffer in positions.iter().flat_map(|&position| spans[position]).filter(|buffer| buffer.length() != 0) {
        let start = body.saturating_add(buffer.offset() as u64);
        let end = Some(start.saturating_add(buffer.length() as u64)).filter(|&end| end <= bytes.end);
        let end = end.ok_or_else(|| damaged(source, "a column lies outside its batch"))?;
        match ranges.last_mut() {
            // Only padding lies between them.
            Some((_, last)) if (*last..*last + 64).contains(&start) => *last = end,
            _ => ranges.push((start, end)),
        }
    }
    let mut message = vec![0; (bytes.end - bytes.start) as usize];
    for (start, end) in ranges {
        message[(start - bytes.start) as usize..(end - bytes.start) as usize]
            .copy_from_slice(&source.read(start..end)?);
    }
    Ok(Buffer::from_vec(message))
}

/// How many buffers a column has. That of a union depends on the format's version.
fn count(kind: &DataType, variadic: &mut impl Iterator<Item = i64>) -> Option<usize> {
    let own = layout(kind);
    let more = match kind {
        DataType::Union(..) | DataType::RunEndEncoded(..) => return None,
        DataType::Struct(fields) => fields.iter().map(|field| count(field.data_type(), variadic)).sum::<Option<_>>()?,
        DataType::Map(entries, _) => count(entries.data_type(), variadic)?,
        _ if let Some(item) = item(kind) => count(item, variadic)?,
        _ if own.variadic => u32::try_from(variadic.next()?).ok()? as usize,
        _ => 0,
    };
    Some(usize::from(own.can_contain_null_mask) + own.buffers.len() + more)
}
