//! Reads a column of lists as vectors, each a length and a direction.

use std::{ops::Range, sync::OnceLock};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::{NullBuffer, ScalarBuffer},
    compute::cast,
    datatypes::{DataType, Float32Type, Float64Type},
    error::ArrowError,
};

use crate::{kernel::Class, simd::widest};

/// Lengths that are not 0 lie within this factor of 1, so that their products fit single precision.
const MOST_LENGTH: f64 = (1u64 << 50) as f64;
const SAMPLED_ROWS: usize = 63;

pub(super) struct Vectors {
    values: Values,
    value_nulls: Option<NullBuffer>,
    /// `None` for a list that is NULL.
    spans: Vec<Option<Range<usize>>>,
}

enum Values {
    Single(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
}

/// Where vectors are measured from. The first vectors seen settle it, and with it the dimension.
#[derive(Default)]
pub(super) struct Origin(OnceLock<Vec<f64>>);

impl Origin {
    pub(super) fn get(&self) -> &[f64] {
        self.0.get().map_or(&[], Vec::as_slice)
    }

    /// Errors grow with lengths, so where any origin will do, it is put `amid` the vectors.
    pub(super) fn settle(&self, vectors: &Vectors, amid: bool) {
        let spans = || vectors.spans.iter().flatten().filter(|span| !span.is_empty());
        let Some(dimension) = spans().next().map(Range::len) else { return };
        let starts =
            || spans().filter(|span| amid && span.len() == dimension).take(SAMPLED_ROWS).map(|span| span.start);
        let median = |place: usize| {
            let mut values: Vec<_> =
                starts().map(|start| vectors.value(start + place)).filter(|x| x.is_finite()).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        self.0.get_or_init(|| (0..dimension).map(median).collect());
    }
}

impl Vectors {
    pub(super) fn read(lists: &ArrayRef) -> Result<Self, ArrowError> {
        let (values, starts): (_, Vec<usize>) = match lists.data_type() {
            DataType::List(_) => {
                let lists = lists.as_list::<i32>();
                (lists.values(), lists.offsets().iter().map(|&start| start as usize).collect())
            }
            DataType::LargeList(_) => {
                let lists = lists.as_list::<i64>();
                (lists.values(), lists.offsets().iter().map(|&start| start as usize).collect())
            }
            &DataType::FixedSizeList(_, size) => {
                (lists.as_fixed_size_list().values(), (0..=lists.len()).map(|row| row * size as usize).collect())
            }
            other => return Err(ArrowError::InvalidArgumentError(format!("{other} is not a list"))),
        };
        let spans = (0..lists.len()).map(|row| lists.is_valid(row).then(|| starts[row]..starts[row + 1])).collect();
        let value_nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let values = match values.as_primitive_opt::<Float32Type>() {
            Some(singles) => Values::Single(singles.values().clone()),
            None => Values::Double(cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone()),
        };
        Ok(Self { values, value_nulls, spans })
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    fn value(&self, place: usize) -> f64 {
        match &self.values {
            Values::Single(values) => values[place].into(),
            Values::Double(values) => values[place],
        }
    }

    /// A row's distance from the origin, or why it has none that kernels can use.
    pub(super) fn length(&self, row: usize, origin: &[f64]) -> Result<f64, Class> {
        let span = self.spans[row].clone().ok_or(Class::Null)?;
        if span.len() != origin.len() || span.is_empty() {
            return Err(Class::Odd);
        }
        if self.value_nulls.as_ref().is_some_and(|nulls| nulls.slice(span.start, span.len()).null_count() > 0) {
            return Err(Class::Null);
        }
        let length = match &self.values {
            Values::Single(values) => length(&values[span.clone()], origin),
            Values::Double(values) => length(&values[span.clone()], origin),
        };
        let is_zero = || span.zip(origin).all(|(place, &origin)| self.value(place) == origin);
        ((1.0 / MOST_LENGTH..MOST_LENGTH).contains(&length) || is_zero()).then_some(length).ok_or(Class::Odd)
    }

    /// Writes a regular row's offset from the origin, times `scale`.
    pub(super) fn write(&self, row: usize, origin: &[f64], scale: f64, to: &mut [f32]) {
        let span = self.spans[row].clone().unwrap_or_default();
        match &self.values {
            Values::Single(values) => write(&values[span], origin, scale, to),
            Values::Double(values) => write(&values[span], origin, scale, to),
        }
    }
}

fn length<T: Copy + Into<f64>>(values: &[T], origin: &[f64]) -> f64 {
    const LANES: usize = 16;
    let square = |value: T, origin: f64| (value.into() - origin) * (value.into() - origin);
    let ((values, last_values), (origin, last_origin)) = (values.as_chunks::<LANES>(), origin.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    widest(
        #[inline(always)]
        || {
            for (values, origin) in values.iter().zip(origin) {
                (0..LANES).for_each(|lane| sums[lane] += square(values[lane], origin[lane]));
            }
        },
    );
    let last = last_values.iter().zip(last_origin).map(|(&value, &origin)| square(value, origin));
    sums.into_iter().chain(last).sum::<f64>().sqrt()
}

fn write<T: Copy + Into<f64>>(values: &[T], origin: &[f64], scale: f64, to: &mut [f32]) {
    widest(
        #[inline(always)]
        || {
            for ((to, &value), origin) in to.iter_mut().zip(values).zip(origin) {
                *to = ((value.into() - origin) * scale) as f32;
            }
        },
    );
}
