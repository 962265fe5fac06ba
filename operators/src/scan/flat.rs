//! A flat Parquet column of a common type, read for just the rows that are asked for.
//!
//! The Parquet library finds and decompresses pages. Its own reader then decodes every row; this
//! one passes over pages that hold no wanted row, and lets tests run on a dictionary's entries.

use std::{collections::VecDeque, ops::Range};

use arrow::{
    array::{ArrayData, ArrayRef, NullBufferBuilder, make_array},
    buffer::{BooleanBuffer, Buffer, NullBuffer},
    datatypes::{ArrowNativeType, DataType, IntervalUnit},
};
use datafusion::error::Result;
use parquet::{
    basic::{Encoding, Type},
    column::page::{Page, PageReader},
    errors::ParquetError,
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
};

use super::{
    column::{Column, Rows},
    page::{self, Decoder, Plain, Values},
    parquet::Chunk,
};

/// `None` if the chunk's type or encodings need the general reader.
pub(super) fn open(
    pages: SerializedPageReader<Chunk>,
    chunk: &ColumnChunkMetaData,
    kind: &DataType,
) -> Option<Box<dyn Column>> {
    use DataType::{BinaryView, Date32, Decimal128, Float32, Float64, Int32, Int64, Interval, Timestamp, Utf8View};
    let column = chunk.column_descr();
    let encodings = chunk.encodings_mask();
    #[expect(deprecated, reason = "old writers list it for levels that a flat column does not have")]
    let known = |encoding| match encoding {
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY | Encoding::RLE => true,
        Encoding::BIT_PACKED => column.max_def_level() == 0 || encodings.is_set(Encoding::RLE),
        _ => false,
    };
    if column.max_rep_level() > 0 || column.max_def_level() > 1 || !encodings.encodings().all(known) {
        return None;
    }
    Some(match (chunk.column_type(), kind) {
        (Type::INT32, Int32 | Date32) | (Type::FLOAT, Float32) => {
            Flat::<i32>::open(pages, chunk, kind, page::four_bytes)
        }
        (Type::INT64, Int64 | Timestamp(..)) | (Type::DOUBLE, Float64) => {
            Flat::<i64>::open(pages, chunk, kind, page::eight_bytes)
        }
        (Type::INT32, Decimal128(..)) => Flat::<i128>::open(pages, chunk, kind, page::four_bytes),
        (Type::INT64, Decimal128(..)) => Flat::<i128>::open(pages, chunk, kind, page::eight_bytes),
        (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) if (1..=16).contains(&column.type_length()) => {
            Flat::open(pages, chunk, kind, page::decimals)
        }
        (Type::BYTE_ARRAY, Utf8View) => Flat::open(pages, chunk, kind, page::views::<true>),
        (Type::BYTE_ARRAY, BinaryView) => Flat::open(pages, chunk, kind, page::views::<false>),
        (Type::FIXED_LEN_BYTE_ARRAY, Interval(IntervalUnit::MonthDayNano)) => {
            Flat::open(pages, chunk, kind, page::intervals)
        }
        _ => return None,
    })
}

struct Flat<T> {
    reader: SerializedPageReader<Chunk>,
    decoder: Decoder<T>,
    kind: DataType,
    rows: usize,
    /// The first row of the reader's next page.
    next_row: usize,
    pages: VecDeque<Decoded<T>>,
    /// With one more entry, for NULL.
    dictionary: Vec<T>,
    dictionary_bytes: Buffer,
}

struct Decoded<T> {
    rows: Range<usize>,
    values: Values<T>,
    valid: Option<BooleanBuffer>,
}

/// The wanted rows of one page, as positions in it.
enum Part<'a> {
    Run(Range<usize>),
    /// Each is moved by the offset, which wraps if the page starts inside the window.
    Picked(&'a [u32], usize),
}

impl Part<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Picked(picked, _) => picked.len(),
        }
    }

    #[inline]
    fn gather<V: Copy, W>(&self, from: &[V], into: &mut Vec<W>, map: impl Fn(V) -> W) {
        match self {
            Self::Run(run) => into.extend(from[run.clone()].iter().map(|&value| map(value))),
            Self::Picked(picked, offset) => {
                into.extend(picked.iter().map(|&row| map(from[offset.wrapping_add(row as usize)])));
            }
        }
    }
}

fn part<'a>(rows: &'a Rows, page: &Range<usize>) -> Option<Part<'a>> {
    let shared = rows.window.start.max(page.start)..rows.window.end.min(page.end);
    if shared.is_empty() {
        return None;
    }
    let Some(picked) = &rows.picked else { return Some(Part::Run(shared.start - page.start..shared.end - page.start)) };
    let before = |row: usize| picked.partition_point(|&picked| rows.window.start + (picked as usize) < row);
    let picked = &picked[before(shared.start)..before(shared.end)];
    (!picked.is_empty()).then(|| Part::Picked(picked, rows.window.start.wrapping_sub(page.start)))
}

impl<T: ArrowNativeType> Flat<T> {
    fn open(
        reader: SerializedPageReader<Chunk>,
        chunk: &ColumnChunkMetaData,
        kind: &DataType,
        plain: Plain<T>,
    ) -> Box<dyn Column> {
        let column = chunk.column_descr();
        Box::new(Self {
            reader,
            decoder: Decoder {
                plain,
                width: column.type_length().max(0) as usize,
                nullable: column.max_def_level() > 0,
            },
            kind: kind.clone(),
            rows: chunk.num_values() as usize,
            next_row: 0,
            pages: VecDeque::new(),
            dictionary: vec![T::default()],
            dictionary_bytes: Buffer::default(),
        })
    }

    /// Decodes the pages that hold `rows`. Later reads of a window want only fewer of its rows.
    fn load(&mut self, rows: &Rows) -> Result<(), ParquetError> {
        self.pages.retain(|page| page.rows.end > rows.window.start);
        let last = rows.picked.as_ref().and_then(|picked| picked.last());
        let end = last.map_or(rows.window.end, |&last| rows.window.start + last as usize + 1);
        let early = || ParquetError::EOF("a column ends early".into());
        while self.next_row < end {
            let next = self.reader.peek_next_page()?.ok_or_else(early)?;
            let span = self.next_row..self.next_row + next.num_levels.or(next.num_rows).unwrap_or(0);
            if span.end > self.rows {
                return Err(ParquetError::General("a page has more rows than its column".into()));
            }
            if !next.is_dict && part(rows, &span).is_none() {
                self.reader.skip_next_page()?;
                self.next_row = span.end;
                continue;
            }
            match self.reader.get_next_page()?.ok_or_else(early)? {
                Page::DictionaryPage { buf, num_values, .. } if self.next_row == 0 => {
                    self.dictionary = (self.decoder.plain)(&buf, num_values as usize, self.decoder.width)?;
                    self.dictionary.reserve_exact(1);
                    self.dictionary.push(T::default());
                    self.dictionary_bytes = buf.into();
                }
                data if data.num_values() as usize != span.len() => {
                    return Err(ParquetError::General("a page and its index differ in length".into()));
                }
                data => {
                    let (values, valid) = self.decoder.decode(data, self.dictionary.len() - 1)?;
                    self.next_row = span.end;
                    self.pages.push_back(Decoded { rows: span, values, valid });
                }
            }
        }
        Ok(())
    }

    fn parts<'a>(&'a self, rows: &'a Rows) -> impl Iterator<Item = (&'a Decoded<T>, Part<'a>)> {
        self.pages.iter().filter_map(|page| Some((page, part(rows, &page.rows)?)))
    }

    /// `sources` says, for each run of the values, which bytes its views point into.
    fn array(&self, values: Vec<T>, nulls: Option<NullBuffer>, sources: &[(usize, &Buffer)]) -> Result<ArrayRef> {
        let builder = ArrayData::builder(self.kind.clone()).len(values.len()).nulls(nulls);
        let values = Buffer::from_vec(values);
        if !matches!(self.kind, DataType::Utf8View | DataType::BinaryView) {
            return Ok(make_array(builder.add_buffer(values).build()?));
        }
        let mut views = values.into_vec::<u128>().unwrap_or_else(|shared| shared.typed_data().to_vec());
        let mut buffers: Vec<Buffer> = Vec::new();
        let mut start = 0;
        for &(length, source) in sources {
            if !buffers.last().is_some_and(|last| last.ptr_eq(source)) {
                buffers.push(source.clone());
            }
            let index = buffers.len() as u32 - 1;
            if index != page::OWN_BUFFER {
                // A value of more than twelve bytes names its buffer in the view's third word.
                let long = views[start..start + length].iter_mut().filter(|view| **view as u32 > 12);
                long.for_each(|view| *view |= u128::from(index) << 64);
            }
            start += length;
        }
        let builder = builder.add_buffer(Buffer::from_vec(views)).add_buffers(buffers);
        // SAFETY: each view is zero or was made by `page::views`, which checked its bounds and its
        // text against the very bytes that it names here.
        Ok(make_array(unsafe { builder.build_unchecked() }))
    }
}

impl<T: ArrowNativeType> Column for Flat<T> {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        self.load(rows)?;
        let mut values = Vec::with_capacity(rows.len());
        let mut nulls = NullBufferBuilder::new(rows.len());
        let mut sources = Vec::new();
        let dictionary = &self.dictionary[..];
        for (page, part) in self.parts(rows) {
            match &page.values {
                Values::Codes(codes) => {
                    part.gather(codes, &mut values, |code| dictionary[code as usize]);
                    sources.push((part.len(), &self.dictionary_bytes));
                }
                Values::Plain(plain, bytes) => {
                    part.gather(plain, &mut values, |value| value);
                    sources.push((part.len(), bytes));
                }
            }
            match (&page.valid, &part) {
                (None, _) => nulls.append_n_non_nulls(part.len()),
                (Some(valid), Part::Run(run)) => nulls.append_buffer(&valid.slice(run.start, run.len()).into()),
                (Some(valid), Part::Picked(picked, offset)) => {
                    let is_valid = |index: usize| valid.value(offset.wrapping_add(picked[index] as usize));
                    nulls.append_buffer(&BooleanBuffer::collect_bool(picked.len(), is_valid).into());
                }
            }
        }
        self.array(values, nulls.finish(), &sources)
    }

    fn codes(&mut self, rows: &Rows) -> Result<Option<Vec<u32>>> {
        self.load(rows)?;
        if self.dictionary.len() > self.rows / 8 {
            return Ok(None);
        }
        let mut codes = Vec::with_capacity(rows.len());
        for (page, part) in self.parts(rows) {
            let Values::Codes(page) = &page.values else { return Ok(None) };
            part.gather(page, &mut codes, |code| code);
        }
        Ok(Some(codes))
    }

    fn dictionary(&self) -> Result<Option<ArrayRef>> {
        let present = self.dictionary.len() - 1;
        let length = present + usize::from(self.decoder.nullable);
        let nulls = self.decoder.nullable.then(|| BooleanBuffer::collect_bool(length, |entry| entry < present).into());
        self.array(self.dictionary[..length].to_vec(), nulls, &[(length, &self.dictionary_bytes)]).map(Some)
    }
}
