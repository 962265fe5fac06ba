//! The ways in which dates and times are written.

use chrono::{
    Month, NaiveDate, NaiveTime,
    format::{Parsed, StrftimeItems},
};

use super::{Rules, usual::iso_days};
use crate::DateOrder::{self, DayFirst, MonthFirst, YearFirst};

pub(super) const ORDERS: [DateOrder; 3] = [DayFirst, MonthFirst, YearFirst];

/// A date, perhaps with a time.
pub(super) struct Moment {
    /// What the date is in each of [`ORDERS`]. It is one at least.
    pub(super) dates: [Option<NaiveDate>; 3],
    pub(super) time: Option<NaiveTime>,
    /// Seconds ahead of UTC.
    pub(super) zone: Option<i32>,
}

/// A time with no date, as `23:59:59`. Anything shorter may be a duration or a ratio.
pub(super) fn time_of_day(text: &[u8]) -> Option<NaiveTime> {
    let mut rest = Rest(text);
    matches!(text, [_, _, b':', _, _, b':', ..]).then(|| rest.time())?.filter(|_| rest.0.is_empty())
}

impl Moment {
    pub(super) fn parse(text: &[u8], rules: &Rules) -> Option<Self> {
        let mut rest = Rest(text);
        let dates = rest.dates(rules.date_order).filter(|dates| dates.iter().any(Option::is_some))?;
        if rest.0.is_empty() {
            return Some(Self { dates, time: None, zone: None });
        }
        (rest.skip("T") || rest.skip(" ") || rest.skip(", ")).then_some(())?;
        let time = Some(rest.time()?);
        let zone = if rest.0.is_empty() { None } else { Some(rest.zone()?) };
        rest.0.is_empty().then_some(Self { dates, time, zone })
    }

    /// By the user's pattern, if there is one.
    pub(super) fn parse_as_told(text: &[u8], rules: &Rules) -> Option<Self> {
        let (pattern, mut parsed) = (StrftimeItems::new(rules.date_format.as_ref()?), Parsed::new());
        chrono::format::parse(&mut parsed, str::from_utf8(text).ok()?, pattern).ok()?;
        if parsed.timestamp().is_some() {
            let utc = parsed.to_naive_datetime_with_offset(0).ok()?;
            return Some(Self { dates: [Some(utc.date()); 3], time: Some(utc.time()), zone: Some(0) });
        }
        let has_time = parsed.hour_mod_12().is_some();
        // These fail, and change nothing, where the text gave another value.
        let _ = (parsed.set_minute(0), parsed.ordinal().is_none().then(|| parsed.set_day(1)));
        let time = if has_time { Some(parsed.to_naive_time().ok()?) } else { None };
        Some(Self { dates: [Some(parsed.to_naive_date().ok()?); 3], time, zone: parsed.offset() })
    }

    /// Without an order, only if all orders that give a date agree.
    pub(super) fn date(&self, order: Option<DateOrder>) -> Option<NaiveDate> {
        let mut dates = self.dates.into_iter().flatten();
        match order {
            Some(order) => self.dates[order as usize],
            None => dates.next().filter(|&first| dates.all(|date| date == first)),
        }
    }
}

/// What is left of a value.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn skip(&mut self, word: &str) -> bool {
        let found =
            self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        taken
    }

    /// Its value and its length.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.take(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (1..=9).contains(&digits.len()).then(|| (value(), digits.len()))
    }

    fn gap(&mut self) -> &'a [u8] {
        self.take(|byte| b" -/.,".contains(byte))
    }

    fn month(&mut self) -> Option<(u32, usize)> {
        let month: Month = str::from_utf8(self.take(u8::is_ascii_alphabetic)).ok()?.parse().ok()?;
        Some((month.number_from_month(), 2))
    }

    fn dates(&mut self, told: Option<DateOrder>) -> Option<[Option<NaiveDate>; 3]> {
        if let Some((date, rest @ ([] | [b' ' | b'T', ..]))) = self.0.split_at_checked(10)
            && let Some(days) = iso_days(date)
        {
            self.0 = rest;
            return Some([NaiveDate::from_epoch_days(days); 3]);
        }
        let mut part = |is_last: bool| {
            let named = self.0.first()?.is_ascii_alphabetic();
            let value = if named { self.month()? } else { self.number()? };
            Some((value, named, if is_last { &[][..] } else { self.gap() }))
        };
        let ((a, first_named, gap), (b, second_named, second_gap), (c, false, _)) =
            (part(false)?, part(false)?, part(true)?)
        else {
            return None;
        };
        let by = [date(c, b, a), date(c, a, b), date(a, b, c)];
        let order = match (first_named, second_named) {
            (true, true) => return None,
            (true, false) => MonthFirst,
            (false, true) if a.1 == 4 || (told == Some(YearFirst) && c.1 == 2) => YearFirst,
            (false, true) => DayFirst,
            _ if gap != second_gap || !matches!(gap, b"-" | b"/" | b".") => return None,
            _ if a.1 == 4 => YearFirst,
            _ => match told {
                Some(order) => order,
                // 1.2.10 is as likely a version, and 10-12-14 a code.
                None if c.1 != 4 && gap != b"/" => return None,
                // No country puts the month first between points.
                None if gap == b"." => DayFirst,
                None => return Some(by),
            },
        };
        Some([by[order as usize]; 3])
    }

    fn time(&mut self) -> Option<NaiveTime> {
        let (mut hour, ..=2) = self.number()? else { return None };
        let mut pair = || self.skip(":").then(|| self.number().filter(|number| number.1 == 2));
        let (minute, second) = (pair()??.0, pair());
        let mut nanoseconds = 0;
        if second.is_some() && (self.skip(".") || self.skip(",")) {
            let (fraction, digits) = self.number()?;
            nanoseconds = fraction * 10_u32.pow(9 - digits as u32);
        }
        for (word, hours) in [(" AM", 0), (" PM", 12), ("AM", 0), ("PM", 12)] {
            if (1..=12).contains(&hour) && self.skip(word) {
                hour = hour % 12 + hours;
                break;
            }
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second.unwrap_or(Some((0, 2)))?.0, nanoseconds)
    }

    fn zone(&mut self) -> Option<i32> {
        self.skip(" ");
        if self.skip("Z") || self.skip("UTC") || self.skip("GMT") {
            return Some(0);
        }
        let sign = if self.skip("+") { 1 } else { self.skip("-").then_some(-1)? };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.skip(":") => (hours, self.number().filter(|number| number.1 == 2)?.0),
            (hours, 2) => (hours, 0),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then(|| sign * (hours * 3600 + minutes * 60) as i32)
    }
}

/// Each part comes with its length. A year of two digits lies in 1969 to 2068, as POSIX has it.
fn date(year: (u32, usize), month: (u32, usize), day: (u32, usize)) -> Option<NaiveDate> {
    let year = match year {
        (year, 4) => year,
        (year, 2) => year + if year < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    NaiveDate::from_ymd_opt(year as i32, month.0, day.0).filter(|_| month.1 <= 2 && day.1 <= 2)
}
