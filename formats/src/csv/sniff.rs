//! Learns from a file's first lines how it is written.

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use super::{
    Head,
    dialect::{Dialect, Reach, fields, lines},
    feed::Feed,
};
use crate::{
    Error, Evidence, Options, Result, Source,
    coding::Coding,
    error::shown,
    header,
    typing::{Rules, names},
};

/// The later wins a tie: a comma is the likeliest to be text.
const DELIMITERS: [u8; 4] = *b",|;\t";
const SAMPLE_RECORDS: usize = 200;
/// A sample of long records may stop at this length, once it has a few.
const SAMPLE_BYTES: usize = 256 << 10;
const LEAST_RECORDS: usize = 4;

/// The first records, read in one dialect.
struct Trial<'a> {
    dialect: Dialect,
    records: Vec<Record<'a>>,
    /// The index of the table's first record.
    top: usize,
    has_header: bool,
    /// Where the sample ends.
    end: usize,
}

struct Record<'a> {
    start: usize,
    fields: Vec<&'a [u8]>,
}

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

fn choose<'a>(text: &'a [u8], feed: &Feed, options: &Options, told: Option<u8>) -> Trial<'a> {
    let attempt = |delimiter| {
        let quote = Some(options.quote.unwrap_or(b'"')).filter(|&quote| quote != 0);
        let dialect = Dialect { delimiter, quote, escape: options.escape, comment: options.comment, padded: false };
        let read = |dialect| Trial::new(text, feed.is_last, dialect, options);
        let mut trial = read(dialect);
        if trial.is_padded() {
            trial = read(Dialect { padded: true, ..dialect });
        }
        if options.escape.is_none() && memchr::memmem::find(&text[..trial.end], br#"\""#).is_some() {
            let escaped = read(Dialect { escape: Some(b'\\'), ..trial.dialect });
            if escaped.misquoted() < trial.misquoted() && escaped.end >= trial.end {
                return escaped;
            }
        }
        trial
    };
    if let Some(delimiter) = told {
        return attempt(delimiter);
    }
    let present = DELIMITERS.into_iter().filter(|&delimiter| memchr::memchr(delimiter, text).is_some());
    let mut trials: Vec<_> = present.map(attempt).collect();
    let usual = if feed.source.name().to_ascii_lowercase().contains(".tsv") { b'\t' } else { b',' };
    trials.retain(|trial| trial.dialect.delimiter == usual || trial.is_table());
    if trials.len() > 1 {
        trials.sort_by_cached_key(|trial| trial.merit(options));
        if let [.., second, best] = &mut trials[..]
            && second.merit(options) == best.merit(options)
            && let Ok(sniffed) = csv_nose::Sniffer::new().sniff_bytes(&text[..best.end])
            && sniffed.dialect.delimiter == second.dialect.delimiter
        {
            std::mem::swap(second, best);
        }
    }
    trials.pop().unwrap_or_else(|| attempt(usual))
}

impl<'a> Trial<'a> {
    fn new(text: &'a [u8], is_last: bool, dialect: Dialect, options: &Options) -> Self {
        let mut trial = Self { dialect, records: Vec::new(), top: 0, has_header: false, end: 0 };
        let mut edges = Vec::new();
        while trial.end < text.len()
            && trial.records.len() < SAMPLE_RECORDS
            && let Reach::To(next) = dialect.record(text, trial.end, is_last, &mut edges)
        {
            trial.records.push(Record { start: trial.end, fields: fields(text, &edges).collect() });
            trial.end = next;
            edges.clear();
        }
        // Text that is not UTF-8 is reported where it counts, and is no number meanwhile.
        let cell = |field: &&'a [u8]| str::from_utf8(dialect.simple_value(field).unwrap_or_default()).unwrap_or("?");
        let cells: Vec<Vec<_>> = trial.records.iter().map(|record| record.fields.iter().map(cell).collect()).collect();
        (trial.top, trial.has_header) = header::find(&cells, options);
        trial
    }

    fn first(&self) -> &[&'a [u8]] {
        self.records.get(self.top).map_or(&[], |record| &record.fields)
    }

    /// The records below the first, without blank lines and comments.
    fn rest(&self) -> impl Iterator<Item = &[&'a [u8]]> + Clone {
        let records = self.records.iter().skip(self.top + 1).map(|record| &record.fields[..]);
        records
            .filter(|fields| fields.iter().any(|field| !field.trim_ascii().is_empty()) && !fields[0].starts_with(b"#"))
    }

    /// A delimiter that only the header has may be part of a single column's name.
    fn is_table(&self) -> bool {
        self.first().len() > 1 && (self.rest().count() < 2 || self.rest().any(|fields| fields.len() > 1))
    }

    /// Whether a space follows every delimiter, or the columns are aligned with spaces.
    fn is_padded(&self) -> bool {
        let is_spaced = |fields: &[&[u8]]| fields.iter().skip(1).all(|field| field.is_empty() || field[0] == b' ');
        let has_space = |fields: &[&[u8]]| fields.iter().any(|field| field.trim_ascii().len() < field.len());
        let is_aligned =
            |fields: &[&[u8]]| fields.iter().zip(self.first()).rev().skip(1).all(|(a, b)| a.len() == b.len());
        let first = self.first();
        first.len() > 1
            && has_space(first)
            && (is_spaced(first) && self.rest().take(1).all(|row| row.len() > first.len() || is_spaced(row))
                || self.rest().all(is_aligned))
    }

    fn misquoted(&self) -> usize {
        self.records.iter().flat_map(|record| &record.fields).filter(|field| self.dialect.is_misquoted(field)).count()
    }

    /// Shares are in hundredths.
    fn merit(&self, options: &Options) -> impl Ord + use<> {
        let (width, rules) = (self.first().len(), Rules::new(options));
        let share = |part: usize, whole: usize| (part * 100).checked_div(whole).unwrap_or(100);
        let (_, most) = self.widths();
        let fitting = self.rest().filter(|fields| fields.len() == width || fields.len() == most).count();
        let is_clean = |field: &&&[u8]| {
            let mut evidence = Evidence::default();
            evidence.see(field, 0, &rules);
            let is_prose = field.windows(2).any(|pair| pair == b", ");
            let is_odd = |&byte: &u8| byte == b'"' || (DELIMITERS.contains(&byte) && !(byte == b',' && is_prose));
            evidence.is_typed() || self.dialect.unquote(self.dialect.trim(field)).is_some() || !field.iter().any(is_odd)
        };
        let cells = self.first().iter().chain(self.rest().take(LEAST_RECORDS).flatten());
        let clean = share(cells.clone().filter(is_clean).count(), cells.count());
        (width > 1, share(fitting, self.rest().count()), Reverse(self.top), clean)
    }

    /// How many columns the table has, and the most fields that a row may have. Beyond the first
    /// record's there may be a column of row names, or delimiters that end every row.
    fn widths(&self) -> (usize, usize) {
        let (header, mut rest) = (self.first(), self.rest());
        let Some(count) = rest.clone().map(<[_]>::len).min().filter(|&count| self.has_header && count > header.len())
        else {
            return (header.len(), header.len());
        };
        // R quotes all names, unless it is told not to, which is the custom with tabs.
        let is_quoted = |field: &[u8]| self.dialect.inside(field).is_some();
        let is_of_r = header.iter().all(|name| is_quoted(name)) && rest.clone().all(|fields| is_quoted(fields[0]));
        if rest.clone().all(|fields| fields[header.len()..].iter().all(|field| field.trim_ascii().is_empty())) {
            (header.len(), count)
        } else if count == header.len() + 1 && (is_of_r || (self.dialect.delimiter == b'\t' && rest.nth(1).is_some())) {
            (count, count)
        } else {
            (header.len(), header.len())
        }
    }

    fn head(&self, feed: &mut Feed, coding: Coding, has_comments: bool, options: &Options) -> Result<Head> {
        let start_of = |index: usize| self.records.get(index).map_or(self.end, |record| record.start);
        let (top, body) = (start_of(self.top), start_of(self.top + usize::from(self.has_header)));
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
