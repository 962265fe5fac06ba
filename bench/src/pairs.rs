//! Awkward tables, and queries over them that use every kernel.

use std::{fs::File, path::Path, sync::Arc};

use anyhow::Result;
use arrow::{
    array::{
        ArrayRef, Date32Array, Decimal128Array, FixedSizeListArray, Float32Array, Float64Array, Int32Array, Int64Array,
        ListArray, RecordBatch, StringArray, TimestampNanosecondArray, UInt8Array,
    },
    datatypes::{Float32Type, Float64Type},
};
use fastrand::Rng;
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

const EXTREMES: [f64; 10] =
    [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 1e29, -1e150, 1e-320, -0.0, 1e-170];

/// Mostly `usual` values, with some of the `rare` ones and some NULLs.
fn column<T: Clone>(rng: &mut Rng, rows: usize, rare: &[T], mut usual: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
    let value = |_| match rng.usize(..40) {
        0 => None,
        1 | 2 if !rare.is_empty() => rng.choice(rare).cloned(),
        _ => Some(usual(rng)),
    };
    (0..rows).map(value).collect()
}

/// Values lie on coarse grids, so many pairs tie or fall exactly on a limit.
pub fn table(rng: &mut Rng, rows: usize, dimension: usize) -> Result<RecordBatch> {
    let tenths = |rng: &mut Rng| f64::from(rng.i32(-30..30)) / 10.0;
    let whole = |value: f64| vec![Some(value); dimension];
    let mut rare_vectors: Vec<_> = EXTREMES.map(whole).into();
    rare_vectors.extend([
        whole(1.0),
        whole(1.0),
        whole(0.0),
        [None].into_iter().chain(whole(1.0)).take(dimension).collect(),
    ]);
    let vectors = |rng: &mut Rng| {
        column(rng, rows, &rare_vectors, |rng| {
            let (family, noise) = (rng.u64(..4), rng.choice([0.0, 0.1, 0.5, 2.0]).unwrap_or(0.0));
            let mut centre = Rng::with_seed(family);
            (0..dimension).map(|_| Some(tenths(&mut centre) + noise * tenths(rng))).collect()
        })
    };
    let narrow = |vector: Option<Vec<Option<f64>>>| Some(vector?.into_iter().map(|x| Some(x? as f32)));
    let singles = vectors(rng).into_iter().map(narrow);
    let doubles = vectors(rng);
    let prices = Decimal128Array::from(column(rng, rows, &[999_999_999_999], |rng| rng.i128(-300..300)));
    let floats =
        |rng: &mut Rng, scale: f64| Arc::new(Float64Array::from(column(rng, rows, &[], |rng| scale * tenths(rng))));
    let columns: [(&str, ArrayRef); 15] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("x", Arc::new(Float64Array::from(column(rng, rows, &EXTREMES, tenths)))),
        ("y", Arc::new(Float64Array::from(column(rng, rows, &EXTREMES, tenths)))),
        ("f", Arc::new(Float32Array::from(column(rng, rows, &EXTREMES.map(|x| x as f32), |rng| tenths(rng) as f32)))),
        ("lat", floats(rng, 29.0)),
        ("lon", floats(rng, 60.0)),
        ("i", Arc::new(Int32Array::from(column(rng, rows, &[i32::MIN, i32::MAX, 65_536], |rng| rng.i32(-50..50))))),
        (
            "n",
            Arc::new(Int64Array::from(column(rng, rows, &[i64::MIN, i64::MAX, 0], |rng| (1 << 60) + rng.i64(0..200)))),
        ),
        ("u", Arc::new(UInt8Array::from(column(rng, rows, &[], |rng| rng.u8(..))))),
        ("d", Arc::new(Date32Array::from(column(rng, rows, &[], |rng| rng.i32(20_000..20_100))))),
        (
            "t",
            Arc::new(TimestampNanosecondArray::from(column(rng, rows, &[], |rng| {
                (1_700_000_000 + rng.i64(0..100)) * 1_000_000_000
            }))),
        ),
        ("p", Arc::new(prices.with_precision_and_scale(12, 2)?)),
        ("s", Arc::new(StringArray::from(column(rng, rows, &[], |rng| rng.lowercase().to_string())))),
        ("v", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(singles, dimension as i32))),
        ("w", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(doubles))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Floats that do not repeat gain nothing from a dictionary.
pub fn write(file: &Path, rows: &RecordBatch, group_rows: usize) -> Result<()> {
    let properties =
        WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).set_dictionary_enabled(false);
    let mut writer = ArrowWriter::try_new(File::create(file)?, rows.schema(), Some(properties.build()))?;
    writer.write(rows)?;
    Ok(writer.close().map(drop)?)
}

const THETA: &str = "
    (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) <= 0.25
    sqrt(power(a.x - b.x, 2) + power(a.y - b.y, 2)) < 0.5
    power(power(a.x - b.x, 2) + power(a.y - b.y, 2), 0.5) BETWEEN 0.3 AND 0.5
    2 * 6371 * asin(sqrt(power(sin(radians(a.lat - b.lat) / 2), 2) + cos(radians(a.lat)) * cos(radians(b.lat)) * power(sin(radians(a.lon - b.lon) / 2), 2))) < 900
    degrees(acos(least(1, sin(radians(a.lat)) * sin(radians(b.lat)) + cos(radians(a.lat)) * cos(radians(b.lat)) * cos(radians(a.lon - b.lon))))) <= 5.8
    abs(atan2(a.y - b.y, a.x - b.x) - 0.5) < 0.05
    exp(-abs(a.x - b.x)) > 0.9 AND ln(abs(a.y - b.y)) < atan(a.x * b.x)
    floor(a.x - b.x) = ceil(a.y + b.y)
    greatest(a.x, b.x, a.y) - least(a.x, b.y) <= 0.2
    a.x / b.y > 10 OR a.x / b.y = -1
    NOT (a.x < b.x - 0.1 OR a.x > b.x + 0.1)
    a.x < b.x
    a.x * b.y - a.y * b.x >= 9 AND a.s < b.s
    abs(a.f - b.f) <= 0.1
    a.f * b.f + a.f = b.f
    sin(a.f + b.f) > 0.99
    a.i + b.i BETWEEN -2 AND 0
    a.i * b.i = a.i - b.i
    b.i > 0 AND (a.i + b.i) / b.i = 3
    a.n - b.n BETWEEN 0 AND 1
    a.n + b.n < 0
    a.u - b.u > b.u + a.u + a.u
    a.i + b.f < a.x - b.i - 80
    a.d - b.d BETWEEN 1 AND 3
    a.t BETWEEN b.t - INTERVAL '1 second' AND b.t + INTERVAL '2 seconds'
    a.d < b.d + INTERVAL '2 days' AND b.d < a.d + INTERVAL '1 day'
    abs(a.p - b.p) <= CAST(0.05 AS DECIMAL(4, 2))
    a.p * b.p > 7.5";

const SIMILAR: &str = "
    cosine_distance(a.v, b.v) < 0.01
    cosine_distance(a.v, b.w) <= 0
    1.5 < cosine_distance(b.w, a.w)
    1 - cosine_distance(a.v, b.v) >= 0.9 AND a.id < b.id
    inner_product(a.v, b.v) > 60
    inner_product(a.w, b.v) <= 0
    array_distance(a.v, b.v) <= 0
    array_distance(a.w, b.w) < 3 AND abs(a.x - b.x) < 1
    array_distance(a.v, b.w) > 25";

const NEAREST: &str = "
    SELECT a.id, b.id AS other, array_distance(a.v, b.v) AS d FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY array_distance(a.v, b.v), b.id) <= 3
    SELECT * FROM (SELECT b.id, cosine_distance(a.w, b.v) AS d, row_number() OVER (PARTITION BY b.id ORDER BY cosine_distance(a.w, b.v)) AS place FROM a CROSS JOIN b) WHERE place < 5
    SELECT a.id, inner_product(a.v, b.v) AS d FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY inner_product(a.v, b.v) DESC) <= 2
    SELECT a.id, b.id AS other FROM a, b QUALIFY rank() OVER (PARTITION BY a.id ORDER BY inner_product(a.w, b.w) DESC NULLS LAST) = 1
    SELECT a.id, b.id AS other FROM a, b QUALIFY rank() OVER (PARTITION BY a.id ORDER BY array_distance(a.w, b.w) DESC) <= 20
    SELECT a.id, b.id AS other FROM a, b QUALIFY row_number() OVER (PARTITION BY a.s ORDER BY cosine_distance(a.v, b.v), a.id, b.id) BETWEEN 2 AND 9
    SELECT a.id, b.id AS other FROM a JOIN a b ON a.id <> b.id AND b.i > a.i QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY array_distance(a.w, b.w), b.id) <= 4
    SELECT a.id, b.id AS other FROM a JOIN b ON cosine_distance(a.v, b.v) < 0.2 QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY cosine_distance(a.v, b.v), b.id) <= 4
    WITH pairs AS (SELECT a.id, b.id AS other, 1 - cosine_distance(a.v, b.v) AS likeness FROM a, b) SELECT * FROM pairs QUALIFY row_number() OVER (PARTITION BY id ORDER BY likeness DESC, other) <= 1000";

const FILTERS: &str = "
    SELECT id FROM a WHERE sin(x) * cos(y) > 0.5
    SELECT id FROM b WHERE 6371 * acos(sin(radians(lat)) * 0.6 + cos(radians(lat)) * 0.8 * cos(radians(lon))) < 3000 OR i = 7
    SELECT s FROM a GROUP BY s HAVING exp(avg(lat) / 10) < 1";

fn lines(text: &str) -> impl Iterator<Item = String> {
    text.trim().lines().map(|line| line.trim().to_owned())
}

fn joins(predicates: &str) -> Vec<String> {
    let inner = lines(predicates).map(|on| format!("SELECT a.id, b.id AS other FROM a JOIN b ON {on}"));
    let others = lines(predicates).take(1).flat_map(|on| {
        [["a", "b"], ["b", "a"]].into_iter().flat_map(move |[one, other]| {
            let exists = format!("EXISTS (SELECT 1 FROM {other} WHERE {on})");
            [
                format!("SELECT a.id, b.s, a.v[1] AS first FROM {one} LEFT JOIN {other} ON {on}"),
                format!("SELECT a.id, b.id AS other FROM {one} FULL JOIN {other} ON {on} AND a.i > 0"),
                format!("SELECT count(*) AS n FROM {one} JOIN {other} ON {on}"),
                format!("SELECT id FROM {one} WHERE {exists}"),
                format!("SELECT id FROM {one} WHERE NOT {exists}"),
                format!("SELECT id FROM {one} WHERE i > 20 OR {exists}"),
            ]
        })
    });
    inner.chain(others).collect()
}

/// Each kernel's name in the log, with queries over `a` and `b` that use it.
pub fn queries() -> [(&'static str, Vec<String>); 3] {
    let similar = joins(SIMILAR).into_iter().chain(lines(NEAREST)).collect();
    [("theta join", joins(THETA)), ("similarity join", similar), ("filter", lines(FILTERS).collect())]
}
