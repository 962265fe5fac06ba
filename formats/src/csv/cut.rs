//! Cuts text into blocks of rows.
//!
//! The SIMD tokenizer takes any quote to open a field, and knows no lone CR. So its rows are kept only
//! if the text proves to have neither, and nothing else amiss. Otherwise the careful one reads it.

use memchr::{memchr_iter, memchr2};
use simd_csv::ZeroCopyReaderBuilder;

use super::{
    Head,
    block::Block,
    dialect::{Reach, fields, lines},
    feed::Feed,
};
use crate::{Error, Options, Reject, Result, error::shown, typing::Rules};

/// What is tried as a row, to see whether a record starts at some line.
const TRIED_BYTES: usize = 32 << 10;
const TRIED_RECORDS: usize = 8;

enum Shape {
    Row,
    /// A blank line, a row of delimiters alone, or a comment.
    Nothing,
    Bad(String),
}

impl Head {
    /// Up to `rows` rows, of those that start at or before the position `last`. `None` after them.
    pub(super) fn cut(&self, feed: &mut Feed, options: &Options, rows: usize, last: u64) -> Result<Option<Block>> {
        while feed.position <= last && !(feed.is_last && feed.text.is_empty()) {
            let last = (last - feed.position).min(feed.text.len() as u64) as usize;
            let mut block = Block {
                text: feed.text.clone(),
                first_line: feed.line,
                lines: 0,
                dialect: self.dialect,
                width: self.names.len(),
                edges: Vec::with_capacity(rows.saturating_mul(self.names.len() + 1).min(last + 1)),
                is_simple: true,
                rejects: Vec::new(),
            };
            if self.cut_quickly(&mut block, feed.is_last, rows, last).is_none() {
                block.edges.clear();
                self.cut_carefully(&mut block, feed, options, rows, last)?;
            }
            if block.text.is_empty() {
                feed.extend()?;
                continue;
            }
            feed.advance(block.text.len(), block.lines);
            if options.rejects && !options.declared.is_empty() {
                block.reject_misfits(&self.names, &options.declared, &Rules::new(options));
            }
            return Ok(Some(block));
        }
        Ok(None)
    }

    fn cut_quickly(&self, block: &mut Block, is_last: bool, rows: usize, last: usize) -> Option<()> {
        let (dialect, width, text) = (self.dialect, block.width, &block.text[..]);
        let quote = dialect.quote.filter(|_| dialect.escape.is_none() && dialect.comment.is_none() && width > 1)?;
        // With lone CRs the whole text would be one record, read again for every block.
        if self.ends_in_return || text.starts_with("\u{feff}".as_bytes()) {
            return None;
        }
        let mut builder = ZeroCopyReaderBuilder::with_capacity(text.len().clamp(1, 16 << 10));
        let mut reader =
            builder.delimiter(dialect.delimiter).quote(quote).has_headers(false).flexible(true).from_reader(text);
        let (mut start, mut quoted) = (0, 0);
        for _ in 0..rows {
            let Some(record) = reader.read_byte_record().ok()? else { break };
            let (count, row) = (record.len(), block.edges.len());
            let end = start + record.as_slice().len();
            if !is_last && end + 2 > text.len() {
                break;
            }
            // It passes over blank lines without a word.
            if matches!(text[start], b'\r' | b'\n') || !(width..=self.most_fields).contains(&count) {
                return None;
            }
            let mut edge = start as u32;
            block.edges.push(edge);
            block.edges.extend((0..width).map(|column| {
                let field = record.get(column).unwrap_or_default();
                quoted += usize::from(dialect.inside(dialect.trim(field)).is_some());
                edge += field.len() as u32 + 1;
                edge
            }));
            let may_be_blank = block.edges[row + 1] as usize - start <= 3 || text[start] <= b' ';
            if edge as usize + (count - width) != end + 1 || (may_be_blank && self.is_blank(text, &block.edges[row..]))
            {
                return None;
            }
            start = text.len().min(end + if text.get(end) == Some(&b'\r') { 2 } else { 1 });
            if start > last {
                break;
            }
        }
        let text = &text[..start];
        let quotes = memchr_iter(quote, text).count();
        block.is_simple = quotes == quoted * 2;
        let is_whole =
            |field: &[u8]| memchr::memchr(quote, field).is_none() || dialect.unquote(dialect.trim(field)).is_some();
        let all_fields = || block.edges.chunks(width + 1).flat_map(|edges| fields(text, edges));
        let is_regular = (block.is_simple || all_fields().all(is_whole))
            && memchr_iter(b'\r', text).all(|at| text.get(at + 1) == Some(&b'\n'))
            && simdutf8::basic::from_utf8(text).is_ok();
        block.lines = memchr_iter(b'\n', text).count() as u64;
        (is_regular && start > 0).then(|| block.text.truncate(start))
    }

    fn cut_carefully(&self, block: &mut Block, feed: &Feed, options: &Options, rows: usize, last: usize) -> Result<()> {
        let text = &feed.text[..];
        let (mut start, mut counted, mut line) = (0, 0, feed.line);
        for _ in 0..rows {
            if start > last || start == text.len() {
                break;
            }
            let row = block.edges.len();
            let next = match self.dialect.record(text, start, feed.is_last, &mut block.edges) {
                Reach::To(next) => next,
                Reach::Further => {
                    block.edges.truncate(row);
                    break;
                }
                Reach::Unclosed(at) => {
                    let cause = format!(
                        "the quote that opens {} is never closed; if it is text, say quote => ''",
                        shown(&text[at..])
                    );
                    return Err(Error::at_line(&*feed.source, feed.line + lines(&text[..at]), cause));
                }
            };
            match self.shape(text, start..next, &block.edges[row..], options) {
                Shape::Row => {
                    // Fields that the row lacks are empty.
                    block.edges.truncate(row + block.width + 1);
                    while block.edges.len() <= row + block.width {
                        block.edges.push(block.edges[row..].last().map_or(start as u32, |edge| edge + 1));
                    }
                }
                Shape::Nothing => block.edges.truncate(row),
                Shape::Bad(cause) => {
                    (line, counted) = (line + lines(&text[counted..start]), start);
                    if !options.rejects {
                        return Err(Error::at_line(&*feed.source, line, cause));
                    }
                    let record = &text[start..block.edges.last().map_or(next, |&edge| edge as usize - 1)];
                    block.rejects.push(Reject { line, text: String::from_utf8_lossy(record).into(), cause });
                    block.edges.truncate(row);
                }
            }
            start = next;
        }
        block.text.truncate(start);
        block.lines = lines(&block.text);
        block.is_simple = self.dialect.quote.is_none_or(|quote| !block.text.contains(&quote));
        Ok(())
    }

    fn is_blank(&self, text: &[u8], edges: &[u32]) -> bool {
        !self.keeps_empty_rows && fields(text, edges).all(|field| field.trim_ascii().is_empty())
    }

    fn shape(&self, text: &[u8], bytes: std::ops::Range<usize>, edges: &[u32], options: &Options) -> Shape {
        let (record, count, width) = (&text[bytes], edges.len().saturating_sub(1), self.names.len());
        if count == 0 {
            // One column has no other way to write NULL.
            let is_null = width == 1 && self.keeps_empty_rows && matches!(record[0], b'\r' | b'\n');
            return if is_null { Shape::Row } else { Shape::Nothing };
        }
        let fits = (self.least_fields..=self.most_fields).contains(&count)
            && fields(text, edges).skip(width).all(|field| field.trim_ascii().is_empty());
        let is_comment = || match record {
            [b'#', b' ' | b'#' | b'\r' | b'\n', ..] => lines(record) <= 1,
            _ => self.has_comments && record[0] == b'#' && lines(record) <= 1,
        };
        if self.is_blank(text, edges) && (count > 1 || width > 1) || (!fits && is_comment()) {
            return Shape::Nothing;
        }
        if simdutf8::basic::from_utf8(record).is_err() {
            let value = shown(fields(text, edges).find(|field| str::from_utf8(field).is_err()).unwrap_or(record));
            let encoding = options.encoding.as_deref().unwrap_or("UTF-8");
            return Shape::Bad(format!("{value} is not {encoding}; name its encoding, such as encoding => 'latin1'"));
        }
        for field in fields(text, edges).filter(|field| self.dialect.is_misquoted(field)) {
            let hint = match memchr2(b'\r', b'\n', field) {
                _ if field.windows(2).any(|pair| pair == br#"\""#) => r"say escape => '\'",
                Some(_) => "if it is text, say quote => ''",
                None => continue,
            };
            return Shape::Bad(format!(
                "the quote that opens {} does not close at the field's end; {hint}",
                shown(field)
            ));
        }
        if fits {
            return Shape::Row;
        }
        let (record, fields) = (shown(record.trim_ascii_end()), if count == 1 { "field" } else { "fields" });
        let hint = if options.rejects { "" } else { "; to set such rows aside, say rejects => true" };
        Shape::Bad(format!("{record} has {count} {fields}, but the table has {width}{hint}"))
    }

    /// Moves to the first later line that seems to start a record.
    pub(super) fn guess(&self, feed: &mut Feed, options: &Options) -> Result<()> {
        let partial = feed.line_bytes()?;
        feed.pass(partial);
        let text = &feed.text[..feed.text.len().min(TRIED_BYTES)];
        let leads_to_rows = |&first: &usize| {
            let (mut start, mut edges) = (first, Vec::new());
            (0..TRIED_RECORDS).all(|tried| {
                edges.clear();
                let Reach::To(next) = self.dialect.record(text, start, false, &mut edges) else { return tried > 0 };
                let is_astray = |field: &[u8]| {
                    self.dialect.quote == field.last().copied()
                        && self.dialect.unquote(self.dialect.trim(field)).is_none()
                };
                let shape = self.shape(text, std::mem::replace(&mut start, next)..next, &edges, options);
                // Such a quote is likelier to close a field than to be text, if the file has any that span lines.
                !(matches!(shape, Shape::Bad(_)) || self.spans_lines && fields(text, &edges).any(is_astray))
            })
        };
        let starts = std::iter::successors(Some(0), |&at| super::dialect::next_line(text, at, false));
        let has_quotes = self.dialect.quote.is_some_and(|quote| text.contains(&quote));
        let start = starts.take(if has_quotes { 256 } else { 0 }).find(leads_to_rows).unwrap_or(0);
        feed.pass(start);
        feed.line = 0;
        Ok(())
    }
}
