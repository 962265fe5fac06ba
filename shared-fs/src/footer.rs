//! A Parquet file's footer: its columns and its splits.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use gleaner_protocol::FileVersion;
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    errors::ParquetError,
    file::metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader},
};
use ring::digest::{SHA256, digest};

use crate::{Error, OpenFile, Result};

const TAIL_BYTES: u64 = 8;

#[derive(Debug)]
pub struct Footer {
    pub version: FileVersion,
    /// With text and binary columns as views, which are the cheapest to decode and to filter.
    pub arrow: ArrowReaderMetadata,
}

impl Footer {
    pub(crate) async fn read(file: &OpenFile) -> Result<Self> {
        Self::parse(file.version(), &Self::bytes(file).await?)
    }

    pub async fn bytes(file: &OpenFile) -> Result<Bytes> {
        let version = file.version();
        let damaged = |cause: ParquetError| Error::damaged(&version.path, cause);
        let too_short = || Error::damaged(&version.path, "it is too short to be a Parquet file");
        let end = version.size.0.checked_sub(TAIL_BYTES).ok_or_else(too_short)?;
        let tail = FooterTail::try_from(&file.read(end..version.size.0).await?[..]).map_err(damaged)?;
        let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(too_short)?;
        file.read(start..end).await
    }

    pub fn parse(version: &FileVersion, bytes: &[u8]) -> Result<Self> {
        let damaged = |cause: ParquetError| Error::damaged(&version.path, cause);
        let hash = digest(&SHA256, bytes).as_ref().iter().take(8).fold(0, |hash, &byte| hash << 8 | u64::from(byte));
        let parquet = Arc::new(ParquetMetaDataReader::decode_metadata(bytes).map_err(damaged)?);
        let stored = ArrowReaderMetadata::try_new(parquet.clone(), ArrowReaderOptions::new()).map_err(damaged)?;
        let viewed = Schema::new(stored.schema().fields().iter().map(|field| as_view(field)).collect::<Vec<_>>());
        let options = ArrowReaderOptions::new().with_schema(Arc::new(viewed));
        let arrow = ArrowReaderMetadata::try_new(parquet, options).map_err(damaged)?;
        Ok(Self { version: FileVersion { footer_hash: hash | 1, ..version.clone() }, arrow })
    }

    pub fn parquet(&self) -> &ParquetMetaData {
        self.arrow.metadata()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.arrow.schema()
    }

    /// The Parquet leaves that hold the Arrow column at `root`: several if it is nested.
    pub fn leaves(&self, root: usize) -> Vec<usize> {
        let columns = self.arrow.parquet_schema();
        (0..columns.num_columns()).filter(|&leaf| columns.get_column_root_idx(leaf) == root).collect()
    }

    /// The chunks of the named column, over all splits.
    pub fn chunks(&self, name: &str) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let leaves = self.schema().index_of(name).map(|root| self.leaves(root)).unwrap_or_default();
        let groups = self.parquet().row_groups();
        leaves.into_iter().flat_map(move |leaf| groups.iter().map(move |group| group.column(leaf)))
    }
}

fn as_view(field: &Field) -> Field {
    fn view(stored: &DataType) -> DataType {
        match stored {
            DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
            DataType::Dictionary(_, values) => view(values),
            other => other.clone(),
        }
    }
    field.clone().with_data_type(view(field.data_type()))
}
