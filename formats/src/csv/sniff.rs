//! Learns from a file's first lines how it is written.

use std::{borrow::Cow, sync::Arc};

use super::{
    Head,
    dialect::lines,
    feed::Feed,
    trial::{LEAST_RECORDS, SAMPLE_RECORDS, Trial, choose},
};
use crate::{Error, Options, Result, Source, coding::Coding, error::shown, typing::names};

/// A sample of long records may stop at this length, once it has a few.
const SAMPLE_BYTES: usize = 256 << 10;

impl Head {
    pub(crate) fn read(source: &Arc<dyn Source>, options: &Options) -> Result<Self> {
        let coding = Coding::detect(source, options)?;
        let start = if coding.is_plain() { coding.mark_bytes } else { 0 };
        let mut feed = Feed::new(source, &coding, start..start, source.size(), 1)?;
        let (told, has_comments) = pass_preamble(&mut feed, options)?;
        loop {
            let text = feed.text.clone();
            let trial = choose(&text, &feed, options, options.delimiter.or(told));
            let is_enough =
                trial.records.len() >= if text.len() < SAMPLE_BYTES { SAMPLE_RECORDS / 4 } else { LEAST_RECORDS };
            if feed.is_last || is_enough {
                return trial.head(&mut feed, coding, has_comments, options);
            }
            feed.pass(if trial.top == trial.records.len() { trial.end } else { 0 });
            feed.extend()?;
        }
    }
}

/// Passes the lines to skip, Excel's `sep=;` and all but the last comment, which may be the header.
/// Gives the delimiter that Excel named, and whether there were comments.
fn pass_preamble(feed: &mut Feed, options: &Options) -> Result<(Option<u8>, bool)> {
    let (mut told, mut has_comments) = (None, false);
    loop {
        let bytes = feed.line_bytes()?;
        let (line, next) = feed.text.split_at(bytes);
        match line.trim_ascii_start() {
            _ if bytes == 0 => return Ok((told, has_comments)),
            _ if feed.line <= options.skip.unwrap_or(0) => {}
            [b's', b'e', b'p', b'=', mark, b'\r' | b'\n', ..] | [b'"', b's', b'e', b'p', b'=', mark, b'"', ..]
                if mark.is_ascii() && !b"\r\n\"".contains(mark) =>
            {
                told = Some(*mark);
            }
            [] => {}
            _ if line.first().copied() == options.comment => {}
            [b'#', b'#', ..] if options.skip.is_none() => has_comments = true,
            [b'#', b' ' | b'\r' | b'\n', ..]
                if options.skip.is_none() && matches!(next, [] | [b'#', ..]) && !(next.is_empty() && feed.is_last) =>
            {
                has_comments = true
            }
            _ => return Ok((told, has_comments)),
        }
        feed.pass(bytes);
    }
}

impl Trial<'_> {
    fn head(&self, feed: &mut Feed, coding: Coding, has_comments: bool, options: &Options) -> Result<Head> {
        let start_of = |index: usize| self.records.get(index).map_or(self.end, |record| record.start);
        let (top, body) =
            (start_of(self.top), start_of(self.top + usize::from(self.has_header) + usize::from(self.has_units)));
        let line = feed.line + lines(&feed.text[..top]);
        let first = &feed.text[top..start_of(self.top + 1)];
        if self.first().is_empty() && self.end < feed.text.len() {
            return Err(Error::at_line(&*feed.source, line, "a quote is never closed; if it is text, say quote => ''"));
        }
        if first.contains(&0) && str::from_utf8(first).is_err()
            || first.starts_with(b"PK\x03\x04")
            || first.starts_with(b"PAR1\x15")
        {
            return Err(Error::malformed(&*feed.source, "it is not UTF-8 text, so it is not CSV"));
        }
        if self.has_units && options.units.is_none() {
            let units = shown(feed.text[start_of(self.top + 1)..body].trim_ascii_end());
            let cause = format!("{units} may be units or a row; say units => true to pass it over, or units => false");
            return Err(Error::at_line(&*feed.source, line + lines(first), cause));
        }
        let (width, most_fields) = self.widths();
        let mut cells = vec![Cow::Borrowed(""); if self.has_header { width - self.first().len() } else { width }];
        for field in self.first().iter().filter(|_| self.has_header) {
            let cause = || format!("{} is not UTF-8; name its encoding, such as encoding => 'latin1'", shown(field));
            let name = String::from_utf8(self.dialect.value(field).unwrap_or_default().into_owned());
            cells.push(name.map_err(|_| Error::at_line(&*feed.source, line, cause()))?.into());
        }
        // NumPy writes its header as a comment.
        if self.has_header && first.starts_with(b"# ") && !first.starts_with(b"# of ") && cells[0].starts_with("# ") {
            cells[0] = cells[0][2..].to_owned().into();
        }
        let is_empty = |cell: &[u8]| cell.trim_ascii().is_empty();
        let unnamed = match self.has_header {
            true => cells.iter().rev().take_while(|cell| is_empty(cell.as_bytes())).count(),
            false => self.first().last().map_or(0, |last| usize::from(is_empty(last))),
        };
        let is_short = self.has_header && self.rest().all(|fields| fields.len() < width);
        let sampled = || self.records.iter().flat_map(|record| &record.fields);
        let head = Head {
            coding,
            dialect: self.dialect,
            names: names(cells.iter().map(|cell| &**cell)),
            has_header: self.has_header,
            unnamed,
            least_fields: if is_short { width - unnamed } else { width },
            most_fields,
            keeps_empty_rows: options.empty_rows.unwrap_or(width == 1),
            has_comments: has_comments || (top > 0 && feed.text[0] == b'#'),
            ends_in_return: first.ends_with(b"\r"),
            spans_lines: sampled().any(|field| field.contains(&b'\n')),
            top_line: line,
            start: 0,
            first_line: 0,
        };
        feed.pass(body);
        Ok(Head { start: feed.position, first_line: feed.line, ..head })
    }
}
