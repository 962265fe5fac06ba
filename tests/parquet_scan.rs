//! Gleaner's Parquet scan gives back what was written, whatever the writer's settings.

use std::{fs::File, sync::Arc};

use arrow::{
    array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray},
    compute::cast,
    datatypes::DataType,
    ipc::reader::FileReader,
};
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use gleaner_bench::lab::output;
use parquet::{
    arrow::ArrowWriter,
    basic::Compression,
    file::properties::{WriterProperties, WriterVersion},
};

use crate::{fixtures::local, tiling::rows};

const QUERIES: [&str; 11] = [
    "SELECT * FROM t",
    "SELECT * FROM t WHERE id % 4001 = 17",
    "SELECT id, text, wide FROM t WHERE text LIKE '%é1%' AND small > 3",
    "SELECT id, list FROM t WHERE text IS NULL OR day < DATE '1970-01-04'",
    "SELECT id, money FROM t WHERE id BETWEEN 9000 AND 17000 AND coalesce(small, 2) = 2 AND big <> small",
    "SELECT id FROM t WHERE real > 1e9",
    // So much work for each row that row groups are cut.
    "SELECT a.id, a.flag, a.text, b.id FROM t a JOIN t b ON a.id + b.id = 17 * b.id AND a.id * b.id % 1009 < 9 AND b.id < 4000",
    // Sort keys whose differing bytes fit in one number, and keys whose bytes do not.
    "SELECT id, list FROM t ORDER BY money DESC NULLS FIRST, id",
    "SELECT id FROM t ORDER BY text, real DESC, wide, id",
    // Partitions that span batches, and then one too large for the window kernels.
    "SELECT id, sum(big) OVER (PARTITION BY id / 700 ORDER BY small) FROM t",
    "SELECT id, rank() OVER (PARTITION BY least(id / 9, 50) ORDER BY small) FROM t",
];

fn table(rng: &mut Rng) -> RecordBatch {
    let count = rng.usize(18_000..30_000);
    let (nulls, spread) = (rng.choice([0.0, 0.01, 0.9]).unwrap(), rng.choice([10, 1000, 1 << 20]).unwrap());
    let mut numbers =
        || (0..count).map(|_| (rng.f64() >= nulls).then(|| rng.i64(-spread..spread))).collect::<Int64Array>();
    let text = |n: i64| format!("{}é{n}", "long ".repeat([0, 0, 3, 40][n.unsigned_abs() as usize % 4]));
    let real = |n: i64| if n % 7 == 0 { f64::NAN } else { n as f64 / 8.0 };
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..count as i64))),
        ("text", Arc::new(numbers().iter().map(|n| n.map(text)).collect::<StringArray>())),
        ("real", Arc::new(numbers().iter().map(|n| n.map(real)).collect::<Float64Array>())),
    ];
    let kinds = [
        ("big", "Int64"),
        ("small", "Int32"),
        ("unsigned", "UInt16"),
        ("flag", "Boolean"),
        ("single", "Float32"),
        ("day", "Date32"),
        ("time", "Timestamp(Microsecond, None)"),
        ("coins", "Decimal128(9, 1)"),
        ("money", "Decimal128(15, 2)"),
        ("wide", "Decimal128(30, 4)"),
        ("list", "List(Int64)"),
    ];
    columns.extend(kinds.map(|(name, kind)| (name, cast(&numbers(), &kind.parse::<DataType>().unwrap()).unwrap())));
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn every_type_encoding_and_page_size() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for seed in 0..6 {
        let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let table = table(&mut rng);
        let properties = WriterProperties::builder()
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][seed as usize % 2])
            .set_dictionary_enabled(seed % 3 > 0)
            .set_dictionary_page_size_limit(rng.choice([2000, 1 << 20]).unwrap())
            .set_compression(rng.choice([Compression::UNCOMPRESSED, Compression::SNAPPY]).unwrap())
            .set_write_batch_size(97)
            .set_data_page_row_count_limit(rng.choice([300, 5000, 20_000]).unwrap())
            .set_max_row_group_row_count(Some(rng.usize(9000..40_000)));
        let file = File::create(folder.path().join("t.parquet")).unwrap();
        let mut writer = ArrowWriter::try_new(file, table.schema(), Some(properties.build())).unwrap();
        writer.write(&table).unwrap();
        writer.close().unwrap();

        let oracle = SessionContext::new();
        oracle.register_batch("t", table).unwrap();
        for sql in QUERIES {
            let expected = runtime.block_on(async { oracle.sql(sql).await.unwrap().collect().await.unwrap() });
            output(local(folder.path()).args(["--output", "found.arrow", sql])).unwrap();
            let found = FileReader::try_new(File::open(folder.path().join("found.arrow")).unwrap(), None).unwrap();
            let found: Vec<_> = found.map(Result::unwrap).collect();
            let ordered = sql.ends_with(", id");
            assert!(rows(&found, ordered) == rows(&expected, ordered), "seed {seed}: {sql}");
        }
    }
}
