//! JSON: a value to a line, values spread over lines, or one array. An object's keys are the columns.

mod records;
mod restated;
mod shape;
mod text;
mod usual;
mod values;
mod window;

use std::{io::Read, sync::Arc};

use memchr::memchr;
use serde::{Deserialize, Serialize};

pub(crate) use self::restated::Restated;
use self::{
    records::{Records, Step},
    shape::{Context, Shapes},
    text::lines,
    values::{Keys, value},
};
use crate::{
    Column, Error, Finding, Options, Rejects, Result, Source, Split, Stretch, Windows, coding::Coding, layout::Reader,
    reading::Wanted, typing::Rules,
};

pub(crate) const MOST_COLUMNS: usize = 10_000;
const HEAD_BYTES: u64 = 64 << 10;
/// How far before a stretch the end of the last record is looked for.
const LOOK_BACK_BYTES: u64 = 1 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Head {
    coding: Coding,
    form: Form,
    /// Whether the first record is an object.
    objects: bool,
    /// Whether a string may be a number, as in the formats that are [`Restated`].
    strings_spell: bool,
}

/// Lines differ from spread values only in what is made of a bad record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Form {
    Lines,
    Spread,
    Array,
}

impl Head {
    pub(crate) fn read(source: &Arc<dyn Source>, options: &Options) -> Result<Self> {
        let (coding, mut head) = (Coding::detect(source, options)?, Vec::new());
        coding.open(source, 0)?.take(HEAD_BYTES).read_to_end(&mut head).map_err(|it| Error::of_io(&**source, it))?;
        let head = head.trim_ascii_start();
        let first = value(head, 0).map(|first| head.split_at(first.end()));
        let is_more = |rest: &[u8]| matches!(rest.trim_ascii_start(), [b'[', ..]);
        let (form, objects) = match (head, &first) {
            ([b'[', ..], Ok((_, rest))) if is_more(rest) => (Form::Lines, false),
            ([b'[', items @ ..], _) => (Form::Array, matches!(items.trim_ascii_start(), [] | [b'{' | b']', ..])),
            ([b'{', ..], Ok((first, _))) if lines(first) > 0 => (Form::Spread, true),
            ([b'{', b'\r' | b'\n', ..], _) => (Form::Spread, true),
            // A log may begin with a banner, or in the middle of a line.
            _ => {
                let mut first_lines = head.split(|&byte| byte == b'\n').take(2);
                (Form::Lines, first.is_err() || first_lines.any(|line| line.starts_with(b"{")))
            }
        };
        Ok(Self { coding, form, objects, strings_spell: false })
    }

    /// `known` columns come first, and are there even if no record has them.
    fn survey(
        &self,
        source: &Arc<dyn Source>,
        options: &Options,
        stretch: &Stretch,
        known: &[String],
    ) -> Result<Finding> {
        let from =
            if stretch.exact { stretch.bytes.start } else { stretch.bytes.start.saturating_sub(LOOK_BACK_BYTES) };
        let place = (from, stretch.bytes.end, stretch.first_line);
        let mut records = Records::open(self, source, options, place, Keys::open(known))?;
        if !stretch.exact && !records.guess(stretch.bytes.start)? {
            return Ok(Finding::default());
        }
        let (start, rules, mut shapes) = (records.text.position(), Rules::new(options), Shapes::default());
        shapes.by_key.resize_with(known.len(), Default::default);
        let mut split = Split { first_line: stretch.first_line, ..Split::default() };
        loop {
            match records.step()? {
                Step::Row(start) => {
                    let line = records.text.line_of(start);
                    if records.keys.names.len() > MOST_COLUMNS {
                        return Err(Error::at_line(
                            &**source,
                            line,
                            format!("there are more than {MOST_COLUMNS} columns"),
                        ));
                    }
                    let (text, strings_spell) = (&records.text.bytes[..], self.strings_spell);
                    let may_be_escaped = memchr(b'\\', &text[start..records.text.at]).is_some();
                    shapes.see(
                        &records.members,
                        0,
                        &Context { text, line, rules: &rules, may_be_escaped, strings_spell },
                    );
                    split.rows += 1;
                }
                Step::Bad(_) => split.rejected += 1,
                Step::Starved => records.text.refill()?,
                Step::End => break,
            }
        }
        split.bytes = if self.coding.is_plain() { start..records.text.position() } else { 0..source.size() };
        let found = records.keys.names.iter().zip(&shapes.by_key).enumerate();
        let found = found.filter(|(key, (_, shape))| *key < known.len() || shape.was_seen());
        let columns: Vec<_> =
            found.map(|(_, (name, shape))| Column { name: name.clone(), evidence: shape.evidence() }).collect();
        split.bounds = columns.iter().map(|column| column.evidence.bounds(split.rows)).collect();
        let lines = records.text.line() - stretch.first_line;
        Ok(Finding { bytes: Some(split.bytes.clone()), lines, columns, splits: vec![split] })
    }

    fn open(&self, source: &Arc<dyn Source>, options: &Options, split: &Split, keys: Keys) -> Result<Records> {
        let place = (split.bytes.start, split.bytes.end, split.first_line);
        let mut records = Records::open(self, source, options, place, keys)?;
        records.is_unchecked = split.rejected > 0;
        Ok(records)
    }
}

impl Reader for Head {
    fn body(&self) -> Option<(u64, u64)> {
        (self.coding.is_plain() && self.objects).then_some((self.coding.mark_bytes, 1))
    }

    fn examine(&self, source: &Arc<dyn Source>, options: &Options, stretch: &Stretch) -> Result<Finding> {
        self.survey(source, options, stretch, &[])
    }

    fn read(&self, source: &Arc<dyn Source>, options: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows> {
        if wanted.is_empty() {
            return crate::typed::windows(source, split, wanted, |_| Ok(std::iter::empty()));
        }
        let records = self.open(source, options, split, Keys::closed(wanted.iter().map(|column| &column.name)))?;
        Ok(window::windows(records, options, wanted))
    }

    fn rejects(&self, source: &Arc<dyn Source>, options: &Options, split: &Split) -> Result<Rejects> {
        let (mut records, mut left) = (self.open(source, options, split, Keys::closed([]))?, split.rejected);
        let mut next = move || {
            while left > 0 {
                match records.step()? {
                    Step::Row(_) => {}
                    Step::Bad(reject) => {
                        left -= 1;
                        return Ok(Some(reject));
                    }
                    Step::Starved => records.text.refill()?,
                    Step::End => break,
                }
            }
            Ok(None)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn detected(&self) -> Vec<String> {
        let form = match self.form {
            Form::Lines => "a record to a line",
            Form::Spread => "records over several lines",
            Form::Array => "one array",
        };
        self.coding.detected().into_iter().chain([form.to_owned()]).collect()
    }
}
