//! Decodes one page of a flat column into a value or a dictionary code for each row.

use arrow::{
    array::make_view,
    buffer::{BooleanBuffer, Buffer},
    datatypes::{ArrowNativeType, IntervalMonthDayNano},
};
use bytes::Bytes;
use parquet::{
    basic::Encoding,
    column::page::Page,
    errors::{ParquetError, Result},
};

use super::hybrid;

/// Decodes `count` plainly encoded values. The last argument is a fixed-length type's width.
pub(super) type Plain<T> = fn(&[u8], usize, usize) -> Result<Vec<T>>;

/// The buffer that a view names until it is placed in an array.
pub(super) const OWN_BUFFER: u32 = 0;

pub(super) enum Values<T> {
    /// A NULL row has the code one past the dictionary's last.
    Codes(Vec<u32>),
    /// With the page's bytes, which views point into.
    Plain(Vec<T>, Buffer),
}

pub(super) struct Decoder<T> {
    pub(super) plain: Plain<T>,
    pub(super) width: usize,
    pub(super) nullable: bool,
}

fn damaged(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

impl<T: ArrowNativeType> Decoder<T> {
    /// A data page's values, and which rows are not NULL if any is.
    pub(super) fn decode(&self, page: Page, dictionary_length: usize) -> Result<(Values<T>, Option<BooleanBuffer>)> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        let (levels, data) = self.sections(page).ok_or_else(|| damaged("a page's NULL flags cannot be read"))?;
        let valid = match self.nullable && !hybrid::is_all_ones(&levels, rows) {
            true => Some(hybrid::decode(&levels, 1, rows)?.iter().map(|&level| level == 1).collect::<BooleanBuffer>()),
            false => None,
        };
        let present = valid.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        let values = match encoding {
            Encoding::PLAIN => {
                Values::Plain(spread((self.plain)(&data, present, self.width)?, &valid, T::default()), data.into())
            }
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let (&width, runs) = data.split_first().unwrap_or((&0, &[]));
                let codes = hybrid::decode(runs, width, present)?;
                let length = dictionary_length as u32;
                if codes.iter().fold(false, |outside, &code| outside | (code >= length)) {
                    return Err(damaged("a code is not in its dictionary"));
                }
                Values::Codes(spread(codes, &valid, length))
            }
            other => return Err(damaged(&format!("a page is in {other}, which its footer does not list"))),
        };
        Ok((values, valid.filter(|_| present < rows)))
    }

    /// A page's definition levels and its values.
    fn sections(&self, page: Page) -> Option<(Bytes, Bytes)> {
        let (mut bytes, levels) = match page {
            Page::DataPage { buf, .. } if !self.nullable => (buf, 0..0),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*buf.first_chunk()?) as usize;
                (buf, 4..4 + length)
            }
            Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                let start = rep_levels_byte_len as usize;
                (buf, start..start + def_levels_byte_len as usize)
            }
            _ => return None,
        };
        (levels.end <= bytes.len()).then(|| (bytes.split_to(levels.end).slice(levels.start..), bytes))
    }
}

/// Puts `null` between the values that are present, so that each row has an entry.
fn spread<T: Copy>(present: Vec<T>, valid: &Option<BooleanBuffer>, null: T) -> Vec<T> {
    let Some(valid) = valid else { return present };
    let mut all = vec![null; valid.len()];
    for (row, value) in valid.set_indices().zip(present) {
        all[row] = value;
    }
    all
}

fn first(data: &[u8], count: usize, width: usize) -> Result<&[u8]> {
    data.get(..count.saturating_mul(width)).ok_or_else(|| damaged("a page holds too few values"))
}

pub(super) fn four_bytes<T: From<i32>>(data: &[u8], count: usize, _: usize) -> Result<Vec<T>> {
    Ok(first(data, count, 4)?.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect())
}

pub(super) fn eight_bytes<T: From<i64>>(data: &[u8], count: usize, _: usize) -> Result<Vec<T>> {
    Ok(first(data, count, 8)?.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes).into()).collect())
}

/// Big-endian two's complement, of 1 to 16 bytes.
pub(super) fn decimals(data: &[u8], count: usize, width: usize) -> Result<Vec<i128>> {
    let data = first(data, count, width)?;
    let decimal = |start: usize| {
        let rest = &data[start..];
        let bytes = rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *rest.get(i).unwrap_or(&0)));
        i128::from_be_bytes(bytes) >> (128 - 8 * width)
    };
    Ok((0..count).map(|index| decimal(index * width)).collect())
}

/// Months, days and milliseconds.
pub(super) fn intervals(data: &[u8], count: usize, _: usize) -> Result<Vec<IntervalMonthDayNano>> {
    let interval = |&[months, days, milliseconds]: &[[u8; 4]; 3]| {
        let nanoseconds = i64::from(u32::from_le_bytes(milliseconds)) * 1_000_000;
        IntervalMonthDayNano::new(i32::from_le_bytes(months), i32::from_le_bytes(days), nanoseconds)
    };
    Ok(first(data, count, 12)?.as_chunks().0.as_chunks().0.iter().map(interval).collect())
}

/// Views of values that each follow their length; `TEXT` ones are checked to be UTF-8.
pub(super) fn views<const TEXT: bool>(data: &[u8], count: usize, _: usize) -> Result<Vec<u128>> {
    first(data, count, 4)?;
    let mut views = Vec::with_capacity(count);
    let (mut offset, mut unchecked) = (0, 0);
    let check = |text: &[u8]| match !TEXT || text.is_ascii() || std::str::from_utf8(text).is_ok() {
        true => Ok(()),
        false => Err(damaged("a text value is not UTF-8")),
    };
    for _ in 0..count {
        let short = || damaged("a value is longer than its page");
        let length = u32::from_le_bytes(*data[offset..].first_chunk().ok_or_else(short)?);
        let value = data.get(offset + 4..offset + 4 + length as usize).ok_or_else(short)?;
        // A length whose bytes are ASCII cannot join two values into one character, so text is
        // checked in long stretches, lengths included.
        if length & 0x8080_8080 != 0 {
            check(&data[unchecked..offset])?;
            unchecked = offset + 4;
        }
        views.push(make_view(value, OWN_BUFFER, offset as u32 + 4));
        offset += 4 + value.len();
    }
    check(&data[unchecked..offset])?;
    Ok(views)
}
