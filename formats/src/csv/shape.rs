//! Whether a record is a row.

use std::ops::Range;

use memchr::memchr2;

use super::{
    Head,
    dialect::{fields, lines},
};
use crate::{Options, error::shown};

pub(super) enum Shape {
    Row,
    /// A blank line, a row of delimiters alone, or a comment.
    Nothing,
    Bad(String),
}

impl Head {
    fn is_blank(&self, text: &[u8], edges: &[u32]) -> bool {
        !self.keeps_empty_rows && fields(text, edges).all(|field| field.trim_ascii().is_empty())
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
}
