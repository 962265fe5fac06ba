//! Some rows of a file, with the places of their fields.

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
    pub(super) width: usize,
    /// For each row, where each field starts and where one more would.
    pub(super) edges: Vec<u32>,
    /// Whether no quote is escaped or astray.
    pub(super) is_simple: bool,
    pub(super) rejects: Vec<Reject>,
}

impl Block {
    pub(super) fn rows(&self) -> usize {
        self.edges.len() / (self.width + 1)
    }

    pub(super) fn line(&self, row: usize) -> u64 {
        self.first_line + lines(&self.text[..self.edges[row * (self.width + 1)] as usize])
    }

    /// With its quotes. A field that the row lacks is empty.
    #[inline(always)]
    pub(super) fn field(&self, row: usize, column: usize) -> &[u8] {
        let at = row * (self.width + 1) + column;
        let edges = &self.edges[at..at + 2];
        self.text.get(edges[0] as usize..edges[1] as usize - 1).unwrap_or_default()
    }

    /// The error has the index among `rows`.
    pub(super) fn convert(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        column: usize,
        (rules, spelling, data_type): (&Rules, Spelling, &DataType),
    ) -> Result<ArrayRef, (usize, String)> {
        let fields = rows.map(|row| self.field(row, column));
        if self.is_simple {
            return rules.convert(fields.map(|field| self.dialect.simple_value(field)), spelling, data_type);
        }
        let values: Vec<_> = fields.map(|field| self.dialect.value(field)).collect();
        rules.convert(values.iter().map(Option::as_deref), spelling, data_type)
    }

    /// Sets aside the rows with a value that is not of its column's declared type.
    pub(super) fn reject_misfits(&mut self, names: &[String], declared: &[DataType], rules: &Rules) {
        let mut causes = vec![None; self.rows()];
        for (column, (name, data_type)) in names.iter().zip(declared).enumerate().filter(|(_, (_, t))| !t.is_string()) {
            let values: Vec<_> = (0..self.rows()).map(|row| self.dialect.value(self.field(row, column))).collect();
            for (row, cause) in rules.misfits(&values.iter().map(Option::as_deref).collect::<Vec<_>>(), data_type) {
                causes[row].get_or_insert(format!("column {name}: {cause}"));
            }
        }
        let (mut counted, mut line) = (0, self.first_line);
        for (edges, cause) in std::mem::take(&mut self.edges).chunks(self.width + 1).zip(causes) {
            let Some(cause) = cause else {
                self.edges.extend(edges);
                continue;
            };
            let (start, end) = (edges[0] as usize, self.text.len().min(edges[self.width] as usize - 1));
            (line, counted) = (line + lines(&self.text[counted..start]), start);
            self.rejects.push(Reject { line, text: String::from_utf8_lossy(&self.text[start..end]).into(), cause });
        }
        self.rejects.sort_by_key(|reject| reject.line);
    }
}
