//! Writes rows in the formats that other programs read.

mod csv;
mod json;

use std::{collections::HashSet, io::Write, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
    error::ArrowError,
    ipc::writer::{FileWriter, StreamWriter},
    json::{
        Writer,
        writer::{JsonArray, LineDelimited},
    },
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

type Result<T> = std::result::Result<T, ArrowError>;

/// Small enough that a query over the file can be spread.
pub const ROW_GROUP_ROWS: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv {
        delimiter: u8,
        header: bool,
    },
    /// An array of objects.
    Json,
    Ndjson,
    Parquet,
    Arrow,
    ArrowStream,
}

impl Format {
    pub const CSV: Self = Self::Csv { delimiter: b',', header: true };
}

/// Writes one result.
pub struct ResultWriter<W: Write + Send> {
    schema: SchemaRef,
    encoder: Encoder<W>,
    threads: usize,
}

enum Encoder<W: Write + Send> {
    Csv(W, csv::Csv),
    Json(Writer<W, JsonArray>),
    Ndjson(Writer<W, LineDelimited>),
    Parquet(Box<ArrowWriter<W>>),
    Arrow(Box<FileWriter<W>>),
    ArrowStream(Box<StreamWriter<W>>),
}

impl<W: Write + Send> ResultWriter<W> {
    pub fn new(format: Format, schema: &Schema, mut out: W) -> Result<Self> {
        let schema = with_distinct_names(schema);
        let encoder = match format {
            Format::Csv { delimiter, header } => {
                let csv = csv::Csv::new(delimiter);
                if header {
                    out.write_all(&csv.header(&schema))?;
                }
                Encoder::Csv(out, csv)
            }
            Format::Json => Encoder::Json(json::writer().build(out)),
            Format::Ndjson => Encoder::Ndjson(json::writer().build(out)),
            Format::Arrow => Encoder::Arrow(Box::new(FileWriter::try_new(out, &schema)?)),
            Format::ArrowStream => Encoder::ArrowStream(Box::new(StreamWriter::try_new(out, &schema)?)),
            Format::Parquet => {
                Encoder::Parquet(Box::new(ArrowWriter::try_new(out, schema.clone(), Some(parquet_properties()))?))
            }
        };
        Ok(Self { schema, encoder, threads: 1 })
    }

    /// Lets CSV be made on every core, which an agent's owner has not lent.
    pub fn on_all_cores(self) -> Self {
        Self { threads: std::thread::available_parallelism().map_or(1, usize::from), ..self }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), batch.columns().to_vec(), &rows)?;
        match &mut self.encoder {
            Encoder::Csv(out, csv) => {
                Ok(csv.records(&batch, self.threads)?.iter().try_for_each(|part| out.write_all(part))?)
            }
            Encoder::Json(writer) => writer.write(&batch),
            Encoder::Ndjson(writer) => writer.write(&batch),
            Encoder::Parquet(writer) => Ok(writer.write(&batch)?),
            Encoder::Arrow(writer) => writer.write(&batch),
            Encoder::ArrowStream(writer) => writer.write(&batch),
        }
    }

    /// For taking what has been written so far.
    pub fn get_mut(&mut self) -> &mut W {
        match &mut self.encoder {
            Encoder::Csv(out, _) => out,
            Encoder::Json(writer) => writer.get_mut(),
            Encoder::Ndjson(writer) => writer.get_mut(),
            Encoder::Parquet(writer) => writer.inner_mut(),
            Encoder::Arrow(writer) => writer.get_mut(),
            Encoder::ArrowStream(writer) => writer.get_mut(),
        }
    }

    pub fn finish(self) -> Result<W> {
        match self.encoder {
            Encoder::Csv(out, _) => Ok(out),
            Encoder::Json(mut writer) => {
                writer.finish()?;
                writeln!(writer.get_mut())?;
                Ok(writer.into_inner())
            }
            Encoder::Ndjson(mut writer) => writer.finish().map(|()| writer.into_inner()),
            Encoder::Parquet(writer) => Ok(writer.into_inner()?),
            Encoder::Arrow(writer) => writer.into_inner(),
            Encoder::ArrowStream(writer) => writer.into_inner(),
        }
    }
}

fn parquet_properties() -> WriterProperties {
    // A column of many values soon gives up its dictionary, which costs time and saves no space.
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_page_size_limit(128 << 10);
    properties.set_max_row_group_row_count(Some(ROW_GROUP_ROWS)).build()
}

/// A join may give two columns one name, and a reader of JSON or Parquet would keep only one.
pub fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let mut taken: HashSet<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let mut others = (2..).map(|copy| format!("{}_{copy}", field.name()));
        let renamed = (!seen.insert(field.name())).then(|| others.find(|name| taken.insert(name.clone()))).flatten();
        Field::clone(field).with_name(renamed.unwrap_or_else(|| field.name().clone()))
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
