//! Reads SQLite's values as their columns' types.

use std::borrow::Cow;

use arrow::{
    array::timezone::Tz,
    compute::kernels::cast_utils::{Parser, string_to_datetime},
    datatypes::Date32Type,
};
use rusqlite::types::ValueRef;

use crate::{Aggregate, batch::Value, kind::Kind, select::Output, table::Form};

/// A double holds every whole number up to this.
pub(super) const EXACT_IN_DOUBLE: u64 = 1 << 53;

/// `None` if the value does not fit.
pub(super) fn decode<'a>(output: &Output, stored: ValueRef<'a>) -> Option<Value<'a>> {
    match (output.form, output.aggregate, stored) {
        (Form::Mixed, _, ValueRef::Integer(_) | ValueRef::Real(_) | ValueRef::Blob(_)) => {
            Some(Value::Text(Cow::Owned(shown(stored))))
        }
        (_, Some(Aggregate::Sum(_)), ValueRef::Text(b"NaN")) => Some(Value::Float(f64::NAN)),
        _ => fitted(&output.kind, stored),
    }
}

pub(super) fn fitted<'a>(kind: &Kind, stored: ValueRef<'a>) -> Option<Value<'a>> {
    Some(match (kind, stored) {
        (_, ValueRef::Null) => Value::Null,
        (Kind::Int64, ValueRef::Integer(value)) | (Kind::Boolean, ValueRef::Integer(value @ (0 | 1))) => {
            Value::Whole(value)
        }
        (Kind::Float64, ValueRef::Real(value)) => Value::Float(value),
        (Kind::Float64, ValueRef::Integer(value)) if value.unsigned_abs() <= EXACT_IN_DOUBLE => {
            Value::Float(value as f64)
        }
        (Kind::Text, ValueRef::Text(text)) => Value::Text(Cow::Borrowed(str::from_utf8(text).ok()?)),
        (Kind::Binary, ValueRef::Blob(bytes)) => Value::Binary(bytes),
        // Only this spelling, whose order as text is that of the days.
        (Kind::Date, ValueRef::Text(text @ [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _])) => {
            Value::Whole(Date32Type::parse(str::from_utf8(text).ok()?)?.into())
        }
        (Kind::Timestamp, ValueRef::Text(text)) => {
            let text = str::from_utf8(text).ok()?;
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            let finer = fraction.chars().take_while(char::is_ascii_digit).skip(6).any(|digit| digit != '0');
            let moment = string_to_datetime(&"+00:00".parse::<Tz>().ok()?, text).ok().filter(|_| !finer)?;
            Value::Whole(moment.timestamp_micros())
        }
        _ => return None,
    })
}

/// The value as SQL writes it.
pub(super) fn shown(stored: ValueRef) -> String {
    match stored {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(value) => value.to_string(),
        ValueRef::Real(value) => format!("{value:?}"),
        ValueRef::Text(text) => format!("'{}'", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
    }
}
