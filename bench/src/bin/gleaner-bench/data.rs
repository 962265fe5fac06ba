//! The tables that scenarios run on, made when first needed.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Result;
use arrow::{array::RecordBatchReader, compute::interleave_record_batch, record_batch::RecordBatch};
use gleaner_bench::tpch;
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::properties::WriterProperties,
};

use crate::Places;

pub(crate) fn prepare(places: &Places, scale: f64, shuffled: bool) -> Result<PathBuf> {
    let clustered = places.data.join(format!("sf{scale}"));
    tpch::generate(&clustered, scale, &tpch::TABLES)?;
    if !shuffled {
        return Ok(clustered);
    }
    let folder = places.data.join(format!("sf{scale}-shuffled"));
    fs::create_dir_all(&folder)?;
    for file in files().filter(|file| !folder.join(file).exists()) {
        shuffle(&clustered.join(&file), &folder, &file)?;
    }
    Ok(folder)
}

pub(crate) fn files() -> impl Iterator<Item = String> {
    tpch::TABLES.into_iter().map(|table| format!("{table}.parquet"))
}

/// Keeps the number of row groups, so that only the order differs. The table must fit in memory.
fn shuffle(source: &Path, folder: &Path, file: &str) -> Result<()> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(source)?)?.with_batch_size(1 << 16);
    let groups = reader.metadata().num_row_groups().max(1);
    let reader = reader.build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(tempfile::NamedTempFile::new_in(folder)?, reader.schema(), Some(properties))?;
    let batches = reader.collect::<Result<Vec<RecordBatch>, _>>()?;
    let batches: Vec<_> = batches.iter().collect();
    let rows_of = |(index, batch): (usize, &&RecordBatch)| (0..batch.num_rows()).map(move |row| (index, row));
    let mut rows: Vec<_> = batches.iter().enumerate().flat_map(rows_of).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut rows);
    for group in rows.chunks(rows.len().div_ceil(groups).max(1)) {
        writer.write(&interleave_record_batch(&batches, group)?)?;
        writer.flush()?;
    }
    writer.into_inner()?.persist(folder.join(file))?;
    Ok(())
}
