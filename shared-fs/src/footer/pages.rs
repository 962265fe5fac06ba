//! Where a column chunk's pages lie, so that some of its rows can be read without the rest.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::{
    basic::Compression,
    column::page::PageReader,
    errors::ParquetError,
    file::{
        metadata::ColumnChunkMetaData,
        page_index::{index_reader::decode_offset_index, offset_index::PageLocation},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
};

use crate::{Error, Footer, OpenFile, Result, is_url};

const HEADER_BYTES: u64 = 256;
/// Also what is asked of a bucket at once, where a request costs as much as several pages do.
const MOST_HEADER_BYTES: u64 = 4 << 20;

impl Footer {
    /// Without an index, the headers of a repeated column's pages need not say where its rows begin.
    pub fn is_paged(chunk: &ColumnChunkMetaData) -> bool {
        chunk.offset_index_range().is_some() || chunk.column_descr().max_rep_level() == 0
    }

    /// The data pages of a chunk that [`Self::is_paged`], in order, and so at least one.
    pub async fn pages(&self, file: &OpenFile, group: usize, leaf: usize) -> Result<Arc<[PageLocation]>> {
        if let Some(known) = self.pages.lock().get(&(group, leaf)) {
            return Ok(known.clone());
        }
        let damaged = |cause: ParquetError| Error::damaged(&self.version.path, cause);
        let chunk = self.parquet().row_group(group).column(leaf);
        let pages: Arc<[_]> = match chunk.offset_index_range() {
            Some(index) => decode_offset_index(&file.read(index).await?).map_err(damaged)?.page_locations()[..].into(),
            None => walk(file, chunk).await?.into(),
        };
        if pages.first().is_none_or(|first| first.first_row_index != 0)
            || !pages.is_sorted_by_key(|page| page.first_row_index)
        {
            return Err(Error::damaged(&self.version.path, "a column's pages are out of order"));
        }
        self.pages.lock().insert((group, leaf), pages.clone());
        Ok(pages)
    }
}

/// Goes from each page's header to the next.
async fn walk(file: &OpenFile, chunk: &ColumnChunkMetaData) -> Result<Vec<PageLocation>> {
    let path = &file.version().path;
    let damaged = |cause: ParquetError| Error::damaged(path, cause);
    let (start, length) = chunk.byte_range();
    let (end, probe) = (start + length, Arc::new(Probe::default()));
    let headers = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build().map_err(damaged)?;
    let mut reader = SerializedPageReader::new(probe.clone(), &headers, 0, None).map_err(damaged)?;
    let least = if is_url(path) { MOST_HEADER_BYTES } else { HEADER_BYTES };
    let (mut starts, mut rows, mut wanted) = (Vec::new(), 0, least);
    loop {
        let peeked = reader.peek_next_page();
        let at = *probe.asked.lock();
        match peeked {
            Ok(None) => break,
            Ok(Some(page)) => {
                if !page.is_dict {
                    starts.push((at, rows));
                    rows += page.num_levels.unwrap_or(0) as i64;
                }
                reader.skip_next_page().map_err(damaged)?;
                wanted = least;
            }
            // Statistics make some headers long.
            Err(_) if wanted <= MOST_HEADER_BYTES && at < end => {
                let bytes = file.read(at..end.min(at + wanted)).await?;
                *probe.held.lock() = (at, bytes);
                wanted *= 4;
            }
            Err(cause) => return Err(damaged(cause)),
        }
    }
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([end]);
    let page = |(&(start, first_row_index), end): (&(u64, i64), u64)| PageLocation {
        offset: start as i64,
        compressed_page_size: (end - start) as i32,
        first_row_index,
    };
    Ok(starts.iter().zip(ends).map(page).collect())
}

/// A few of a file's bytes. The library parses headers only as it reads pages, so this notes where it looks.
#[derive(Default)]
struct Probe {
    held: Mutex<(u64, Bytes)>,
    asked: Mutex<u64>,
}

impl Length for Probe {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Probe {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        *self.asked.lock() = start;
        let (offset, bytes) = &*self.held.lock();
        let skipped = start.checked_sub(*offset).map_or(bytes.len(), |skipped| bytes.len().min(skipped as usize));
        Ok(bytes.slice(skipped..).reader())
    }

    fn get_bytes(&self, _: u64, _: usize) -> parquet::errors::Result<Bytes> {
        Err(ParquetError::General("only the headers of pages have been read".into()))
    }
}
