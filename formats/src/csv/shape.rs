//! Whether a record is a row.

use std::ops::Range;

use memchr::memchr2;

use super::{
    Head,
    block::Block,
    dialect::{fields, lines},
};
use crate::{Error, Options, Result, Source, error::shown};

pub(super) enum Shape {
    Row,
    /// A blank line, a row of delimiters alone, a comment, or totals.
    Nothing,
    Bad(String),
}

impl Head {
    fn is_blank(&self, text: &[u8], edges: &[u32]) -> bool {
        !self.keeps_empty_rows && fields(text, edges).all(|field| field.trim_ascii().is_empty())
    }

    fn is_total(&self, text: &[u8], edges: &[u32]) -> bool {
        let label = fields(text, edges).find_map(|field| self.dialect.simple_value(field)).unwrap_or_default();
        let label = label.strip_suffix(b":").unwrap_or(label);
        ["total", "totals", "grand total", "subtotal"].iter().any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// A file's last row would double every sum, if it is a spreadsheet's totals. Those leave gaps.
    pub(super) fn refuse_total(&self, block: &Block, source: &dyn Source) -> Result<()> {
        let (row, mut edges) = (block.rows() - 1, Vec::new());
        let text = block.record(row);
        self.dialect.record(text, 0, true, &mut edges);
        let has_gap = fields(text, &edges).take(self.names.len() - self.unnamed).any(<[u8]>::is_empty);
        if has_gap && self.is_total(text, &edges) {
            let cause = format!(
                "{} may be totals or a row; say totals => true to pass it over, or totals => false",
                shown(text)
            );
            return Err(Error::at_line(source, block.line(row), cause));
        }
        Ok(())
    }

    pub(super) fn shape(&self, text: &[u8], bytes: Range<usize>, edges: &[u32], options: &Options) -> Shape {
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
        if self.is_blank(text, edges) && (count > 1 || width > 1)
            || (!fits && is_comment())
            || (options.totals == Some(true) && self.is_total(text, edges))
        {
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
}
