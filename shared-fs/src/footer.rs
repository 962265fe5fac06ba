//! A Parquet file's footer: its columns and its splits.

mod pages;
mod types;

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use gleaner_protocol::FileVersion;
use parking_lot::Mutex;
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    errors::ParquetError,
    file::{
        metadata::{
            FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
        },
        page_index::offset_index::PageLocation,
    },
};
use ring::digest::{SHA256, digest};

use crate::{Error, OpenFile, Result};

const TAIL_BYTES: u64 = 8;

/// By row group and leaf.
type Pages = HashMap<(usize, usize), Arc<[PageLocation]>>;

#[derive(Debug)]
pub struct Footer {
    pub version: FileVersion,
    /// With the types that columns are decoded as.
    pub arrow: ArrowReaderMetadata,
    schema: SchemaRef,
    /// As the writer had them.
    pub(crate) stored: SchemaRef,
    pages: Mutex<Pages>,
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
        if tail.is_encrypted_footer() {
            return Err(Error::unreadable(&version.path, "it is encrypted, and Gleaner reads only plain Parquet"));
        }
        let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(too_short)?;
        file.read(start..end).await
    }

    pub fn parse(version: &FileVersion, bytes: &[u8]) -> Result<Self> {
        let damaged = |cause: ParquetError| Error::damaged(&version.path, cause);
        let hash = digest(&SHA256, bytes).as_ref().iter().take(8).fold(0, |hash, &byte| hash << 8 | u64::from(byte));
        let parquet = Arc::new(decode(bytes).map_err(damaged)?);
        let stored = ArrowReaderMetadata::try_new(parquet.clone(), ArrowReaderOptions::new()).map_err(damaged)?;
        let decoded = Arc::new(types::decoded(&parquet, stored.schema()));
        Ok(Self {
            version: FileVersion { footer_hash: hash | 1, ..version.clone() },
            schema: Arc::new(types::shown(&parquet, &decoded)),
            arrow: ArrowReaderMetadata::try_new(parquet, ArrowReaderOptions::new().with_schema(decoded))
                .map_err(damaged)?,
            stored: stored.schema().clone(),
            pages: Mutex::default(),
        })
    }

    pub fn parquet(&self) -> &ParquetMetaData {
        self.arrow.metadata()
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The Parquet leaves that hold the Arrow column at `root`: several if it is nested.
    pub fn leaves(&self, root: usize) -> Vec<usize> {
        let columns = self.arrow.parquet_schema();
        (0..columns.num_columns()).filter(|&leaf| columns.get_column_root_idx(leaf) == root).collect()
    }
}

/// Passes over two slips of some writers: statistics that make no sense, such as -1 NULLs, and a
/// dictionary at offset 0 where there is none.
fn decode(bytes: &[u8]) -> parquet::errors::Result<ParquetMetaData> {
    let bare = ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let decode = |options| ParquetMetaDataReader::decode_metadata_with_options(bytes, options);
    let mut parquet = decode(None).or_else(|_| decode(Some(&bare)))?.into_builder();
    let mut groups = parquet.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if chunk.dictionary_page_offset() == Some(0) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(parquet.set_row_groups(groups).build())
}
