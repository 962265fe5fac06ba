//! Results as tables for people.

use std::io::Write;

use anyhow::Result;
use arrow::{
    array::RecordBatch,
    datatypes::Schema,
    util::display::{ArrayFormatter, FormatOptions},
};
use comfy_table::{CellAlignment, Table, presets::UTF8_FULL_CONDENSED};

use super::printable;

/// A long result is printed as several tables, so that it need not fit in memory.
const PAGE_ROWS: usize = 10_000;

pub(crate) fn styled<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_style(UTF8_FULL_CONDENSED).set_header(header.into_iter().map(printable));
    table
}

pub(super) struct Pages<W> {
    out: W,
    blank: Table,
    page: Table,
    rows: usize,
}

impl<W: Write> Pages<W> {
    pub(super) fn new(schema: &Schema, out: W) -> Self {
        let mut blank = styled(schema.fields().iter().map(|field| field.name().as_str()));
        let numeric = blank.column_iter_mut().zip(schema.fields()).filter(|(_, field)| field.data_type().is_numeric());
        numeric.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        Self { out, page: blank.clone(), blank, rows: 0 }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_null("NULL");
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            if self.page.row_count() == PAGE_ROWS {
                writeln!(self.out, "{}", std::mem::replace(&mut self.page, self.blank.clone()))?;
            }
            self.page.add_row(columns.iter().map(|column| printable(&column.value(row).to_string()).into_owned()));
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        Ok(writeln!(self.out, "{}\n{} row{}", self.page, self.rows, if self.rows == 1 { "" } else { "s" })?)
    }
}
