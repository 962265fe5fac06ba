//! CSV that reads back as it was. The libraries write NULL and empty text alike, so the quoting is ours.

use std::{fmt, panic::resume_unwind, thread};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray},
    buffer::NullBuffer,
    datatypes::{DataType, FieldRef, Schema},
    json::writer::{EncoderOptions, NullableEncoder, make_encoder},
    util::display::{ArrayFormatter, FormatOptions},
};

use super::{Result, json};

const LEAST_THREAD_ROWS: usize = 4096;

pub(super) struct Csv {
    delimiter: u8,
    /// Whether a number, date or time could hold the delimiter.
    splits_numbers: bool,
}

enum Column<'a> {
    Text(&'a StringViewArray),
    Nested(NullableEncoder<'a>),
    /// A number, date or the like, whose text is plain.
    Plain(ArrayFormatter<'a>),
    Other(ArrayFormatter<'a>),
}

struct Utf8<'a>(&'a mut Vec<u8>);

impl fmt::Write for Utf8<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// Dates and times are written a character at a time.
    fn write_char(&mut self, character: char) -> fmt::Result {
        if !character.is_ascii() {
            return self.write_str(character.encode_utf8(&mut [0; 4]));
        }
        self.0.push(character as u8);
        Ok(())
    }
}

impl<'a> Column<'a> {
    fn new(field: &'a FieldRef, array: &'a ArrayRef, json: &'a EncoderOptions) -> Result<Self> {
        Ok(match field.data_type() {
            DataType::Utf8View => Self::Text(array.as_string_view()),
            nested if nested.is_nested() => Self::Nested(make_encoder(field, array, json)?),
            plain if plain.is_primitive() || *plain == DataType::Boolean => {
                Self::Plain(ArrayFormatter::try_new(array, &FormatOptions::new())?)
            }
            _ => Self::Other(ArrayFormatter::try_new(array, &FormatOptions::new())?),
        })
    }

    fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Text(text) => out.extend_from_slice(text.value(row).as_bytes()),
            Self::Nested(encoder) => encoder.encode(row, out),
            Self::Plain(formatter) | Self::Other(formatter) => formatter.value(row).write(&mut Utf8(out))?,
        }
        Ok(())
    }
}

impl Csv {
    pub(super) fn new(delimiter: u8) -> Self {
        Self { delimiter, splits_numbers: !b",;|\t".contains(&delimiter) }
    }

    pub(super) fn header(&self, schema: &Schema) -> Vec<u8> {
        let quoted = schema.fields().iter().map(|field| {
            let mut name = field.name().clone().into_bytes();
            self.quote(&mut name, 0);
            name
        });
        [quoted.collect::<Vec<_>>().join(&self.delimiter), b"\n".to_vec()].concat()
    }

    /// In parts, each made on a thread of its own.
    pub(super) fn records(&self, batch: &RecordBatch, threads: usize) -> Result<Vec<Vec<u8>>> {
        let rows = batch.num_rows();
        let each = rows.div_ceil(threads).max(LEAST_THREAD_ROWS);
        let part = |start: usize| self.part(&batch.slice(start, each.min(rows - start)));
        thread::scope(|scope| {
            let others: Vec<_> = (each..rows).step_by(each).map(|start| scope.spawn(move || part(start))).collect();
            let joined = others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            [part(0)].into_iter().chain(joined).collect()
        })
    }

    fn part(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (fields, json) = (batch.schema_ref().fields(), json::options());
        let columns = fields.iter().zip(batch.columns()).map(|(field, array)| {
            Ok((Column::new(field, array, &json)?, array.logical_nulls().filter(|nulls| nulls.null_count() > 0)))
        });
        let mut columns = columns.collect::<Result<Vec<(_, Option<NullBuffer>)>>>()?;
        // Readers skip a row of separators alone. Outside a text column, `""` is still NULL.
        let marked = fields.iter().position(|field| !field.data_type().is_string()).or((fields.len() > 1).then_some(0));
        let mut out = Vec::with_capacity(batch.num_rows() * columns.len() * 8);
        for row in 0..batch.num_rows() {
            let line = out.len();
            for (index, (column, nulls)) in columns.iter_mut().enumerate() {
                if index > 0 {
                    out.push(self.delimiter);
                }
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    let start = out.len();
                    column.write(row, &mut out)?;
                    if self.splits_numbers || !matches!(column, Column::Plain(_)) {
                        self.quote(&mut out, start);
                    }
                }
            }
            if let Some(marked) = marked.filter(|_| out.len() - line + 1 == columns.len()) {
                out.splice(line + marked..line + marked, *b"\"\"");
            }
            out.push(b'\n');
        }
        Ok(out)
    }

    /// Quotes the field that begins at `start` and ends `out`, if a reader could take it for
    /// anything else: NULL, several fields, a blank line or a comment.
    fn quote(&self, out: &mut Vec<u8>, start: usize) {
        let field = &out[start..];
        let is_special = |byte: u8| (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        if matches!(field.trim_ascii(), [] | [b'#', ..])
            || field.iter().fold(false, |any, &byte| any | is_special(byte))
        {
            if !field.contains(&b'"') {
                out.insert(start, b'"');
                return out.push(b'"');
            }
            let field = out.split_off(start);
            out.push(b'"');
            for part in field.split_inclusive(|&byte| byte == b'"') {
                out.extend_from_slice(part);
                out.extend(part.last().filter(|&&byte| byte == b'"'));
            }
            out.push(b'"');
        }
    }
}
