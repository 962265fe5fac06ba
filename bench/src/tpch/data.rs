//! Writes TPC-H tables as Parquet.

use std::{fs, path::Path, thread};

use anyhow::{Result, anyhow, bail};
use arrow::array::RecordBatchReader;
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

pub const TABLES: [&str; 8] = ["lineitem", "orders", "partsupp", "part", "customer", "supplier", "nation", "region"];

const ROW_GROUP_ROWS: usize = 100_000;

/// Makes `TABLE.parquet` in `folder` for each of `tables` that is not there yet.
pub fn generate(folder: &Path, scale: f64, tables: &[&str]) -> Result<()> {
    fs::create_dir_all(folder)?;
    thread::scope(|scope| {
        let writers: Vec<_> = tables.iter().map(|table| scope.spawn(move || write(folder, scale, table))).collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| anyhow!("the generator panicked"))?)
    })
}

fn write(folder: &Path, scale: f64, table: &str) -> Result<()> {
    let path = folder.join(format!("{table}.parquet"));
    if path.exists() {
        return Ok(());
    }
    let source: Box<dyn RecordBatchReader> = match table {
        "lineitem" => Box::new(batches::LineItemArrow::new(rows::LineItemGenerator::new(scale, 1, 1))),
        "orders" => Box::new(batches::OrderArrow::new(rows::OrderGenerator::new(scale, 1, 1))),
        "partsupp" => Box::new(batches::PartSuppArrow::new(rows::PartSuppGenerator::new(scale, 1, 1))),
        "part" => Box::new(batches::PartArrow::new(rows::PartGenerator::new(scale, 1, 1))),
        "customer" => Box::new(batches::CustomerArrow::new(rows::CustomerGenerator::new(scale, 1, 1))),
        "supplier" => Box::new(batches::SupplierArrow::new(rows::SupplierGenerator::new(scale, 1, 1))),
        "nation" => Box::new(batches::NationArrow::new(rows::NationGenerator::new(scale, 1, 1))),
        "region" => Box::new(batches::RegionArrow::new(rows::RegionGenerator::new(scale, 1, 1))),
        other => bail!("TPC-H has no table {other}"),
    };
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let mut writer =
        ArrowWriter::try_new(tempfile::NamedTempFile::new_in(folder)?, source.schema(), Some(properties.build()))?;
    for batch in source {
        writer.write(&batch?)?;
    }
    writer.into_inner()?.persist(path)?;
    Ok(())
}
