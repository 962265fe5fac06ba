//! The times of the week at which an agent may work.

use std::str::FromStr;

use jiff::civil::DateTime;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY_MINUTES: u32 = 24 * 60;

/// Such as `18:00-08:00`, `sat-sun` or `mon-fri 18:00-08:00`. Hours that pass midnight belong to
/// the day on which they begin.
#[derive(Clone, Debug)]
pub struct Hours {
    /// From Monday, with both ends included.
    days: (u32, u32),
    start_minute: u32,
    minutes: u32,
}

impl Hours {
    pub fn contain(&self, time: DateTime) -> bool {
        let minute = time.hour() as u32 * 60 + time.minute() as u32;
        let began_yesterday = minute < self.start_minute;
        let day = time.weekday().to_monday_zero_offset() as u32 + 7 - u32::from(began_yesterday);
        let (first, last) = self.days;
        (day - first) % 7 <= (last + 7 - first) % 7
            && (minute + DAY_MINUTES - self.start_minute) % DAY_MINUTES < self.minutes
    }
}

fn days(text: &str) -> Option<(u32, u32)> {
    let day = |name: &str| DAYS.iter().position(|day| day.eq_ignore_ascii_case(name)).map(|day| day as u32);
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    day(first).zip(day(last))
}

fn minute(text: &str) -> Option<u32> {
    let (hour, minute) = text.split_once(':')?;
    let (hour, minute) = (u32::from(hour.parse::<u8>().ok()?), u32::from(minute.parse::<u8>().ok()?));
    Some(hour * 60 + minute).filter(|&total| minute < 60 && total <= DAY_MINUTES)
}

impl FromStr for Hours {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (named, times) = match text.split_whitespace().collect::<Vec<_>>()[..] {
                [named, times] => (named, times),
                [times] if times.contains(':') => ("mon-sun", times),
                [named] => (named, "00:00-24:00"),
                _ => return None,
            };
            let (start, end) = times.split_once('-')?;
            let (start_minute, end) = (minute(start).filter(|&start| start < DAY_MINUTES)?, minute(end)?);
            let minutes = if end > start_minute { end - start_minute } else { end + DAY_MINUTES - start_minute };
            Some(Self { days: days(named)?, start_minute, minutes })
        };
        parse().ok_or("hours look like 18:00-08:00, sat-sun or 'mon-fri 18:00-08:00'")
    }
}
