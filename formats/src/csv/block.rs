//! Some rows of a file, with the places of some of their fields.

use std::sync::Arc;

use arrow::{array::ArrayRef, datatypes::DataType};
use bytes::Bytes;

use super::dialect::{Dialect, lines};
use crate::{
    Reject,
    typing::{Rules, Spelling},
};

pub(super) struct Block {
    pub(super) text: Bytes,
    pub(super) first_line: u64,
    pub(super) lines: u64,
    pub(super) dialect: Dialect,
    /// The positions of the columns whose fields are kept.
    pub(super) columns: Arc<[usize]>,
    /// For each row, where it starts and ends, and then where each of those fields does.
    pub(super) spans: Vec<[u32; 2]>,
    /// Whether no quote is escaped or astray.
    pub(super) is_simple: bool,
    pub(super) rejects: Vec<Reject>,
}

impl Block {
    pub(super) fn rows(&self) -> usize {
        self.spans.len() / (self.columns.len() + 1)
    }

    pub(super) fn line(&self, row: usize) -> u64 {
        self.first_line + lines(&self.text[..self.spans[row * (self.columns.len() + 1)][0] as usize])
    }

    pub(super) fn record(&self, row: usize) -> &[u8] {
        let [start, end] = self.spans[row * (self.columns.len() + 1)];
        &self.text[start as usize..end as usize]
    }

    /// From a row to its field in one of `columns`, with any quotes.
    #[inline(always)]
    pub(super) fn fields<'a>(&'a self, column: usize) -> impl Fn(usize) -> &'a [u8] + Copy {
        let (text, spans, stride) = (&self.text[..], &self.spans[..], self.columns.len() + 1);
        let slot = 1 + self.columns.partition_point(|&kept| kept < column);
        move |row| {
            let [start, end] = spans[row * stride + slot];
            &text[start as usize..end as usize]
        }
    }

    /// The error has the index among `rows`.
    pub(super) fn convert(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        column: usize,
        (rules, spelling, data_type): (&Rules, Spelling, &DataType),
    ) -> Result<ArrayRef, (usize, String)> {
        let (field, dialect) = (self.fields(column), self.dialect);
        if self.is_simple {
            let values = rows.map(
                #[inline(always)]
                move |row| dialect.simple_value(field(row)),
            );
            return rules.convert(values, spelling, data_type);
        }
        let values: Vec<_> = rows.map(|row| dialect.value(field(row))).collect();
        rules.convert(values.iter().map(Option::as_deref), spelling, data_type)
    }

    /// Sets aside the rows with a value that is not of its column's declared type. All columns must be kept.
    pub(super) fn reject_misfits(&mut self, names: &[String], declared: &[DataType], rules: &Rules) {
        let mut causes = vec![None; self.rows()];
        for (column, (name, data_type)) in names.iter().zip(declared).enumerate().filter(|(_, (_, t))| !t.is_string()) {
            let values: Vec<_> =
                (0..self.rows()).map(self.fields(column)).map(|field| self.dialect.value(field)).collect();
            for (row, cause) in rules.misfits(&values.iter().map(Option::as_deref).collect::<Vec<_>>(), data_type) {
                causes[row].get_or_insert(format!("column {name}: {cause}"));
            }
        }
        let (mut counted, mut line) = (0, self.first_line);
        for (spans, cause) in std::mem::take(&mut self.spans).chunks(self.columns.len() + 1).zip(causes) {
            let Some(cause) = cause else {
                self.spans.extend(spans);
                continue;
            };
            let [start, end] = spans[0].map(|edge| edge as usize);
            (line, counted) = (line + lines(&self.text[counted..start]), start);
            self.rejects.push(Reject { line, text: String::from_utf8_lossy(&self.text[start..end]).into(), cause });
        }
        self.rejects.sort_by_key(|reject| reject.line);
    }
}
