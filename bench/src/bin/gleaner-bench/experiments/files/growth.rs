//! Time and memory as a table grows tenfold: in files, or in the length of one file.

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, ensure};
use arrow::{
    array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray},
    csv,
};
use gleaner_bench::tpch;
use parquet::arrow::ArrowWriter;

use super::{Options, Pool};

const FILE_ROWS: i64 = 10;
const FOLDER_FILES: i64 = 1000;
const OVER_FILES: &str = "SELECT sum(id), max(reading), max(site), max(day) FROM t";
const OVER_ROWS: &str =
    "SELECT l_returnflag, l_linestatus, count(*), CAST(max(l_extendedprice) * 100 + 0.5 AS BIGINT), max(l_comment)
    FROM lineitem GROUP BY l_returnflag, l_linestatus ORDER BY 1, 2";

pub(super) fn many(options: &Options) -> Result<()> {
    println!("\n| format | files | first plan | plan | query | units | agent's peak MiB | coordinator's |");
    println!("|---|---|---|---|---|---|---|---|");
    for (format, files) in ["csv", "parquet"].into_iter().flat_map(|format| [(format, 10_000), (format, 100_000)]) {
        let data = options.setting.data()?.join(format!("{files}-{format}"));
        if !data.exists() {
            let unfinished = tempfile::tempdir_in(options.setting.data()?)?;
            (0..files).try_for_each(|number| write(&unfinished.path().join("t"), number, format))?;
            fs::rename(unfinished.keep(), &data)?;
        }
        let pool = Pool::start(options, &data)?;
        let plan = || pool.time(&format!("EXPLAIN {OVER_FILES}")).map(|(_, time)| time);
        let (first, again, (answer, query)) = (plan()?, plan()?, pool.time(OVER_FILES)?);
        let (rows, found) = (files * FILE_ROWS, tpch::records(&answer.csv)?.concat());
        let expected = [
            (rows * (rows - 1) / 2).to_string(),
            "4.5".into(),
            "site 9".into(),
            (files / FOLDER_FILES - 1).to_string(),
        ];
        ensure!(found == expected, "{files} files of {format} gave {found:?}, not {expected:?}");
        let units = answer.report.attempts().count();
        println!("| {format} | {files} | {first} | {again} | {query} | {units} | {} |", pool.peaks()?);
    }
    Ok(())
}

fn write(table: &Path, number: i64, format: &str) -> Result<()> {
    let rows = || 0..FILE_ROWS;
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(rows().map(|row| number * FILE_ROWS + row))) as ArrayRef),
        ("reading", Arc::new(Float64Array::from_iter_values(rows().map(|row| row as f64 / 2.0)))),
        ("site", Arc::new(StringArray::from_iter_values(rows().map(|row| format!("site {row}"))))),
    ])?;
    let folder = table.join(format!("day={}", number / FOLDER_FILES));
    fs::create_dir_all(&folder)?;
    let file = File::create(folder.join(format!("part-{number}.{format}")))?;
    if format == "csv" {
        return Ok(csv::Writer::new(file).write(&batch)?);
    }
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None)?;
    writer.write(&batch)?;
    Ok(writer.close().map(drop)?)
}

pub(super) fn longer(options: &Options) -> Result<()> {
    println!(
        "\n| format | scale | MB | first query | again | agent's peak MiB | coordinator's |\n|---|---|---|---|---|---|---|"
    );
    for (format, scale) in options.formats.iter().flat_map(|format| [(format, 0.1), (format, 1.0)]) {
        let data = options.converted(scale, format)?;
        let pool = Pool::start(options, &data)?;
        let ((answer, first), (_, again)) = (pool.time(OVER_ROWS)?, pool.time(OVER_ROWS)?);
        let (peaks, size) = (pool.peaks()?, data.join(format!("lineitem.{format}")).metadata()?.len() / 1_000_000);
        let Pool(source) = Pool::start(options, &options.setting.data()?.join(format!("sf{scale}")))?;
        let expected = tpch::records(&source.query(OVER_ROWS)?.csv)?;
        ensure!(tpch::records(&answer.csv)? == expected, "{format} and Parquet differ at scale {scale}");
        println!("| {format} | {scale} | {size} | {first} | {again} | {peaks} |");
    }
    Ok(())
}
