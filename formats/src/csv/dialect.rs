//! What parts a file's fields, and what a field's text stands for.

use std::{borrow::Cow, cell::RefCell};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::memchr2;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    pub(super) comment: Option<u8>,
    /// Spaces around a field are no part of it.
    pub(super) padded: bool,
}

/// How far a record reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// The next one starts here.
    To(usize),
    /// Only more text can tell.
    Further,
    /// The file ends inside the quotes that open here.
    Unclosed(usize),
}

thread_local! {
    /// Building a tokenizer takes longer than reading a small file.
    static TOKENIZERS: RefCell<Vec<(Dialect, Reader)>> = const { RefCell::new(Vec::new()) };
}

impl Dialect {
    /// Reads the record at `start`, which is a blank line or a comment if it has no fields. Adds to
    /// `edges` where each field starts, and where one more would. `is_last` says that no text follows.
    pub(super) fn record(&self, text: &[u8], start: usize, is_last: bool, edges: &mut Vec<u32>) -> Reach {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | 0x1a) && **byte != self.delimiter;
        let first = text[start..].iter().find(|byte| !is_space(byte));
        if matches!(first, None | Some(b'\r' | b'\n')) || text.get(start).copied() == self.comment {
            return next_line(text, start, is_last).map_or(Reach::Further, Reach::To);
        }
        self.with_tokenizer(|tokenizer| {
            let (mut at, mut field, mut unused) = (start, start, [0; 256]);
            loop {
                if at == field {
                    edges.push(field as u32);
                    at += text[at..].iter().take_while(|&&byte| self.padded && byte == b' ').count();
                }
                let input = match &text[at..] {
                    [] if !is_last => return Reach::Further,
                    [] => b"\n",
                    rest => rest,
                };
                let (result, used, _) = tokenizer.read_field(input, &mut unused);
                at += used;
                match result {
                    ReadFieldResult::Field { record_end: false } => field = at,
                    ReadFieldResult::Field { record_end: true } => {
                        edges.push(at as u32);
                        return next_line(text, at - 1, is_last).map_or(Reach::Further, Reach::To);
                    }
                    _ if at > text.len() => return Reach::Unclosed(field),
                    _ => {}
                }
            }
        })
    }

    fn with_tokenizer<T>(&self, work: impl FnOnce(&mut Reader) -> T) -> T {
        const KEPT: usize = 16;
        TOKENIZERS.with_borrow_mut(|kept| {
            let known = kept.iter().position(|(dialect, _)| dialect == self).unwrap_or_else(|| {
                let mut builder = ReaderBuilder::new();
                builder.delimiter(self.delimiter).quoting(self.quote.is_some()).quote(self.quote.unwrap_or(b'"'));
                kept.truncate(KEPT);
                kept.push((*self, builder.escape(self.escape.filter(|_| self.escape != self.quote)).build()));
                kept.len() - 1
            });
            let tokenizer = &mut kept[known].1;
            // A blank line first keeps it from dropping what looks like a byte order mark.
            tokenizer.reset();
            tokenizer.read_field(b"\n", &mut [0]);
            work(tokenizer)
        })
    }

    #[inline(always)]
    pub(super) fn trim<'a>(&self, field: &'a [u8]) -> &'a [u8] {
        if self.padded { field.trim_ascii() } else { field }
    }

    /// What lies between a trimmed field's first and last bytes, if both are quotes.
    #[inline(always)]
    pub(super) fn inside<'a>(&self, field: &'a [u8]) -> Option<&'a [u8]> {
        match field {
            [first, inside @ .., last] if Some(*first) == self.quote && first == last => Some(inside),
            _ => None,
        }
    }

    /// A field's value, if no quote in it is escaped or astray. An empty one is NULL unless it is quoted.
    #[inline(always)]
    pub(super) fn simple_value<'a>(&self, field: &'a [u8]) -> Option<&'a [u8]> {
        let field = self.trim(field);
        (!field.is_empty()).then(|| self.inside(field).unwrap_or(field))
    }

    /// Any field's value. One that is not quoted as a whole is as written.
    pub(super) fn value<'a>(&self, field: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let field = self.trim(field);
        (!field.is_empty()).then(|| self.unquote(field).unwrap_or(field.into()))
    }

    /// `None` unless the field is quoted as a whole, with every quote inside it escaped.
    pub(super) fn unquote<'a>(&self, field: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let (quote, mut rest) = (self.quote?, self.inside(field.trim_ascii_end())?);
        let (escape, mut value) = (self.escape.unwrap_or(quote), Vec::new());
        while let Some(at) = memchr2(quote, escape, rest) {
            let next = *rest.get(at + 1).filter(|&&next| rest[at] == escape || next == quote)?;
            // Before anything else, as in a Windows path, an escape stands for itself.
            let kept = if next == quote || next == escape { at } else { at + 1 };
            if rest[at] == quote && next != quote {
                return None;
            }
            value.extend_from_slice(&rest[..kept]);
            value.push(next);
            rest = &rest[at + 2..];
        }
        Some(if value.is_empty() { rest.into() } else { [&value, rest].concat().into() })
    }

    /// Whether a field opens a quote that something other than its end closes.
    pub(super) fn is_misquoted(&self, field: &[u8]) -> bool {
        let field = self.trim(field);
        field.first().is_some_and(|&first| Some(first) == self.quote) && self.unquote(field).is_none()
    }
}

/// The fields between `edges`, as [`Dialect::record`] gives them.
pub(super) fn fields<'a>(text: &'a [u8], edges: &[u32]) -> impl Iterator<Item = &'a [u8]> {
    edges.windows(2).map(|pair| &text[pair[0] as usize..pair[1] as usize - 1])
}

/// Where the line after the one that holds `at` starts, unless only more text can tell.
pub(super) fn next_line(text: &[u8], at: usize, is_last: bool) -> Option<usize> {
    match memchr2(b'\r', b'\n', &text[at..]).map(|found| (at + found, &text[at + found..])) {
        Some((end, [b'\r', b'\n', ..])) => Some(end + 2),
        Some((_, [b'\r'])) | None => is_last.then_some(text.len()),
        Some((end, _)) => Some(end + 1),
    }
}

/// The line ends in `text`, which does not stop within one.
pub(super) fn lines(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n')).count();
    (memchr::memchr_iter(b'\n', text).count() + lone_returns) as u64
}
