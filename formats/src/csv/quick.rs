//! Cuts regular text with the SIMD tokenizer.
//!
//! That takes any quote to open a field, and knows no lone CR. So its rows are kept only if the text
//! proves to have neither, and nothing else amiss.

use memchr::memchr_iter;
use simd_csv::ZeroCopyReaderBuilder;

use super::{Head, block::Block, dialect::fields};

impl Head {
    /// `None` leaves the text to [`Self::cut_carefully`].
    pub(super) fn cut_quickly(&self, block: &mut Block, is_last: bool, rows: usize, last: usize) -> Option<()> {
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
}
