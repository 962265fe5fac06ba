//! Any Parquet column, through the library's own reader, which decodes every row.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, StringViewArray},
    datatypes::DataType,
};
use datafusion::error::Result;
use gleaner_formats::conform;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector},
        parquet_to_arrow_field_levels,
    },
    errors::ParquetError,
};

use super::chunks::Chunks;
use crate::scan::{
    WINDOW_ROWS,
    column::{Column, Rows},
};

pub(super) fn open(chunks: &Chunks, root: usize, kind: &DataType) -> Result<Box<dyn Column>> {
    let Chunks { footer, rows, .. } = chunks;
    let (leaves, decoded) = (footer.arrow.parquet_schema(), footer.arrow.schema());
    let levels = parquet_to_arrow_field_levels(leaves, ProjectionMask::roots(leaves, [root]), Some(decoded.fields()))?;
    let selection = vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())];
    let selection = (rows.len() < chunks.num_rows()).then(|| selection.into());
    Ok(Box::new(General {
        reader: ParquetRecordBatchReader::try_new_with_row_groups(&levels, chunks, WINDOW_ROWS, selection)?,
        is_uuid: footer.schema().field(root) != decoded.field(root),
        kind: kind.clone(),
        window: None,
        next_row: rows.start,
    }))
}

struct General {
    reader: ParquetRecordBatchReader,
    is_uuid: bool,
    kind: DataType,
    window: Option<ArrayRef>,
    next_row: usize,
}

impl Column for General {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        while self.next_row < rows.window.end {
            let batch = self.reader.next().transpose().map_err(ParquetError::from)?;
            let batch = batch.ok_or_else(|| ParquetError::EOF("a column ends early".into()))?;
            self.next_row += batch.num_rows();
            self.window = Some(batch.column(0).clone());
        }
        let window = self.window.as_ref().filter(|window| window.len() == rows.window.len());
        let mut values = rows.pick(window.ok_or_else(|| ParquetError::General("columns differ in length".into()))?)?;
        if self.is_uuid {
            values = Arc::new(values.as_fixed_size_binary().iter().map(uuid).collect::<StringViewArray>());
        }
        Ok(conform(&values, &self.kind)?)
    }
}

fn uuid(bytes: Option<&[u8]>) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(*bytes?.first_chunk()?));
    Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
