//! The ways in which numbers are written.

use std::borrow::Cow;

/// A double tells apart all numbers of this many digits.
pub(super) const EXACT_DIGITS: usize = 15;
/// What may stand between thousands, beside the point or comma that is not the decimal mark.
const SPACERS: [&str; 5] = ["\u{a0}", "\u{202f}", "'", "\u{2019}", " "];

/// A number in any form, taken apart at a given decimal mark.
pub(super) struct Numeral<'a> {
    /// As [`Self::plain`], where it was written so.
    written: Option<&'a [u8]>,
    negative: bool,
    /// With whatever stands between its thousands.
    pub(super) whole: &'a [u8],
    pub(super) fraction: Option<&'a [u8]>,
    /// With its `e`.
    pub(super) exponent: &'a [u8],
}

impl<'a> Numeral<'a> {
    pub(super) fn parse(text: &'a [u8], decimal_comma: bool) -> Option<Self> {
        let (mark, other) = if decimal_comma { (b',', ".") } else { (b'.', ",") };
        let (negative, rest) = match text {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, rest),
            _ => (false, text.strip_prefix(b"+").unwrap_or(text)),
        };
        let (rest, exponent) = rest.split_at(rest.iter().position(|byte| byte | 0x20 == b'e').unwrap_or(rest.len()));
        let (whole, fraction) = match rest.iter().position(|&byte| byte == mark) {
            Some(at) => (&rest[..at], Some(&rest[at + 1..])),
            None => (rest, None),
        };
        let is_exponent = match exponent {
            [] => true,
            [_, b'+' | b'-', digits @ ..] | [_, digits @ ..] => !digits.is_empty() && are_digits(digits),
        };
        if !is_exponent || !fraction.is_none_or(are_digits) || whole.len() + fraction.map_or(0, <[u8]>::len) == 0 {
            return None;
        }
        let is_plain = are_digits(whole);
        let is_grouped = |spacer: &str| {
            let first = whole.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let mut groups = whole[first..].chunks(spacer.len() + 3);
            // With no fraction, these are as likely a telephone number or a network address.
            let is_other = fraction.is_none() && (spacer == " " || (spacer == "." && groups.len() == 3));
            ((1..=3).contains(&first) && whole[0] != b'0' && exponent.is_empty() && !is_other)
                && groups
                    .all(|group| group.strip_prefix(spacer.as_bytes()).is_some_and(|g| g.len() == 3 && are_digits(g)))
        };
        let written = (is_plain && !decimal_comma && text[0].is_ascii()).then_some(text);
        (is_plain || is_grouped(other) || SPACERS.into_iter().any(is_grouped)).then_some(Self {
            written,
            negative,
            whole,
            fraction,
            exponent,
        })
    }

    /// Just digits on both sides of a point, with any minus.
    pub(super) fn pointed(text: &'a [u8]) -> Option<Self> {
        let rest = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let fraction = rest.strip_prefix(b".").filter(|digits| !whole.is_empty() && are_digits(digits));
        fraction.map(|_| Self { written: Some(text), negative: text[0] == b'-', whole, fraction, exponent: &[] })
    }

    /// With a decimal point and nothing between thousands.
    pub(super) fn plain(&self) -> Cow<'a, [u8]> {
        if let Some(written) = self.written {
            return written.into();
        }
        let mut plain = if self.negative { vec![b'-'] } else { Vec::new() };
        plain.extend(self.whole.iter().filter(|byte| byte.is_ascii_digit()));
        if let Some(fraction) = self.fraction {
            plain.push(b'.');
            plain.extend(fraction);
        }
        plain.extend(self.exponent);
        plain.into()
    }

    /// Whether the nearest double would be written with these digits, at its shortest or at this length.
    pub(super) fn is_double(&self) -> bool {
        let plain = self.plain();
        let Ok(double) = lexical_core::parse::<f64>(&plain) else { return false };
        let mut buffer = [0; lexical_core::BUFFER_SIZE];
        let shortest = lexical_core::write(double, &mut buffer);
        if *shortest == *plain {
            return true;
        }
        let count = significant(&plain).count();
        if !double.is_finite() || (double == 0.0 && count > 0) {
            return false;
        }
        // An exponent marks a measurement, whose digits past a double's are noise.
        if count <= EXACT_DIGITS || !self.exponent.is_empty() {
            return true;
        }
        significant(shortest).eq(significant(&plain))
            || significant(format!("{double:.*e}", (count - 1).min(800)).as_bytes()).eq(significant(&plain))
    }
}

/// The digits from the first to the last that is not zero.
fn significant(plain: &[u8]) -> impl Iterator<Item = &u8> {
    let digits = plain.split(|byte| byte | 0x20 == b'e').next().unwrap_or_default();
    let counts = |byte: &u8| matches!(byte, b'1'..=b'9');
    let (first, last) = (digits.iter().position(counts), digits.iter().rposition(counts));
    first.zip(last).map_or(&[][..], |(first, last)| &digits[first..=last]).iter().filter(|byte| **byte != b'.')
}

fn are_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

/// NaN or an infinity.
pub(super) fn unbounded(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" | b"NAN" | b"-nan" => Some(f64::NAN),
        [b'-', word @ ..] if is_infinity(word) => Some(f64::NEG_INFINITY),
        [b'+', word @ ..] | word => is_infinity(word).then_some(f64::INFINITY),
    }
}

fn is_infinity(word: &[u8]) -> bool {
    word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"infinity")
}
