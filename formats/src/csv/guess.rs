//! Guesses where a record starts, in the middle of a file.

use super::{
    Head,
    dialect::{Reach, fields, next_line},
    feed::Feed,
    shape::Shape,
};
use crate::{Options, Result};

/// What is tried as a row, to see whether a record starts at some line.
const TRIED_BYTES: usize = 32 << 10;
const TRIED_RECORDS: usize = 8;

impl Head {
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
        let starts = std::iter::successors(Some(0), |&at| next_line(text, at, false));
        let has_quotes = self.dialect.quote.is_some_and(|quote| text.contains(&quote));
        let start = starts.take(if has_quotes { 256 } else { 0 }).find(leads_to_rows).unwrap_or(0);
        feed.pass(start);
        feed.line = 0;
        Ok(())
    }
}
