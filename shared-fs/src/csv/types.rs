//! The types that CSV text can have without loss.

use arrow::{
    array::{ArrayRef, AsArray, StringViewArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, TimeUnit},
    error::ArrowError,
};

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);
/// A double holds every integer of this many digits.
const EXACT_DIGITS: usize = 15;

/// How R, spreadsheets and databases write a missing value. In a text column these are text.
fn is_missing(value: &str) -> bool {
    matches!(value, "" | "NA" | "N/A" | "n/a" | "NULL" | "null")
}

/// Reads a text column as `kind`.
pub fn convert(text: &ArrayRef, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    if kind.is_string() {
        return cast_with_options(text, kind, &strict);
    }
    let present = text.as_string_view().iter().map(|value| value.map(str::trim).filter(|value| !is_missing(value)));
    cast_with_options(&present.collect::<StringViewArray>(), kind, &strict)
}

/// The narrowest type that holds the values of both.
pub fn widen(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date32, Float64, Int64, Null, Utf8View};
    match (a, b) {
        (Null, other) | (other, Null) => other.clone(),
        _ if a == b => a.clone(),
        (Int64, Float64) | (Float64, Int64) => Float64,
        (Date32, &TIMESTAMP) | (&TIMESTAMP, Date32) => TIMESTAMP,
        _ => Utf8View,
    }
}

pub(super) fn narrowest(text: &ArrayRef) -> DataType {
    let values = text.as_string_view().iter().flatten().map(str::trim).filter(|value| !is_missing(value));
    let kind = values.fold(DataType::Null, |so_far, value| widen(&so_far, &looks_like(value)));
    // The look of a date does not make it one: 2023-02-30.
    let is_false_date = kind.is_temporal() && convert(text, &kind).is_err();
    if is_false_date { DataType::Utf8View } else { kind }
}

fn looks_like(value: &str) -> DataType {
    let digits = value.strip_prefix('-').unwrap_or(value).as_bytes();
    let padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
    if digits.iter().all(u8::is_ascii_digit) {
        // 007 and an id too long for an integer stay as written.
        return if padded || value.parse::<i64>().is_err() { DataType::Utf8View } else { DataType::Int64 };
    }
    let whole_digits = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let numeral = matches!(digits, [b'0'..=b'9' | b'.', ..] | b"NaN" | b"Inf" | b"inf");
    match value.as_bytes() {
        _ if numeral && !padded && whole_digits <= EXACT_DIGITS && value.parse::<f64>().is_ok() => DataType::Float64,
        [_, _, _, _, b'-', _, _, b'-', _, _] => DataType::Date32,
        [_, _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', ..] => TIMESTAMP,
        _ if value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false") => DataType::Boolean,
        _ => DataType::Utf8View,
    }
}
