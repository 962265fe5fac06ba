//! Writes results in the format asked for.

mod destination;
mod table;

use std::{borrow::Cow, collections::HashSet, io::Write, path::Path, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    csv,
    datatypes::{Field, Schema, SchemaRef},
    ipc::writer::FileWriter,
    json::{self, writer::JsonArray, writer::LineDelimited},
};
use clap::ValueEnum;
use gleaner_shared_fs::parts::parquet_properties;
use parquet::arrow::ArrowWriter;

pub(crate) use destination::Destination;
pub(crate) use table::styled;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Json,
    Ndjson,
    Parquet,
    Arrow,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?;
        Self::from_str(if extension == "jsonl" { "ndjson" } else { extension }, true).ok()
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

/// Writes one result.
pub(crate) struct ResultWriter<W: Write + Send> {
    schema: SchemaRef,
    encoder: Encoder<W>,
}

enum Encoder<W: Write + Send> {
    Table(Box<table::Pages<W>>),
    Csv(Box<csv::Writer<W>>),
    Json(json::Writer<W, JsonArray>),
    Ndjson(json::Writer<W, LineDelimited>),
    Parquet(Box<ArrowWriter<W>>),
    Arrow(Box<FileWriter<W>>),
}

impl<W: Write + Send> ResultWriter<W> {
    pub(crate) fn new(format: Format, schema: &Schema, out: W) -> Result<Self> {
        let schema = with_distinct_names(schema);
        let json = json::WriterBuilder::new().with_explicit_nulls(true);
        let encoder = match format {
            Format::Table => Encoder::Table(Box::new(table::Pages::new(&schema, out))),
            Format::Csv => Encoder::Csv(Box::new(csv::Writer::new(out))),
            Format::Json => Encoder::Json(json.build(out)),
            Format::Ndjson => Encoder::Ndjson(json.build(out)),
            Format::Arrow => Encoder::Arrow(Box::new(FileWriter::try_new(out, &schema)?)),
            Format::Parquet => {
                Encoder::Parquet(Box::new(ArrowWriter::try_new(out, schema.clone(), Some(parquet_properties()))?))
            }
        };
        Ok(Self { schema, encoder })
    }

    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let (_, columns, rows) = batch.into_parts();
        let rows = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?;
        match &mut self.encoder {
            Encoder::Table(writer) => writer.write(&batch)?,
            Encoder::Csv(writer) => writer.write(&batch)?,
            Encoder::Json(writer) => writer.write(&batch)?,
            Encoder::Ndjson(writer) => writer.write(&batch)?,
            Encoder::Parquet(writer) => writer.write(&batch)?,
            Encoder::Arrow(writer) => writer.write(&batch)?,
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self.encoder {
            Encoder::Table(writer) => writer.finish()?,
            Encoder::Csv(_) => {}
            Encoder::Json(mut writer) => {
                writer.finish()?;
                writeln!(writer.into_inner())?;
            }
            Encoder::Ndjson(mut writer) => writer.finish()?,
            Encoder::Parquet(writer) => _ = writer.close()?,
            Encoder::Arrow(mut writer) => writer.finish()?,
        }
        Ok(())
    }
}

/// A join may give two columns one name, and a reader of JSON or Parquet would keep only one.
fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let mut taken: HashSet<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let mut others = (2..).map(|copy| format!("{}_{copy}", field.name()));
        let renamed = (!seen.insert(field.name())).then(|| others.find(|name| taken.insert(name.clone()))).flatten();
        Field::clone(field).with_name(renamed.unwrap_or_else(|| field.name().clone()))
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
