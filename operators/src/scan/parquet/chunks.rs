//! The bytes of a row group that hold some of its rows, handed to the Parquet library as pages.

use std::{collections::HashMap, iter::once, ops::Range, sync::Arc};

use bytes::{Buf, Bytes};
use futures::future::try_join_all;
use gleaner_shared_fs::{Footer, OpenFile};
use parquet::{
    arrow::arrow_reader::RowGroups,
    column::page::{PageIterator, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData},
        page_index::offset_index::PageLocation,
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
};

use super::Overlaps;

/// A smaller chunk is not worth the reads that find its pages.
const LEAST_PAGED_BYTES: i64 = 1 << 20;

pub(super) fn is_read_whole(chunk: &ColumnChunkMetaData) -> bool {
    chunk.compressed_size() < LEAST_PAGED_BYTES || !Footer::is_paged(chunk)
}

pub(super) struct Chunks<'a> {
    pub(super) footer: &'a Footer,
    pub(super) rows: Range<usize>,
    /// That were read from the file for these.
    pub(super) bytes: u64,
    index: usize,
    by_leaf: HashMap<usize, Arc<Chunk>>,
}

/// What has been read of one column chunk.
pub(crate) struct Chunk {
    /// By their offsets in the file.
    parts: Vec<(u64, Bytes)>,
    /// Known unless all of the chunk has been read.
    pages: Option<Arc<[PageLocation]>>,
}

impl<'a> Chunks<'a> {
    pub(super) async fn read(
        file: &OpenFile,
        footer: &'a Footer,
        index: usize,
        leaves: &[usize],
        rows: Range<usize>,
        overlaps: Option<&Overlaps>,
    ) -> gleaner_shared_fs::Result<Self> {
        let group = footer.parquet().row_group(index);
        let is_all = rows.len() as i64 == group.num_rows();
        let find_pages = |&leaf: &usize| async move {
            let is_whole = is_all || is_read_whole(group.column(leaf));
            if is_whole { Ok(None) } else { footer.pages(file, index, leaf).await.map(Some) }
        };
        let pages = try_join_all(leaves.iter().map(find_pages).collect::<Vec<_>>()).await?;
        let ranges: Vec<_> = leaves
            .iter()
            .zip(&pages)
            .map(|(&leaf, pages)| ranges(group.column(leaf), pages.as_deref(), &rows))
            .collect();
        let all = ranges.concat();
        let (contents, bytes) = match overlaps {
            Some(overlaps) => overlaps.read(file, index, &all).await?,
            None => (file.read_all(&all).await?, all.iter().map(|range| range.end - range.start).sum()),
        };
        let mut contents = contents.into_iter();
        let chunks = ranges.iter().zip(pages).map(|(ranges, pages)| {
            Arc::new(Chunk { parts: ranges.iter().map(|range| range.start).zip(&mut contents).collect(), pages })
        });
        Ok(Self { footer, rows, bytes, index, by_leaf: leaves.iter().copied().zip(chunks).collect() })
    }

    pub(super) fn group(&self) -> &RowGroupMetaData {
        self.footer.parquet().row_group(self.index)
    }

    /// Pages that hold none of the rows can only be skipped.
    pub(super) fn pages(&self, leaf: usize) -> Result<SerializedPageReader<Chunk>> {
        let chunk = self.by_leaf.get(&leaf).ok_or_else(|| ParquetError::General("a column was not read".into()))?;
        let pages = chunk.pages.as_deref().map(<[_]>::to_vec);
        SerializedPageReader::new(chunk.clone(), self.group().column(leaf), self.num_rows(), pages)
    }
}

/// All of the chunk, or else its dictionary and the pages that hold `rows`.
fn ranges(chunk: &ColumnChunkMetaData, pages: Option<&[PageLocation]>, rows: &Range<usize>) -> Vec<Range<u64>> {
    let (start, length) = chunk.byte_range();
    let Some(pages) = pages else { return once(start..start + length).collect() };
    let offset = |page: usize| pages.get(page).map_or(start + length, |page| page.offset as u64);
    let first = pages.partition_point(|page| page.first_row_index <= rows.start as i64) - 1;
    let end = pages.partition_point(|page| page.first_row_index < rows.end as i64);
    [start..offset(0), offset(first)..offset(end)].into_iter().filter(|range| !range.is_empty()).collect()
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.group().num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Only(Some(Box::new(self.pages(leaf)?)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(once(self.group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer.parquet()
    }
}

struct Only(Option<Box<dyn PageReader>>);

impl PageIterator for Only {}

impl Iterator for Only {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl Chunk {
    fn from(&self, offset: u64) -> Result<Bytes> {
        let holding = self.parts.iter().find(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset));
        let (start, bytes) = holding.ok_or_else(|| ParquetError::EOF("a page lies outside its chunk".into()))?;
        Ok(bytes.slice((offset - start) as usize..))
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.parts.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Chunk {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        // The library asks for a reader at a page's body even when the body is empty and ends the chunk.
        Ok(if start == self.len() { Bytes::new() } else { self.from(start)? }.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let rest = Some(self.from(start)?).filter(|rest| rest.len() >= length);
        Ok(rest.ok_or_else(|| ParquetError::EOF("a page is longer than its chunk".into()))?.slice(..length))
    }
}
