//! Results as tables for people.

use std::{collections::VecDeque, io::Write};

use anyhow::Result;
use arrow::{
    array::RecordBatch,
    datatypes::SchemaRef,
    util::display::{ArrayFormatter, FormatOptions},
};
use comfy_table::{CellAlignment, Table, presets::UTF8_FULL_CONDENSED};

use super::{Destination, fit::fit, printable};

/// A long result is printed as several tables, so that it need not fit in memory.
const PAGE_ROWS: usize = 10_000;
const GAP: &str = "…";

pub(crate) fn styled<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_style(UTF8_FULL_CONDENSED).set_header(header.into_iter().map(printable));
    table
}

pub(crate) struct Pages<'a> {
    out: &'a mut Destination,
    schema: SchemaRef,
    page: Vec<Vec<String>>,
    /// How many rows are shown from the start, and from the end.
    first: usize,
    last: usize,
    /// The latest rows after the first, one to a batch.
    tail: VecDeque<RecordBatch>,
    rows: usize,
    hidden_columns: usize,
}

impl<'a> Pages<'a> {
    pub(super) fn new(schema: SchemaRef, most_rows: Option<usize>, out: &'a mut Destination) -> Self {
        let (first, last) = most_rows.map_or((usize::MAX, 0), |most| (most.div_ceil(2), most / 2));
        Self { out, schema, page: Vec::new(), first, last, tail: VecDeque::new(), rows: 0, hidden_columns: 0 }
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let head = self.first.saturating_sub(self.rows).min(rows);
        self.add(&batch.slice(0, head))?;
        self.tail.extend((head.max(rows.saturating_sub(self.last))..rows).map(|row| batch.slice(row, 1)));
        self.tail.drain(..self.tail.len().saturating_sub(self.last));
        self.rows += rows;
        Ok(())
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_null("NULL");
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            if self.page.len() == PAGE_ROWS {
                self.print()?;
            }
            self.page.push(columns.iter().map(|column| printable(&column.value(row).to_string()).into()).collect());
        }
        Ok(())
    }

    fn print(&mut self) -> Result<()> {
        let fields = self.schema.fields();
        let mut table = styled(fields.iter().map(|field| field.name().as_str()));
        let numeric = table.column_iter_mut().zip(fields).filter(|(_, field)| field.data_type().is_numeric());
        numeric.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        table.add_rows(std::mem::take(&mut self.page));
        if self.out.is_terminal {
            self.hidden_columns = self.hidden_columns.max(fit(&mut table, fields));
        }
        Ok(writeln!(self.out, "{table}")?)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let (columns, shown) = (self.schema.fields().len(), self.rows.min(self.first.saturating_add(self.last)));
        if shown < self.rows {
            self.page.push(vec![GAP.to_owned(); columns]);
        }
        std::mem::take(&mut self.tail).iter().try_for_each(|row| self.add(row))?;
        self.print()?;
        write!(self.out, "{} row{}", self.rows, if self.rows == 1 { "" } else { "s" })?;
        if shown < self.rows {
            write!(self.out, " ({shown} shown)")?;
        }
        if self.hidden_columns > 0 {
            write!(self.out, ", {columns} columns (the first {} shown)", columns - self.hidden_columns)?;
        }
        Ok(writeln!(self.out)?)
    }
}
