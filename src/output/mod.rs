//! Writes results in the format asked for.

mod destination;
mod fit;
mod table;
mod terminal;

use std::{borrow::Cow, path::Path};

use anyhow::{Result, bail};
use arrow::{array::RecordBatch, datatypes::Schema};
use clap::ValueEnum;
use gleaner_shared_fs::write::{self, ResultWriter};

pub(crate) use destination::Destination;
pub(crate) use table::styled;
pub(crate) use terminal::print_error;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Ndjson,
    Parquet,
    Arrow,
}

impl Format {
    /// By a file's extension. One that names no format gets a table.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let word = match &*extension {
            "jsonl" => "ndjson",
            "feather" => "arrow",
            other => other,
        };
        let is_of_data = gleaner_shared_fs::Format::of(path).is_some();
        match Self::from_str(word, true) {
            Err(_) if is_of_data => {
                bail!("cannot write .{extension} files; use .csv, .tsv, .json, .jsonl, .parquet or .arrow")
            }
            named => Ok(named.unwrap_or(Self::Table)),
        }
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

/// Text with its control characters escaped, so that data cannot command a terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().collect() } else { c.to_string() }).collect()
}

/// Prints one result.
pub(crate) enum Printer<'a> {
    Table(Box<table::Pages<'a>>),
    Encoded(ResultWriter<&'a mut Destination>),
}

impl<'a> Printer<'a> {
    /// A table shows only the first and last of more than `most_rows` rows.
    pub(crate) fn new(
        format: Format,
        most_rows: Option<usize>,
        schema: &Schema,
        out: &'a mut Destination,
    ) -> Result<Self> {
        let format = match format {
            Format::Table => {
                let schema = write::with_distinct_names(schema);
                return Ok(Self::Table(Box::new(table::Pages::new(schema, most_rows, out))));
            }
            Format::Csv => write::Format::CSV,
            Format::Tsv => write::Format::Csv { delimiter: b'\t', header: true },
            Format::Json => write::Format::Json,
            Format::Ndjson => write::Format::Ndjson,
            Format::Parquet => write::Format::Parquet,
            Format::Arrow => write::Format::Arrow,
        };
        Ok(Self::Encoded(ResultWriter::new(format, schema, out)?.on_all_cores()))
    }

    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match self {
            Self::Table(pages) => pages.write(batch),
            Self::Encoded(writer) => Ok(writer.write(&batch)?),
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::Table(pages) => pages.finish(),
            Self::Encoded(writer) => Ok(writer.finish().map(drop)?),
        }
    }
}
