//! Small tables with NULL, duplicate and skewed keys, in files that are clustered or shuffled.

use std::{fs::File, path::Path, sync::Arc};

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray};
use fastrand::Rng;
use parquet::{
    arrow::ArrowWriter,
    file::properties::{EnabledStatistics, WriterProperties},
};

/// Writes a table into `folder` and gives its rows. `id` is unique; `k` and `j` are keys; `n` is
/// a key of another width; `f` holds quarters, whose sums are exact in any order.
pub(super) fn write_table(rng: &mut Rng, seed: u64, folder: &Path) -> RecordBatch {
    let count = match rng.u8(0..12) {
        0 => 0,
        1 => rng.usize(1..4),
        _ => rng.usize(20..90),
    };
    let (domain, hot, nulls) = (rng.i64(8..60), rng.choice([0.0, 0.0, 0.5]).unwrap(), rng.choice([0.0, 0.1]).unwrap());
    let offset = rng.choice([0, 0, -10, 15]).unwrap();
    let key =
        |rng: &mut Rng| (rng.f64() >= nulls).then(|| if rng.f64() < hot { 7 } else { offset + rng.i64(0..domain) });
    let mut keys: Vec<_> = (0..count).map(|_| key(rng)).collect();
    match seed % 4 {
        0 => {}
        1 => keys.sort_by_key(|key| std::cmp::Reverse(*key)),
        _ => keys.sort(),
    }
    let words = ["", "x", "y", "a word of more than twelve bytes", "another of more than twelve", "é"];
    let columns: [(&str, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..count as i64))),
        ("k", Arc::new(Int64Array::from(keys))),
        ("j", Arc::new((0..count).map(|_| key(rng)).collect::<Int64Array>())),
        ("n", Arc::new((0..count).map(|_| key(rng).map(|key| key as i32 % 9)).collect::<Int32Array>())),
        (
            "s",
            Arc::new((0..count).map(|_| rng.choice(words).filter(|_| rng.f64() >= nulls)).collect::<StringViewArray>()),
        ),
        ("f", Arc::new((0..count).map(|_| key(rng).map(|key| key as f64 / 4.0)).collect::<Float64Array>())),
    ];
    let table =
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, name != "id"))).unwrap();

    std::fs::create_dir(folder).unwrap();
    let cut = rng.usize(0..=count);
    for (index, part) in [table.slice(0, cut), table.slice(cut, count - cut)].iter().enumerate() {
        let statistics = if rng.u8(0..10) == 0 { EnabledStatistics::None } else { EnabledStatistics::Page };
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(rng.usize(4..16)))
            .set_statistics_enabled(statistics);
        let file = File::create(folder.join(format!("{index}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(file, table.schema(), Some(properties.build())).unwrap();
        writer.write(part).unwrap();
        writer.close().unwrap();
    }
    table
}
