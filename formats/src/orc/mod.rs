//! ORC, whose splits are its stripes.

mod bridge;
mod tail;

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit},
};
use arrow_of_orc::datatypes as theirs;
use orc_rust::{
    array_decoder::NaiveStripeDecoder,
    projection::ProjectionMask,
    reader::metadata::FileMetadata,
    statistics::{ColumnStatistics, TypeStatistics},
    stripe::{Stripe, StripeMetadata},
};
use serde::{Deserialize, Serialize};

use self::bridge::File;
use crate::{
    Bounds, Finding, Options, Result, Source, Split, Stretch, WINDOW_ROWS, Windows,
    layout::Reader,
    reading::Wanted,
    typed::{self, damaged, guarded},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Head;

impl Reader for Head {
    fn examine(&self, source: &Arc<dyn Source>, _: &Options, _: &Stretch) -> Result<Finding> {
        let source = &**source;
        let whole = Finding { bytes: Some(0..source.size()), ..Finding::default() };
        if source.size() == 0 {
            return Ok(whole);
        }
        guarded(source, || {
            let metadata = tail::read(source)?;
            let columns = metadata.root_data_type().children();
            let split = |(index, stripe): (usize, &StripeMetadata)| {
                let end = stripe.footer_offset().saturating_add(stripe.footer_length());
                if stripe.offset() > end || end > source.size() {
                    return Err(damaged(source, "a stripe lies outside it"));
                }
                let rows = stripe.number_of_rows();
                let statistics = columns.iter().map(|it| stripe.column_statistics().get(it.data_type().column_index()));
                let bounds = statistics.map(|statistics| bounds(statistics?, rows)).collect();
                Ok(Split { bytes: stripe.offset()..end, index: index as u64, rows, bounds, ..Split::default() })
            };
            let splits: Vec<_> = metadata.stripe_metadatas().iter().enumerate().map(split).collect::<Result<_>>()?;
            if splits.iter().map(|split| u128::from(split.rows)).sum::<u128>() != metadata.number_of_rows().into() {
                return Err(damaged(source, "its counts of rows disagree"));
            }
            let schema = bridge::schema(&schema(&metadata)).map_err(|cause| damaged(source, cause))?;
            Ok(Finding { columns: typed::columns(&schema), splits, ..whole })
        })
    }

    fn read(&self, source: &Arc<dyn Source>, _: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows> {
        let types: HashMap<_, _> = wanted.iter().map(|column| (column.position, column.data_type.clone())).collect();
        typed::windows(source, split, wanted, |positions| {
            let (decoder, mut times) = open(&**source, split.index as usize, positions)?;
            for (time, position) in times.iter_mut().zip(positions) {
                if let (Some(time), DataType::Timestamp(unit, _)) = (time, &types[position]) {
                    time.0 = *unit;
                }
            }
            let source = source.clone();
            Ok(decoder.map(move |batch| {
                let batch = batch.map_err(|cause| damaged(&*source, cause))?;
                let column = |(values, time): (&arrow_of_orc::array::ArrayRef, &Option<Time>)| {
                    let values = bridge::array(values).map_err(|cause| damaged(&*source, cause))?;
                    time.as_ref().map_or(Ok(values.clone()), |time| timestamps(&*source, &values, time))
                };
                Ok((batch.num_rows(), batch.columns().iter().zip(&times).map(column).collect::<Result<_>>()?))
            }))
        })
    }

    fn detected(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A timestamp's unit and zone.
type Time = (TimeUnit, Option<Arc<str>>);

/// Timestamps are decoded as decimal seconds, since no unit of the library's takes every value.
fn open(source: &dyn Source, stripe: usize, positions: &[usize]) -> Result<(NaiveStripeDecoder, Vec<Option<Time>>)> {
    let metadata = tail::read(source)?;
    let (root, schema) = (metadata.root_data_type(), schema(&metadata));
    let mask = ProjectionMask::roots(root, positions.iter().map(|&at| root.children()[at].data_type().column_index()));
    let field = |&at: &usize| match schema.field(at).data_type() {
        theirs::DataType::Timestamp(unit, zone) => {
            let unit = if *unit == theirs::TimeUnit::Nanosecond { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            (schema.field(at).clone().with_data_type(theirs::DataType::Decimal128(38, 9)), Some((unit, zone.clone())))
        }
        _ => (schema.field(at).clone(), None),
    };
    let (fields, times): (Vec<_>, _) = positions.iter().map(field).unzip();
    let stripe = &metadata.stripe_metadatas()[stripe];
    let stripe = File::with(source, |file| Stripe::new(file, &metadata, &root.project(&mask), stripe))?;
    let decoder = NaiveStripeDecoder::new(stripe, Arc::new(theirs::Schema::new(fields)), WINDOW_ROWS);
    Ok((decoder.map_err(|cause| damaged(source, cause))?, times))
}

/// A timestamp is in nanoseconds only if statistics show that those reach all of its values.
fn schema(metadata: &FileMetadata) -> theirs::Schema {
    /// Short of their reach by more than any time zone.
    const REACH_MS: u64 = i64::MAX as u64 / 1_000_000 - 2 * 86_400_000;
    let field = |column: &orc_rust::schema::NamedColumn| {
        let statistics = metadata.column_file_statistics().get(column.data_type().column_index());
        let is_near = statistics.is_some_and(|statistics| match statistics.type_statistics() {
            Some(&TypeStatistics::Timestamp { min, max, min_utc, max_utc }) => {
                [min, max, min_utc, max_utc].iter().all(|time| time.unsigned_abs() < REACH_MS)
            }
            _ => false,
        });
        let kind = match column.data_type().to_arrow_data_type() {
            theirs::DataType::Timestamp(_, zone) if !is_near => {
                theirs::DataType::Timestamp(theirs::TimeUnit::Microsecond, zone)
            }
            kind => kind,
        };
        // The C data interface ends a name at a NUL.
        theirs::Field::new(column.name().replace('\0', " "), kind, true)
    };
    theirs::Schema::new(metadata.root_data_type().children().iter().map(field).collect::<Vec<_>>())
}

fn timestamps(source: &dyn Source, seconds: &ArrayRef, (unit, zone): &Time) -> Result<ArrayRef> {
    let nanoseconds = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    let seconds = seconds.as_primitive::<Decimal128Type>();
    let counts =
        seconds.try_unary::<_, Int64Type, _>(|time| i64::try_from(time.div_euclid(nanoseconds))).map_err(|_| {
            crate::Error::malformed(source, "a time is out of reach of nanoseconds; declare its column as TIMESTAMP(6)")
        })?;
    cast(&counts, &DataType::Timestamp(*unit, zone.clone())).map_err(|cause| damaged(source, cause))
}

fn bounds(statistics: &ColumnStatistics, rows: u64) -> Option<Bounds> {
    let (dates, least, greatest) = match *statistics.type_statistics()? {
        TypeStatistics::Integer { min, max, .. } => (false, min, max),
        TypeStatistics::Date { min, max } => (true, min.into(), max.into()),
        _ => return None,
    };
    // The library gives 0 for a bound that is absent, and old writers never say that there is a NULL.
    let may_hold_null = statistics.has_null() || statistics.number_of_values() != rows;
    (least <= greatest && (least, greatest) != (0, 0)).then_some(Bounds { dates, least, greatest, may_hold_null })
}
