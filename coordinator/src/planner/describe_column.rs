//! Reads from a table's survey how many values a column has and whether it is clustered.

use arrow::{
    array::{Array, Int64Array},
    compute::{max, min},
    datatypes::DataType,
};
use gleaner_operators::{as_integers, is_integer, scan::files};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::Bounds;

use super::{estimate::ColumnEstimate, input::Span};
use crate::catalog::Table;

/// How many other splits may begin inside a split's keys, on average, in a clustered column.
const MOST_OVERLAP: f64 = 1.5;

/// The bytes of one value, as Arrow.
pub(super) fn width(table: &Table, column: usize) -> f64 {
    const VIEW_BYTES: f64 = 16.0;
    let field = table.schema.field(column);
    let kind = field.data_type();
    let bytes: f64 = match table.encoding {
        Encoding::Parquet if !kind.is_primitive() && *kind != DataType::Boolean => table.decoded_bytes(column),
        Encoding::Files if field.name() == files::CONTENT => table.bytes(),
        _ => return ColumnEstimate::unknown(kind, 0.0).width,
    };
    let length = bytes / table.rows().max(1.0);
    VIEW_BYTES + if length > 12.0 { length } else { 0.0 }
}

/// Also gives the keys of each of `splits`, if the files are clustered on the column.
pub(super) fn describe_column(
    table: &Table,
    position: usize,
    bounds: Option<&Bounds>,
    splits: &[usize],
) -> (ColumnEstimate, Option<Vec<Span>>) {
    let (field, rows) = (table.schema.field(position), table.rows());
    let mut column = ColumnEstimate::unknown(field.data_type(), rows);
    column.width = width(table, position);
    column.domain = table.few_values(position).map_or(column.domain, |few| few.min(column.domain));

    let Some(bounds) = bounds else { return (column, None) };
    let integers = |values| is_integer(field.data_type()).then(|| as_integers(values).ok()).flatten();
    let (Some(mins), Some(maxes)) = (integers(&bounds.min), integers(&bounds.max)) else { return (column, None) };
    if let (Some(min), Some(max)) = (min(&mins), max(&maxes)) {
        let range = max.abs_diff(min) as f64 + 1.0;
        column.dense = range <= rows;
        column.domain = if column.dense { range } else { column.domain };
    }
    let span = |&split: &usize| {
        let nulls = bounds.nulls.is_valid(split).then(|| bounds.nulls.value(split));
        let bound = |values: &Int64Array, unknown| if values.is_valid(split) { values.value(split) } else { unknown };
        let keys = (nulls != Some(table.splits[split].rows)).then(|| (bound(&mins, i64::MIN), bound(&maxes, i64::MAX)));
        Span { keys, null: nulls != Some(0) }
    };
    let spans = Some(splits.iter().map(span).collect::<Vec<_>>())
        .filter(|spans| table.encoding != Encoding::Files && is_clustered(spans));
    column.clustered = spans.is_some();
    (column, spans)
}

/// Whether key ranges would be many, and would read each split about once.
fn is_clustered(spans: &[Span]) -> bool {
    let keys = || spans.iter().filter_map(|span| span.keys);
    let mut starts: Vec<_> = keys().map(|(min, _)| min).collect();
    starts.sort_unstable();
    starts.dedup();
    let inside =
        |(min, max)| starts.partition_point(|&s| s <= max).saturating_sub(starts.partition_point(|&s| s <= min));
    let overlap = keys().map(inside).sum::<usize>() as f64 / spans.len() as f64;
    // One range reads every split that may hold a NULL.
    let with_nulls = spans.iter().filter(|span| span.null).count();
    starts.len() >= spans.len().div_ceil(2).max(2) && overlap <= MOST_OVERLAP && with_nulls <= (spans.len() / 4).max(1)
}
