//! Timestamp columns. They are decoded as decimal seconds, since no unit of the library's takes every value.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int64Array},
    compute::cast,
    datatypes::{DataType, Decimal128Type, TimeUnit},
};
use arrow_of_orc::{array::AsArray as _, datatypes as theirs};
use orc_rust::{
    array_decoder::NaiveStripeDecoder,
    statistics::{ColumnStatistics, TypeStatistics},
};

use crate::{Error, Result, Source, typed::damaged};

pub(super) const SECONDS: theirs::DataType = theirs::DataType::Decimal128(38, 9);
/// ORC counts from the start of 2015.
const EPOCH_SECONDS: i128 = 1_420_070_400;
const SECOND: i128 = 1_000_000_000;

pub(super) struct Times {
    pub(super) unit: TimeUnit,
    pub(super) zone: Option<Arc<str>>,
    /// Gives the column's whole seconds alone, if a time [`may_be_early`].
    pub(super) whole: Option<NaiveStripeDecoder>,
}

/// The least and the greatest, in milliseconds. The library gives 0 for one that is absent.
fn extent(statistics: Option<&ColumnStatistics>) -> Option<[i64; 4]> {
    match *statistics?.type_statistics()? {
        TypeStatistics::Timestamp { min, max, min_utc, max_utc } => Some([min_utc, max_utc, min, max]),
        _ => None,
    }
}

pub(super) fn fit_nanoseconds(statistics: Option<&ColumnStatistics>) -> bool {
    /// Short of their reach by more than any time zone.
    const REACH_MS: u64 = i64::MAX as u64 / 1_000_000 - 2 * 86_400_000;
    extent(statistics).is_some_and(|times| times.iter().all(|time| time.unsigned_abs() < REACH_MS))
}

pub(super) fn may_be_early(statistics: Option<&ColumnStatistics>) -> bool {
    extent(statistics).is_none_or(|[least, ..]| least <= 0)
}

pub(super) fn is_early(statistics: Option<&ColumnStatistics>) -> bool {
    extent(statistics).is_some_and(|[least, ..]| least < 0)
}

impl Times {
    /// Takes each batch of the column in turn.
    pub(super) fn convert(&mut self, source: &dyn Source, seconds: &ArrayRef) -> Result<ArrayRef> {
        let nanoseconds = match self.unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        };
        let whole = self.whole.as_mut().and_then(Iterator::next).transpose().map_err(|it| damaged(source, it))?;
        let whole = whole.as_ref().map(|batch| batch.column(0).as_primitive::<theirs::Int64Type>().values());
        let seconds = AsArray::as_primitive::<Decimal128Type>(seconds);
        let count = |(row, &time): (usize, &i128)| {
            i64::try_from(whole.map_or(time, |whole| mend(time, whole[row])).div_euclid(nanoseconds))
        };
        let counts = seconds.values().iter().enumerate().map(count).collect::<Result<Vec<_>, _>>().map_err(|_| {
            Error::malformed(source, "a time is out of reach of nanoseconds; declare its column as TIMESTAMP(6)")
        })?;
        let counts = Int64Array::new(counts.into(), arrow::array::Array::nulls(seconds).cloned());
        cast(&counts, &DataType::Timestamp(self.unit, self.zone.clone())).map_err(|cause| damaged(source, cause))
    }
}

/// Arrow's writer gives a time before 1970 a negative fraction, which the library takes as unsigned.
/// That adds one of three powers of two, by how many zeros the fraction ends in, and takes a second off.
fn mend(time: i128, whole: i64) -> i128 {
    let whole = i128::from(whole) + EPOCH_SECONDS;
    let added =
        [1 << 61, 1 << 63, 1 << 64].into_iter().find(|added| (time - whole * SECOND - added).abs() < 3 * SECOND);
    added.map_or(time, |added| time - added + if whole < 0 { SECOND } else { 0 })
}
