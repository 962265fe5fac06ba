//! Compares a result with the answer that the TPC publishes for scale factor 1.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::{
    array::AsArray,
    csv::{ReaderBuilder, reader::Format},
    datatypes::{DataType, Field, Schema},
};

/// The published numbers are rounded to two decimals.
const ROUNDING: f64 = 0.0051;

/// `csv` has a header line.
pub fn check_published_answer(number: usize, csv: &str) -> Result<()> {
    let published = tpchgen::q_and_a::answers_sf1::answer(number as i32).context("TPC-H has queries 1 to 22")?;
    let expected: Vec<Vec<_>> =
        published.trim().lines().skip(1).map(|row| row.split('|').map(str::trim).collect()).collect();
    let mut found = records(csv)?;
    if number == 11 {
        // tpchgen's copy of this answer has lost the last two digits of each key.
        for row in &mut found {
            row[0] = row[0][..row[0].len().saturating_sub(2)].to_owned();
        }
    }
    // The quotient published for query 17 is 0.03 from the exact one, which the TPC's rules allow.
    let tolerance = if number == 17 { 0.04 } else { ROUNDING };
    ensure!(found.len() == expected.len(), "query {number} gave {} rows, not {}", found.len(), expected.len());
    let agree = |(found, expected): (&String, &&str)| match (found.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(found), Ok(expected)) => (found - expected).abs() <= tolerance,
        _ => found.trim() == *expected,
    };
    for (found, expected) in found.iter().zip(&expected) {
        ensure!(
            found.len() == expected.len() && found.iter().zip(expected).all(agree),
            "query {number} gave {found:?}, not {expected:?}"
        );
    }
    Ok(())
}

/// The fields of each line of `csv` after its header.
pub fn records(csv: &str) -> Result<Vec<Vec<String>>> {
    let columns = Format::default().with_header(true).infer_schema(csv.as_bytes(), Some(0))?.0.fields().len();
    let schema =
        Schema::new((0..columns).map(|index| Field::new(index.to_string(), DataType::Utf8, true)).collect::<Vec<_>>());
    let mut records = Vec::new();
    for batch in ReaderBuilder::new(Arc::new(schema)).with_header(true).build(csv.as_bytes())? {
        let batch = batch?;
        let record =
            |row| batch.columns().iter().map(|column| column.as_string::<i32>().value(row).to_owned()).collect();
        records.extend((0..batch.num_rows()).map(record));
    }
    Ok(records)
}
