//! A file written in parallel: units encode parts of it, and the coordinator only joins them.

use std::{error::Error, io::Write, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef, error::ArrowError};
use bytes::Bytes;
use gleaner_protocol::FileEncoding;
use parquet::{
    column::writer::ColumnCloseResult,
    file::{
        metadata::{PageIndexPolicy, ParquetMetaDataReader},
        properties::WriterProperties,
        writer::SerializedFileWriter,
    },
};

use crate::write::{Format, ResultWriter};

/// A Parquet part is a whole file. A CSV part has no header.
pub fn encode(encoding: FileEncoding, schema: SchemaRef, batches: &[RecordBatch]) -> Result<Bytes, ArrowError> {
    let format = match encoding {
        FileEncoding::Parquet => Format::Parquet,
        FileEncoding::Csv { delimiter, .. } => Format::Csv { delimiter, header: false },
    };
    let mut writer = ResultWriter::new(format, &schema, Vec::new())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish().map(Bytes::from)
}

/// Column chunks are copied as they are, so nothing is decoded.
pub fn join(
    encoding: FileEncoding,
    schema: SchemaRef,
    parts: impl Iterator<Item = crate::Result<Bytes>>,
    mut out: impl Write + Send,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    if let FileEncoding::Csv { delimiter, header } = encoding {
        ResultWriter::new(Format::Csv { delimiter, header }, &schema, &mut out)?.finish()?;
        for part in parts {
            out.write_all(&part?)?;
        }
        return Ok(out.flush()?);
    }
    let reader = || ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    let empty = reader().parse_and_finish(&encode(encoding, schema, &[])?)?;
    let described = empty.file_metadata();
    let properties = WriterProperties::builder().set_key_value_metadata(described.key_value_metadata().cloned());
    let mut writer =
        SerializedFileWriter::new(out, described.schema_descr().root_schema_ptr(), Arc::new(properties.build()))?;
    for part in parts {
        let part = part?;
        let footer = reader().parse_and_finish(&part)?;
        for (index, group) in footer.row_groups().iter().enumerate() {
            let mut copy = writer.next_row_group()?;
            for (column, chunk) in group.columns().iter().enumerate() {
                let closed = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written: group.num_rows() as u64,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: footer.page_index().and_then(|pages| pages.column_index(index, column)).cloned(),
                    offset_index: footer.page_index().and_then(|pages| pages.offset_index(index, column)).cloned(),
                };
                copy.append_column(&part, closed)?;
            }
            copy.close()?;
        }
    }
    Ok(writer.into_inner()?.flush()?)
}
