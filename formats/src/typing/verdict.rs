//! From a column's evidence to its type and its spelling.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use super::{Evidence, Spelling, extent::Extent, moment::ORDERS, seen::*};
use crate::{Column, DateOrder, Options, widen};

const MARKS: u32 = NOT_POINT | NOT_COMMA;
const NO_ORDER: u32 = NOT_ORDER[0] | NOT_ORDER[1] | NOT_ORDER[2];

/// Ends a file's survey. What a column leaves open, the options or the file's other columns may settle.
/// `delimiter` hints at the decimal mark: a semicolon is the custom where that is a comma.
pub(crate) fn conclude(columns: &mut [Column], options: &Options, delimiter: Option<u8>) {
    let of_kind = |kind: u32, conflict: u32| {
        let seen = columns.iter().map(|column| column.evidence.seen);
        seen.filter(|seen| seen & kind != 0 && seen & (TEXT | AS_WRITTEN) == 0 && seen & conflict != conflict)
            .fold(0, |all, seen| all | seen & conflict)
    };
    let (marks, orders) = (of_kind(FRACTION | FLOATING, MARKS), of_kind(MOMENT, NO_ORDER));
    let commas_are_marks = match (options.decimal, delimiter) {
        (Some(mark), _) => mark == b',',
        (None, Some(b';')) => true,
        // `1,2` is as likely a list.
        (None, Some(b',')) => false,
        _ => marks & NOT_COMMA == 0,
    };
    for Column { evidence, .. } in columns {
        let seen = &mut evidence.seen;
        match (options.decimal, *seen & (MARKS | LONE)) {
            (Some(mark), own) if own != 0 && own & MARKS == 0 => {
                *seen |= if mark == b',' { NOT_POINT } else { NOT_COMMA };
            }
            (_, own) if own & NOT_POINT != 0 && !commas_are_marks => *seen |= AS_WRITTEN,
            // Other columns may show that a mark is decimal, but never multiply a number by a thousand.
            (_, LONE_POINT) if delimiter == Some(b',') || marks == NOT_COMMA => *seen |= NOT_COMMA,
            (_, LONE_POINT) if delimiter != Some(b';') && marks == 0 => *seen |= NOT_COMMA,
            (_, LONE_COMMA) if commas_are_marks && marks == NOT_POINT => *seen |= NOT_POINT,
            _ => {}
        }
        if *seen & UNORDERED != 0 && order(*seen).is_none() && order(*seen | orders).is_some() {
            *seen |= orders;
        }
        if *seen & MARKS == MARKS || *seen & NO_ORDER == NO_ORDER {
            *seen |= AS_WRITTEN;
        }
        for (lone, if_decimal) in [(LONE_POINT, NOT_COMMA), (LONE_COMMA, NOT_POINT)] {
            if *seen & lone != 0 && *seen & MARKS != 0 {
                *seen = *seen & !lone | if *seen & if_decimal != 0 { FRACTION } else { WHOLE };
            }
        }
        if *seen & LONE == 0 && (*seen & UNORDERED == 0 || order(*seen).is_some()) {
            evidence.rare.iter_mut().for_each(|rare| rare.doubt = None);
            evidence.rare.take_if(|rare| rare.stated.is_empty());
        }
    }
}

/// The one order that fits every date.
fn order(seen: u32) -> Option<DateOrder> {
    let mut fitting = ORDERS.into_iter().filter(|&order| seen & NOT_ORDER[order as usize] == 0);
    fitting.next().filter(|_| fitting.next().is_none())
}

impl Evidence {
    /// `Utf8View` for text, and for a column with no value.
    pub fn data_type(&self) -> DataType {
        let stated = self.rare.as_ref().and_then(|rare| rare.stated.first());
        let both = self.written_type().and_then(|written| widen(&written, stated.unwrap_or(&DataType::Null)));
        both.as_ref().map_or(DataType::Utf8View, widen::settled)
    }

    /// Whether any value is more than empty.
    pub fn has_values(&self) -> bool {
        self.seen != 0 || self.rare.is_some()
    }

    /// Whether the values are numbers, dates or the like, whatever type they are given.
    pub(crate) fn is_typed(&self) -> bool {
        self.seen & TEXT == 0 && self.seen & !MISSING != 0
    }

    pub(crate) fn is_text(&self) -> bool {
        self.seen & TEXT != 0
    }

    /// `None` for text.
    fn written_type(&self) -> Option<DataType> {
        let has = |kinds| self.seen & kinds != 0;
        if has(TEXT | AS_WRITTEN) {
            return None;
        }
        let unit = if has(DISTANT) { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
        match self.seen & (BOOLEAN | TIME | NUMBER | MOMENT) {
            0 => Some(DataType::Null),
            BOOLEAN => Some(DataType::Boolean),
            TIME => Some(DataType::Time64(TimeUnit::Nanosecond)),
            WHOLE => Some(DataType::Int64),
            DATE => Some(DataType::Date32),
            kinds if kinds & !NUMBER == 0 => self.fractional_type(),
            _ if has(DISTANT) && has(NANOSECONDS) => None,
            ZONED => Some(DataType::Timestamp(unit, Some("UTC".into()))),
            kinds if kinds & !(DATE | TIMESTAMP) == 0 => Some(DataType::Timestamp(unit, None)),
            _ => None,
        }
    }

    fn fractional_type(&self) -> Option<DataType> {
        let has = |kinds| self.seen & kinds != 0;
        let Extent { whole_digits, scale, least, greatest, .. } = self.extent;
        let largest = if least > greatest { 0 } else { least.unsigned_abs().max(greatest.unsigned_abs()) };
        if !has(FRACTION | FLOATING | LONE) {
            return None;
        }
        if !has(FINE) && largest <= 1 << f64::MANTISSA_DIGITS {
            return Some(DataType::Float64);
        }
        // Six digits hold a `1,234` that turns out to be whole.
        let whole_digits = whole_digits.max(largest.checked_ilog10().unwrap_or(0) as u8 + 1).max(6);
        let fits = !has(FLOATING) && whole_digits.saturating_add(scale) <= DECIMAL128_MAX_PRECISION;
        fits.then_some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8))
    }

    /// How to read this file's column as `data_type`. `table` has the evidence of all files. The error
    /// has the line of a value that neither settles.
    pub(crate) fn spelling(&self, table: &Self, data_type: &DataType) -> Result<Spelling, (u64, String)> {
        let doubt = |cause: &str| {
            let (line, value) = self.rare.as_ref().and_then(|rare| rare.doubt.clone()).unwrap_or_default();
            Err((line, format!("{value} {cause}")))
        };
        let mut spelling = Spelling::default();
        if data_type.is_numeric() {
            let marks = if self.seen & LONE == 0 { self.seen & MARKS } else { table.seen & MARKS };
            if self.seen & LONE != 0 && (marks == 0 || marks == MARKS) {
                return doubt("may have a decimal mark or a thousands mark; say decimal => '.' or decimal => ','");
            }
            spelling.decimal_comma = marks == NOT_POINT;
        } else if data_type.is_temporal() && self.seen & (UNORDERED | NO_ORDER) != 0 {
            spelling.order = order(self.seen).or(order(self.seen | table.seen));
            if spelling.order.is_none() && self.seen & UNORDERED != 0 {
                return doubt(match self.seen & NOT_ORDER[DateOrder::YearFirst as usize] {
                    0 => "may have the day, the month or the year first; say date_order => 'dmy', or 'mdy' or 'ymd'",
                    _ => "may have the day or the month first; say date_order => 'dmy' or date_order => 'mdy'",
                });
            }
        }
        Ok(spelling)
    }
}
