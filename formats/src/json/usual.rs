//! Passes over the usual values a word at a time. Calling the parser for each took half of a scan.

const ONES: u64 = u64::MAX / 255;
const TOPS: u64 = ONES * 0x80;

/// Where a string with no escape or a number with no exponent ends. `None` leaves the value to the parser.
#[inline(always)]
pub(super) fn end(text: &[u8], at: usize) -> Option<usize> {
    match *text.get(at)? {
        b'"' => {
            let is_special = |word| below(word, b' ') | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
            find(text, at + 1, is_special).filter(|&end| text[end] == b'"').map(|end| end + 1)
        }
        first => {
            let start = at + usize::from(first == b'-');
            let mut end = digits(text, start).filter(|&end| end == start + 1 || text[start] != b'0')?;
            if text[end] == b'.' {
                end = digits(text, end + 1)?;
            }
            matches!(text[end], b',' | b'}' | b']' | b'\n').then_some(end)
        }
    }
}

/// The end of one or more.
#[inline(always)]
fn digits(text: &[u8], at: usize) -> Option<usize> {
    let is_other = |word: u64| {
        let values = word ^ (ONES * u64::from(b'0'));
        (values.wrapping_add(ONES * (0x80 - 10)) | values) & TOPS
    };
    find(text, at, is_other).filter(|&end| end > at)
}

/// Marks the first byte that is less than `limit`, and perhaps later ones.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOPS
}

#[inline(always)]
fn find(text: &[u8], mut at: usize, mark: impl Fn(u64) -> u64) -> Option<usize> {
    loop {
        let marks = mark(u64::from_le_bytes(*text.get(at..)?.first_chunk()?));
        if marks != 0 {
            return Some(at + marks.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
}

/// As `starts_with`, but with no call for the lengths that keys most often have.
#[inline(always)]
pub(super) fn begins(text: &[u8], lead: &[u8]) -> bool {
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    text.get(..lead.len()).is_some_and(|text| match lead.len() {
        4..8 => ends_match::<4>(text, lead),
        8..16 => ends_match::<8>(text, lead),
        16..=32 => ends_match::<16>(text, lead),
        _ => text == lead,
    })
}
