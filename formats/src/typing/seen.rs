//! What at least one of a column's values was, as bits.

pub(super) const TEXT: u32 = 1;
pub(super) const BOOLEAN: u32 = 1 << 1;
pub(super) const TIME: u32 = 1 << 2;
pub(super) const WHOLE: u32 = 1 << 3;
pub(super) const FRACTION: u32 = 1 << 4;
/// With an exponent, or NaN or infinite: no decimal holds it.
pub(super) const FLOATING: u32 = 1 << 5;
/// Whole, and too long for 64 bits.
pub(super) const HUGE: u32 = 1 << 6;
/// A double would lose some of its digits.
pub(super) const FINE: u32 = 1 << 7;
/// A number or a date only if the table declares it one: `007`.
pub(super) const AS_WRITTEN: u32 = 1 << 8;
/// No number if the decimal mark is a point.
pub(super) const NOT_POINT: u32 = 1 << 9;
pub(super) const NOT_COMMA: u32 = 1 << 10;
/// `1.234`, which is a number with either decimal mark.
pub(super) const LONE_POINT: u32 = 1 << 11;
pub(super) const LONE_COMMA: u32 = 1 << 12;
pub(super) const DATE: u32 = 1 << 13;
pub(super) const TIMESTAMP: u32 = 1 << 14;
pub(super) const ZONED: u32 = 1 << 15;
pub(super) const NANOSECONDS: u32 = 1 << 16;
/// Beyond the years that 64 bits of nanoseconds reach.
pub(super) const DISTANT: u32 = 1 << 17;
/// A date that differs with the order.
pub(super) const UNORDERED: u32 = 1 << 18;
/// No date in that one of the `ORDERS`.
pub(super) const NOT_ORDER: [u32; 3] = [1 << 19, 1 << 20, 1 << 21];
/// A word such as `NA`.
pub(super) const MISSING: u32 = 1 << 22;

pub(super) const LONE: u32 = LONE_POINT | LONE_COMMA;
pub(super) const NUMBER: u32 = WHOLE | FRACTION | FLOATING | HUGE | LONE;
pub(super) const MOMENT: u32 = DATE | TIMESTAMP | ZONED;
