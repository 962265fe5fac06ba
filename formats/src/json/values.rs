//! Finds where JSON values lie, without building them.

use std::{borrow::Cow, collections::HashMap};

use jiter::{Jiter, JiterError};

use super::usual;

/// Where a value is written. An absent one is empty.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) start: u32,
    end: u32,
}

impl Span {
    pub(super) fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }

    pub(super) fn end(self) -> usize {
        self.end as usize
    }
}

/// An error's index counts from the start of the text.
type Parsed<T> = Result<T, JiterError>;

#[inline]
fn parse<T>(text: &[u8], at: usize, step: impl FnOnce(&mut Jiter) -> Parsed<T>) -> Parsed<(T, usize)> {
    // Python writes NaN and Infinity.
    let mut parser = Jiter::new(&text[at..]).with_allow_inf_nan();
    match step(&mut parser) {
        Ok(found) => Ok((found, at + parser.current_index())),
        Err(error) => Err(JiterError { index: at + error.index, ..error }),
    }
}

/// The value at `at`, or after the spaces there.
#[inline(always)]
pub(super) fn value(text: &[u8], at: usize) -> Parsed<Span> {
    match usual::end(text, at) {
        Some(end) => Ok(Span { start: at as u32, end: end as u32 }),
        None => any_value(text, at),
    }
}

#[inline(never)]
fn any_value(text: &[u8], at: usize) -> Parsed<Span> {
    let (start, end) = parse(text, at, |parser| {
        let (first, start) = (parser.peek()?, parser.current_index());
        parser.known_skip(first).map(|()| start)
    })?;
    Ok(Span { start: (at + start) as u32, end: end as u32 })
}

/// Adds those of the list at `at`.
pub(super) fn items(text: &[u8], at: usize, into: &mut Vec<Span>) -> Parsed<()> {
    let (mut next, mut at) = parse(text, at, |parser| parser.next_array())?;
    while next.is_some() {
        let item = value(text, at)?;
        into.push(item);
        (next, at) = parse(text, item.end(), |parser| parser.array_step())?;
    }
    Ok(())
}

/// A string's text, or anything else as it is written. `None` if it is null or absent.
#[inline]
pub(super) fn plain(written: &[u8], may_be_escaped: bool) -> Option<Cow<'_, [u8]>> {
    Some(match written {
        [] | [b'n', ..] => return None,
        [b'"', inner @ .., b'"'] if may_be_escaped && inner.contains(&b'\\') => {
            Jiter::new(written).known_str().map_or(inner.into(), |text| text.as_bytes().to_vec().into())
        }
        [b'"', inner @ .., b'"'] => inner.into(),
        _ => written.into(),
    })
}

pub(super) struct Member {
    pub(super) key: usize,
    pub(super) value: Span,
}

/// Numbers the keys of objects that are alike.
#[derive(Default)]
pub(super) struct Keys {
    pub(super) names: Vec<String>,
    numbers: HashMap<String, usize>,
    /// Other keys get no number, and their members are left out.
    is_closed: bool,
    /// What led up to each value of the last object, and its key. The next most often has the same bytes.
    leads: Vec<(Vec<u8>, Option<usize>)>,
}

impl Keys {
    pub(super) fn open<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let names: Vec<_> = names.into_iter().cloned().collect();
        Self { numbers: names.iter().cloned().zip(0..).collect(), names, ..Self::default() }
    }

    pub(super) fn closed<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        Self { is_closed: true, ..Self::open(names) }
    }

    pub(super) fn number(&mut self, key: &str) -> Option<usize> {
        let key = if key.is_empty() { "column" } else { key };
        if let found @ Some(_) = self.numbers.get(key).copied() {
            return found;
        } else if self.is_closed {
            return None;
        }
        self.numbers.insert(key.to_owned(), self.names.len());
        self.names.push(key.to_owned());
        Some(self.names.len() - 1)
    }

    /// Replaces `members` with those of the object at `at`, and gives where it ends.
    pub(super) fn members(&mut self, text: &[u8], mut at: usize, members: &mut Vec<Member>) -> Parsed<usize> {
        members.clear();
        let mut position = 0;
        loop {
            for (lead, key) in &self.leads[position..] {
                if !usual::begins(&text[at..], lead) {
                    break;
                }
                let value = value(text, at + lead.len())?;
                if let Some(key) = *key {
                    members.push(Member { key, value });
                }
                (at, position) = (value.end(), position + 1);
            }
            if position > 0 && text.get(at) == Some(&b'}') {
                return Ok(at + 1);
            }
            if let Some(end) = self.learn(text, at, position)? {
                return Ok(end);
            }
        }
    }

    /// Takes what is at `at` as the lead of that position, or else gives where the object ends.
    #[inline(never)]
    fn learn(&mut self, text: &[u8], at: usize, position: usize) -> Parsed<Option<usize>> {
        let (key, end) = parse(text, at, |parser| {
            let key = if position == 0 { parser.next_object()? } else { parser.next_key()? };
            let Some(key) = key.map(|key| self.number(key)) else { return Ok(None) };
            parser.peek().map(|_| Some(key))
        })?;
        let Some(key) = key else { return Ok(Some(end)) };
        self.leads.resize_with(self.leads.len().max(position + 1), Default::default);
        text[at..end].clone_into(&mut self.leads[position].0);
        self.leads[position].1 = key;
        Ok(None)
    }
}
