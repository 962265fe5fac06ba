//! ORC, whose splits are its stripes.

mod bridge;
mod tail;
mod times;

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, TimeUnit};
use arrow_of_orc::datatypes as theirs;
use orc_rust::{
    array_decoder::NaiveStripeDecoder,
    projection::ProjectionMask,
    reader::metadata::FileMetadata,
    schema::{NamedColumn, RootDataType},
    statistics::{ColumnStatistics, TypeStatistics},
    stripe::{Stripe, StripeMetadata},
};
use serde::{Deserialize, Serialize};

use self::{bridge::File, times::Times};
use crate::{
    Bounds, Error, Finding, Options, Result, Source, Split, Stretch, WINDOW_ROWS, Windows,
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
            let (metadata, _) = tail::read(source)?;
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
                    time.unit = *unit;
                }
            }
            let source = source.clone();
            Ok(decoder.map(move |batch| {
                let batch = batch.map_err(|cause| damaged(&*source, cause))?;
                let column = |(values, time): (&arrow_of_orc::array::ArrayRef, &mut Option<Times>)| {
                    let values = bridge::array(values).map_err(|cause| damaged(&*source, cause))?;
                    time.as_mut().map_or(Ok(values.clone()), |time| time.convert(&*source, &values))
                };
                Ok((batch.num_rows(), batch.columns().iter().zip(&mut times).map(column).collect::<Result<_>>()?))
            }))
        })
    }

    fn detected(&self) -> Vec<String> {
        Vec::new()
    }
}

fn open(source: &dyn Source, stripe: usize, positions: &[usize]) -> Result<(NaiveStripeDecoder, Vec<Option<Times>>)> {
    let (metadata, is_by_cpp) = tail::read(source)?;
    let (root, schema, stripe) = (metadata.root_data_type(), schema(&metadata), &metadata.stripe_metadatas()[stripe]);
    let decoder = |root: &RootDataType, schema: theirs::Schema| {
        let stripe = File::with(source, |file| Stripe::new(file, &metadata, root, stripe))?;
        NaiveStripeDecoder::new(stripe, Arc::new(schema), WINDOW_ROWS).map_err(|cause| damaged(source, cause))
    };
    let number = |position: &usize| root.children()[*position].data_type().column_index();
    let (mut fields, mut all_times) = (Vec::new(), Vec::new());
    for position in positions {
        let (mut field, mut times) = (schema.field(*position).clone(), None);
        if let theirs::DataType::Timestamp(unit, zone) = field.data_type().clone() {
            let unit = if unit == theirs::TimeUnit::Nanosecond { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            let is_early = times::may_be_early(stripe.column_statistics().get(number(position)));
            let whole = is_early.then(|| tail::as_integers(number(position))).flatten();
            let whole = whole.map(|root| decoder(&root, root.create_arrow_schema(&HashMap::new()))).transpose()?;
            (field, times) = (field.with_data_type(times::SECONDS), Some(Times { unit, zone, whole }));
        }
        let within = root.children()[*position].data_type().children_indices();
        if is_by_cpp && within.into_iter().any(|inner| times::is_early(stripe.column_statistics().get(inner))) {
            let cause = "has times before 1970 inside it, which its writer may have stored wrongly; use Parquet for it";
            return Err(Error::malformed(source, format!("column {} {cause}", field.name())));
        }
        fields.push(field);
        all_times.push(times);
    }
    let wanted = root.project(&ProjectionMask::roots(root, positions.iter().map(number)));
    Ok((decoder(&wanted, theirs::Schema::new(fields))?, all_times))
}

/// A timestamp is in nanoseconds only if statistics show that those reach all of its values.
fn schema(metadata: &FileMetadata) -> theirs::Schema {
    let field = |column: &NamedColumn| {
        let is_near = times::fit_nanoseconds(metadata.column_file_statistics().get(column.data_type().column_index()));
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
