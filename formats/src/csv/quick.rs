//! Cuts regular text with the SIMD tokenizer.
//!
//! That takes any quote to open a field, and knows no lone CR. So its rows are kept only if the text
//! proves to have neither, and nothing else amiss.

use memchr::memchr_iter;
use simd_csv::ZeroCopyReaderBuilder;

use super::{Head, block::Block, dialect::Dialect};

const BUFFER_BYTES: usize = 32 << 10;

impl Head {
    /// `None` leaves the text to [`Self::cut_carefully`].
    pub(super) fn cut_quickly(&self, block: &mut Block, is_last: bool, rows: usize, last: usize) -> Option<()> {
        let (Dialect { delimiter, quote, escape, comment, .. }, width) = (self.dialect, self.names.len());
        let (text, columns) = (&block.text[..], &block.columns[..]);
        // With lone CRs the whole text would be one record, read again for every block.
        if self.ends_in_return || escape.is_some() || text.starts_with("\u{feff}".as_bytes()) {
            return None;
        }
        let mut builder = ZeroCopyReaderBuilder::with_capacity(text.len().clamp(1, BUFFER_BYTES));
        builder.delimiter(delimiter).quote(quote.unwrap_or(0)).has_headers(false).flexible(true);
        let (mut reader, mut start) = (builder.from_reader(text), 0);
        let mut spans = Vec::with_capacity(rows.saturating_mul(columns.len() + 1).min(last + 1));
        for _ in 0..rows {
            let Some(record) = reader.read_byte_record().ok()? else { break };
            let (bytes, count) = (record.as_slice(), record.len());
            let end = start + bytes.len();
            if !is_last && end + 2 > text.len() {
                break;
            }
            // The tokenizer passes over blank lines without a word.
            let is_row = !matches!(text[start], b'\r' | b'\n')
                && Some(text[start]) != comment
                && bytes.iter().any(|&byte| byte > b' ' && byte != delimiter)
                && (width..=self.most_fields).contains(&count)
                && (width..count).all(|spare| record.get(spare) == Some(b""));
            if !is_row {
                return None;
            }
            let shift = start.wrapping_sub(bytes.as_ptr().addr());
            spans.push([start as u32, end as u32]);
            for &column in columns {
                let field = record.get(column)?.as_ptr_range();
                spans.push([field.start, field.end].map(|edge| edge.addr().wrapping_add(shift) as u32));
            }
            start = text.len().min(end + if text.get(end) == Some(&b'\r') { 2 } else { 1 });
            if start > last {
                break;
            }
        }
        let text = &text[..start];
        block.is_simple = !self.dialect.doubles_quotes(text)?;
        block.lines = memchr_iter(b'\n', text).count() as u64;
        let is_regular = memchr_iter(b'\r', text).all(|at| text.get(at + 1) == Some(&b'\n'))
            && simdutf8::basic::from_utf8(text).is_ok();
        (is_regular && start > 0).then(|| (block.text, block.spans) = (block.text.slice(..start), spans))
    }
}

impl Dialect {
    /// Whether any quote is doubled. `None` if one is neither that nor at the edge of a quoted field.
    fn doubles_quotes(&self, text: &[u8]) -> Option<bool> {
        let is_padding = |byte: &&u8| self.padded && **byte == b' ' && self.delimiter != b' ';
        let is_edge =
            |byte: Option<&u8>| byte.is_none_or(|&byte| byte == self.delimiter || matches!(byte, b'\r' | b'\n'));
        let (mut quotes, mut doubles) = (memchr_iter(self.quote.unwrap_or(0), text), false);
        while let Some(open) = quotes.next() {
            let mut close = quotes.next()?;
            while text.get(close + 1) == Some(&self.quote?) {
                (close, doubles) = (quotes.nth(1)?, true);
            }
            let before = text[..open].iter().rfind(|byte| !is_padding(byte));
            (is_edge(before) && is_edge(text[close + 1..].iter().find(|byte| !is_padding(byte))))
                .then_some(self.quote?)?;
        }
        Some(doubles)
    }
}
