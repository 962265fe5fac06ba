//! Reads values in PostgreSQL's binary format.

use std::borrow::Cow;

use arrow::{datatypes::IntervalMonthDayNano, temporal_conversions::MICROSECONDS_IN_DAY};
use tokio_postgres::types::{FromSql, Kind as Shape, Type};

use super::numeric::Numeric;
use crate::{batch::Value, kind::Kind};

/// PostgreSQL counts from 2000, and Arrow from 1970.
const EPOCH_DAYS: i32 = 10_957;

pub(super) enum Fault {
    /// The Arrow type has no such value.
    Misfit(String),
    /// The column is no longer of the type that was described.
    OtherType,
}

/// A value of any type, undecoded.
pub(super) struct Raw<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Raw<'_> {
    pub(super) fn take<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Fault::OtherType)?;
        self.0 = rest;
        Ok(*head)
    }

    fn int32(&mut self) -> Result<i32, Fault> {
        self.take().map(i32::from_be_bytes)
    }

    fn int64(&mut self) -> Result<i64, Fault> {
        self.take().map(i64::from_be_bytes)
    }
}

pub(super) fn decode<'a>(kind: &Kind, sent: &Type, bytes: &'a [u8]) -> Result<Value<'a>, Fault> {
    let mut raw = Raw(bytes);
    let misfit = |value: &str| Fault::Misfit(value.to_owned());
    Ok(match (kind, sent) {
        (Kind::Boolean, &Type::BOOL) => Value::Whole(u8::from_be_bytes(raw.take()?).into()),
        (Kind::Int16, &Type::INT2) => Value::Whole(i16::from_be_bytes(raw.take()?).into()),
        (Kind::Int32, &Type::INT4) => Value::Whole(raw.int32()?.into()),
        (Kind::Int64, &Type::INT8) => Value::Whole(raw.int64()?),
        // A sum of bigints, which wraps round in DataFusion.
        (Kind::Int64, &Type::NUMERIC) => Value::Whole(Numeric::read(raw)?.scaled(0)? as i64),
        (Kind::Float32, &Type::FLOAT4) => float(f32::from_be_bytes(raw.take()?).into()),
        (Kind::Float64, &Type::FLOAT8) => float(f64::from_be_bytes(raw.take()?)),
        (Kind::Float64, &Type::NUMERIC) => float(Numeric::read(raw)?.float()?),
        (Kind::Decimal { scale, .. }, &Type::NUMERIC) => Value::Decimal(Numeric::read(raw)?.scaled(*scale)?),
        (Kind::Text, &Type::TEXT | &Type::VARCHAR) => {
            Value::Text(Cow::Borrowed(str::from_utf8(bytes).map_err(|_| misfit("text that is not UTF-8"))?))
        }
        (Kind::Binary, &Type::BYTEA) => Value::Binary(bytes),
        (Kind::Date, &Type::DATE) => match raw.int32()? {
            i32::MAX => return Err(misfit("infinity")),
            i32::MIN => return Err(misfit("-infinity")),
            days => Value::Whole(days.checked_add(EPOCH_DAYS).ok_or_else(|| misfit("too late a date"))?.into()),
        },
        (Kind::Time, &Type::TIME) => match raw.int64()? {
            MICROSECONDS_IN_DAY => return Err(misfit("24:00:00")),
            micros => Value::Whole(micros),
        },
        (Kind::Timestamp, &Type::TIMESTAMP) | (Kind::Instant, &Type::TIMESTAMPTZ) => match raw.int64()? {
            i64::MAX => return Err(misfit("infinity")),
            i64::MIN => return Err(misfit("-infinity")),
            micros => {
                let shifted = micros.checked_add(i64::from(EPOCH_DAYS) * MICROSECONDS_IN_DAY);
                Value::Whole(shifted.ok_or_else(|| misfit("a time after the year 294246"))?)
            }
        },
        (Kind::Interval, &Type::INTERVAL) => {
            let nanos = raw.int64()?.checked_mul(1000).ok_or_else(|| misfit("over 292 years of hours"))?;
            let (days, months) = (raw.int32()?, raw.int32()?);
            Value::Interval(IntervalMonthDayNano::new(months, days, nanos))
        }
        (Kind::List(element), _) => list(element, sent, raw)?,
        _ => return Err(Fault::OtherType),
    })
}

/// PostgreSQL puts every NaN above all numbers. Arrow does so only for one without a sign.
fn float(value: f64) -> Value<'static> {
    Value::Float(if value.is_nan() { f64::NAN } else { value })
}

fn list<'a>(kind: &Kind, sent: &Type, mut raw: Raw<'a>) -> Result<Value<'a>, Fault> {
    let Shape::Array(sent) = sent.kind() else { return Err(Fault::OtherType) };
    let (dimensions, _has_nulls, _element_type) = (raw.int32()?, raw.int32()?, raw.int32()?);
    let (length, _first_index) = match dimensions {
        0 => (0, 1),
        1 => (raw.int32()?, raw.int32()?),
        _ => return Err(Fault::Misfit(format!("an array of {dimensions} dimensions"))),
    };
    let element = |_| match usize::try_from(raw.int32()?) {
        Ok(bytes) => decode(kind, sent, raw.0.split_off(..bytes).ok_or(Fault::OtherType)?),
        Err(_) => Ok(Value::Null),
    };
    (0..length).map(element).collect::<Result<_, _>>().map(Value::List)
}
