//! What the values under one key show of their type.

use arrow::datatypes::{DataType, Field, TimeUnit};
use memchr::memrchr;

use super::values::{Keys, Member, Span, items, plain};
use crate::{
    Column, Evidence, Options,
    typing::{Rules, Spelling, conclude},
    widen::{DOUBLE_DIGITS, MOST_FIELDS},
};

/// What is nested deeper stays JSON text.
const MOST_DEPTH: usize = 16;

/// One record, and how to take its values.
pub(super) struct Context<'a> {
    pub(super) text: &'a [u8],
    pub(super) line: u64,
    pub(super) rules: &'a Rules,
    pub(super) may_be_escaped: bool,
    pub(super) strings_spell: bool,
}

#[derive(Default)]
pub(super) struct Shape {
    scalars: Evidence,
    /// Whether one had more digits than a double keeps.
    has_long: bool,
    has_nanoseconds: bool,
    nested: Nested,
    /// The last object in which it had a value.
    object: u64,
}

#[derive(Default)]
enum Nested {
    #[default]
    None,
    List(Box<Shape>),
    Object(Box<(Keys, Shapes)>),
    Text,
}

/// By the numbers of their keys.
#[derive(Default)]
pub(super) struct Shapes {
    pub(super) by_key: Vec<Shape>,
    objects: u64,
}

impl Shapes {
    pub(super) fn see(&mut self, members: &[Member], depth: usize, context: &Context) {
        self.objects += 1;
        // Of two members with one key, the last counts.
        for &Member { key, value } in members.iter().rev() {
            if key >= self.by_key.len() {
                self.by_key.resize_with(key + 1, Shape::default);
            }
            let shape = &mut self.by_key[key];
            if std::mem::replace(&mut shape.object, self.objects) != self.objects {
                shape.see(value, depth, context);
            }
        }
    }
}

impl Shape {
    #[inline]
    fn see(&mut self, value: Span, depth: usize, context: &Context) {
        let written = value.of(context.text);
        let Some(text) = plain(written, context.may_be_escaped) else { return };
        match written {
            [b'{' | b'[', ..] => return self.see_nested(value, depth, context),
            [b'"', ..] if context.strings_spell => self.scalars.see(&text, context.line, context.rules),
            // An ISO date or text, and the quicker way to tell which.
            [b'"', _, _, _, _, b'-', _, _, b'-', _, _, b'"'] => self.scalars.see(&text, context.line, context.rules),
            [b'"', ..] => self.scalars.see_string(&text, context.line, context.rules),
            [b't' | b'f', ..] => self.scalars.see_type(&DataType::Boolean),
            // A sheet's whole number says nothing of the decimal mark in the text beside it.
            _ if context.strings_spell && !written.contains(&b'.') => {
                self.scalars.see(written, context.line, context.rules)
            }
            _ => self.scalars.see_number(written),
        }
        if depth > 0 && text.len() > DOUBLE_DIGITS.into() {
            self.has_long = true;
            let is_fine = |rest: &[u8]| rest.get(..7).is_some_and(|digits| digits.iter().all(u8::is_ascii_digit));
            self.has_nanoseconds |= memrchr(b'.', &text).is_some_and(|point| is_fine(&text[point + 1..]));
        }
    }

    fn see_nested(&mut self, value: Span, depth: usize, context: &Context) {
        let (text, start) = (context.text, value.start as usize);
        let is_list = text[start] == b'[';
        if matches!(self.nested, Nested::None) && depth < MOST_DEPTH {
            self.nested = if is_list { Nested::List(Box::default()) } else { Nested::Object(Box::default()) };
        }
        let (mut values, mut members) = (Vec::new(), Vec::new());
        match &mut self.nested {
            Nested::List(item) if is_list && items(text, start, &mut values).is_ok() => {
                return values.into_iter().for_each(|value| item.see(value, depth + 1, context));
            }
            Nested::Object(object) if !is_list => {
                let (keys, shapes) = &mut **object;
                if keys.members(text, start, &mut members).is_ok() && keys.names.len() <= MOST_FIELDS {
                    return shapes.see(&members, depth + 1, context);
                }
            }
            _ => {}
        }
        self.nested = Nested::Text;
    }

    pub(super) fn was_seen(&self) -> bool {
        self.object > 0
    }

    /// Of a column.
    pub(super) fn evidence(&self) -> Evidence {
        let mut evidence = self.scalars.clone();
        self.nested_type().inspect(|nested| evidence.see_type(nested));
        evidence
    }

    fn nested_type(&self) -> Option<DataType> {
        Some(match &self.nested {
            Nested::None => return None,
            Nested::List(item) => DataType::new_list(item.data_type(), true),
            Nested::Object(object) => {
                let fields = object.0.names.iter().zip(&object.1.by_key);
                DataType::Struct(fields.map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect())
            }
            Nested::Text => DataType::Utf8,
        })
    }

    /// Of what lies within a column. The type is all that other stretches and files will learn of it.
    fn data_type(&self) -> DataType {
        let mut column = [Column { name: String::new(), evidence: self.scalars.clone() }];
        conclude(&mut column, &Options::default(), None);
        let [Column { evidence: scalars, .. }] = &column;
        let is_truth = scalars.data_type() == DataType::Boolean;
        let has_scalar = scalars.is_typed() || scalars.is_text() || is_truth;
        match (self.nested_type(), has_scalar.then(|| scalars.data_type())) {
            (nested, None) => nested.unwrap_or(DataType::Null),
            (None, Some(kind)) if scalars.spelling(scalars, &kind) == Ok(Spelling::default()) => match kind {
                DataType::Int64 if self.has_long => DataType::Decimal128(19, 0),
                DataType::Timestamp(_, zone) if !self.has_nanoseconds => {
                    DataType::Timestamp(TimeUnit::Microsecond, zone)
                }
                kind => kind,
            },
            _ => DataType::Utf8,
        }
    }
}
