//! Tries each dialect on a file's first records.

use std::cmp::Reverse;

use super::{
    dialect::{Dialect, Reach, fields},
    feed::Feed,
};
use crate::{Evidence, Options, header, typing::Rules};

/// The later wins a tie: a comma is the likeliest to be text.
const DELIMITERS: [u8; 4] = *b",|;\t";
pub(super) const SAMPLE_RECORDS: usize = 200;
pub(super) const LEAST_RECORDS: usize = 4;

/// The first records, read in one dialect.
pub(super) struct Trial<'a> {
    pub(super) dialect: Dialect,
    pub(super) records: Vec<Record<'a>>,
    /// The index of the table's first record.
    pub(super) top: usize,
    pub(super) has_header: bool,
    pub(super) has_units: bool,
    /// Where the sample ends.
    pub(super) end: usize,
}

pub(super) struct Record<'a> {
    pub(super) start: usize,
    pub(super) fields: Vec<&'a [u8]>,
}

/// The sniffing library is slow, so it only breaks ties.
pub(super) fn choose<'a>(text: &'a [u8], feed: &Feed, options: &Options, told: Option<u8>) -> Trial<'a> {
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
        let mut trial = Self { dialect, records: Vec::new(), top: 0, has_header: false, has_units: false, end: 0 };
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
        trial.has_units =
            trial.has_header && options.units.unwrap_or_else(|| header::has_units(&cells[trial.top..], options));
        trial
    }

    pub(super) fn first(&self) -> &[&'a [u8]] {
        self.records.get(self.top).map_or(&[], |record| &record.fields)
    }

    /// The records below the first, without blank lines and comments.
    pub(super) fn rest(&self) -> impl Iterator<Item = &[&'a [u8]]> + Clone {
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
        let is_spaced = |fields: &[&[u8]]| fields.iter().skip(1).all(|field| matches!(field, [] | [b' ' | b'"', ..]));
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
    pub(super) fn widths(&self) -> (usize, usize) {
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
}
