//! Counts, sums and extremes over each row's frame, in a time that does not depend on the frame's size.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray},
    compute::{cast, kernels::numeric::div},
    datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type},
};
use datafusion::{common::internal_err, error::Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    Count,
    Sum,
    Average,
    Min,
    Max,
}

/// How many rows a frame has on each side of its own, as far as the partition goes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) before: usize,
    pub(super) after: usize,
}

impl Fold {
    pub(super) fn named(name: &str, argument: &DataType) -> Option<Self> {
        use DataType::{Date32, Decimal128, Float64, Int32, Int64};
        Some(match (name, argument) {
            ("count", _) => Self::Count,
            ("sum", Int64 | Float64 | Decimal128(..)) => Self::Sum,
            ("avg", Float64) => Self::Average,
            ("min", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Self::Min,
            ("max", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Self::Max,
            _ => return None,
        })
    }

    pub(super) fn over(
        self,
        reach: Reach,
        values: &ArrayRef,
        of: &[Range<usize>],
        kind: &DataType,
    ) -> Result<ArrayRef> {
        Ok(match (self, values.data_type()) {
            (Self::Count, _) => {
                let nulls = values.logical_nulls();
                let present =
                    (0..values.len()).map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).into());
                Self::Sum.frames::<Int64Type>(reach, &Int64Array::from_iter_values(present), of, &DataType::Int64)
            }
            (Self::Average, _) => {
                let counts = cast(&Self::Count.over(reach, values, of, kind)?, kind)?;
                div(&Self::Sum.over(reach, values, of, kind)?, &counts)?
            }
            (_, DataType::Int32) => self.frames::<Int32Type>(reach, values, of, kind),
            (_, DataType::Int64) => self.frames::<Int64Type>(reach, values, of, kind),
            (_, DataType::Date32) => self.frames::<Date32Type>(reach, values, of, kind),
            (_, DataType::Float64) => self.frames::<Float64Type>(reach, values, of, kind),
            (_, DataType::Decimal128(..)) => self.frames::<Decimal128Type>(reach, values, of, kind),
            (_, other) => return internal_err!("no window kernel takes {other}"),
        })
    }

    /// A frame is an older part, folded from each row to its end, and a newer part, folded as it grows.
    /// When the older runs out, the newer becomes it. No value is ever subtracted, so none is lost to rounding.
    fn frames<T: ArrowPrimitiveType>(
        self,
        reach: Reach,
        values: &dyn Array,
        partitions: &[Range<usize>],
        kind: &DataType,
    ) -> ArrayRef {
        let values = values.as_primitive::<T>();
        let value = |row| values.is_valid(row).then(|| values.value(row));
        let combine = |a: Option<T::Native>, b: Option<T::Native>| match (self, a.zip(b)) {
            (_, None) => a.or(b),
            (Self::Min | Self::Max, Some((a, b))) => Some(if b.is_lt(a) == (self == Self::Min) { b } else { a }),
            (_, Some((a, b))) => Some(a.add_wrapping(b)),
        };
        let (mut folded, mut older) = (PrimitiveArray::<T>::builder(values.len()), Vec::new());
        for partition in partitions {
            let (mut newer, mut end) = (None, partition.start);
            older.clear();
            for row in partition.clone() {
                if row - partition.start > reach.before {
                    if older.is_empty() {
                        (row - reach.before - 1..end).rev().fold(None, |later, row| {
                            older.push(combine(value(row), later));
                            older[older.len() - 1]
                        });
                        newer = None;
                    }
                    older.pop();
                }
                while end < partition.end && end <= row.saturating_add(reach.after) {
                    (newer, end) = (combine(newer, value(end)), end + 1);
                }
                folded.append_option(combine(older.last().copied().flatten(), newer));
            }
        }
        Arc::new(folded.finish().with_data_type(kind.clone()))
    }
}
