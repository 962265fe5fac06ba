//! TPC-H in other formats, against DuckDB over the Parquet files that they were made from.

use std::{fs, process::Command};

use gleaner_bench::{lab::output, tpch};

use super::python;
use crate::fixtures::{SCRATCH, lab};

const CONVERT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/rivals/files.py");

const ORACLE: &str = "import glob
for path in glob.glob('*.parquet'): duckdb.read_parquet(path).to_view(path.split('.')[0])
for path in glob.glob('*.sql'): duckdb.sql(open(path).read()).write_csv(path + '.answer')";

#[test]
fn csv_json_lines_and_orc_give_the_oracles_answers() {
    let folder = tempfile::tempdir_in(SCRATCH).unwrap();
    let source = folder.path().join("parquet");
    tpch::generate(&source, 0.01, &tpch::TABLES).unwrap();
    (1..=22).for_each(|number| fs::write(source.join(format!("{number}.sql")), tpch::query(number).unwrap()).unwrap());
    python(&source, ORACLE);
    let agree = |(found, expected): (&String, &String)| match (found.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(found), Ok(expected)) => (found - expected).abs() <= 1e-4,
        _ => found == expected,
    };
    for format in ["csv", "jsonl", "orc"] {
        let data = folder.path().join(format);
        output(Command::new("python3").args([CONVERT, "convert", format]).args([&source, &data])).unwrap();
        let lab = lab(&data, 2);
        for number in 1..=22 {
            let expected = fs::read_to_string(source.join(format!("{number}.sql.answer"))).unwrap();
            let found = lab.query(&tpch::query(number).unwrap()).unwrap().csv;
            // DuckDB writes a lone NULL as a blank line, which is no record.
            let values = |csv: String| {
                tpch::records(&csv).unwrap().into_iter().filter(|row| *row != [""]).flatten().collect::<Vec<_>>()
            };
            let [found, expected] = [found, expected].map(values);
            let is_right = found.len() == expected.len() && found.iter().zip(&expected).all(agree);
            assert!(is_right, "query {number} over {format} gave {found:?}, not {expected:?}");
        }
    }
}
