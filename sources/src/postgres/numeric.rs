//! PostgreSQL's `numeric`, which it sends as digits in base 10,000.

use super::decode::{Fault, Raw};

const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;

pub(super) struct Numeric<'a> {
    /// The power of 10,000 of the first digit.
    weight: i32,
    sign: u16,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    pub(super) fn read(mut raw: Raw<'a>) -> Result<Self, Fault> {
        let [_count, weight, sign, _scale] = [raw.take()?, raw.take()?, raw.take()?, raw.take()?];
        Ok(Self {
            weight: i16::from_be_bytes(weight).into(),
            sign: u16::from_be_bytes(sign),
            digits: raw.0.as_chunks().0,
        })
    }

    /// The value times ten to the `scale`. Only a sum can be too large, and it wraps round as DataFusion's does.
    pub(super) fn scaled(&self, scale: i8) -> Result<i128, Fault> {
        if self.special().is_some() {
            return Err(Fault::Misfit(self.text()));
        }
        let mut total = 0_i128;
        for (digit, place) in self.digits().zip(0..) {
            let power = 4 * (self.weight - place) + i32::from(scale);
            let part = match (i128::from(digit), power.unsigned_abs()) {
                (digit, zeros) if power >= 0 => digit.wrapping_mul(10_i128.wrapping_pow(zeros)),
                (_, zeros @ ..4) if digit % 10_u16.pow(zeros) == 0 => (digit / 10_u16.pow(zeros)).into(),
                _ => return Err(Fault::Misfit(self.text())),
            };
            total = total.wrapping_add(part);
        }
        Ok(if self.sign == NEGATIVE { total.wrapping_neg() } else { total })
    }

    /// The nearest double, unless that would change digits before the point, as it would a long serial number's.
    pub(super) fn float(&self) -> Result<f64, Fault> {
        const ALL_WHOLE_NUMBERS: f64 = (1_u64 << 53) as f64;
        let text = self.text();
        let value: f64 = text.parse().map_err(|_| Fault::OtherType)?;
        let fits = self.special().is_some() || value.abs() < ALL_WHOLE_NUMBERS || value.to_string() == text;
        if fits { Ok(value) } else { Err(Fault::Misfit(text)) }
    }

    fn digits(&self) -> impl Iterator<Item = u16> {
        self.digits.iter().map(|&digit| u16::from_be_bytes(digit))
    }

    fn special(&self) -> Option<&'static str> {
        match self.sign {
            NAN => Some("NaN"),
            INFINITY => Some("Infinity"),
            NEGATIVE_INFINITY => Some("-Infinity"),
            _ => None,
        }
    }

    fn text(&self) -> String {
        if let Some(special) = self.special() {
            return special.to_owned();
        }
        let digit = |power: i32| {
            let stored = usize::try_from(self.weight - power).ok().and_then(|place| self.digits.get(place));
            format!("{:04}", stored.map_or(0, |&digit| u16::from_be_bytes(digit)))
        };
        let whole: String = (0..=self.weight).rev().map(digit).collect();
        let fraction: String = (self.weight + 1 - self.digits.len() as i32..0).rev().map(digit).collect();
        let sign = if self.sign == NEGATIVE { "-" } else { "" };
        let text = format!("{sign}{:0>1}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        text.trim_end_matches('.').to_owned()
    }
}
