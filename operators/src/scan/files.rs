//! Scans files as rows. A file is read only if its row passes every test and its content is wanted.

use std::sync::{Arc, LazyLock, atomic::Ordering::Relaxed};

use arrow::{
    array::{
        ArrayRef, AsArray, BinaryViewArray, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
        UInt64Array,
    },
    datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, UInt64Type},
};
use datafusion::{common::exec_err, error::Result};
use futures::{
    StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{ByteCount, FileSplits, FileVersion, KeyFilter};
use gleaner_shared_fs::read_ahead;

use super::{
    Scan, WINDOW_ROWS,
    column::{Column, Rows},
    sieve::Sieve,
};
use crate::{coalesce::BATCH_BYTES, external, input::Reads};

pub const CONTENT: &str = "content";
const MOST_CONTENT: ByteCount = ByteCount::mib(512);

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = [
        ("path", DataType::Utf8View),
        ("name", DataType::Utf8View),
        ("size", DataType::Int64),
        ("modified", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        (CONTENT, DataType::BinaryView),
    ];
    Arc::new(Schema::new(columns.map(|(name, kind)| Field::new(name, kind, false)).to_vec()))
});

/// A column's values for these files, unless it is their content.
pub fn column<'a>(name: &str, files: impl Iterator<Item = &'a FileVersion>) -> Option<ArrayRef> {
    Some(match name {
        "path" => Arc::new(StringViewArray::from_iter_values(files.map(|file| &file.path))),
        "name" => Arc::new(files.map(|file| file.path.rsplit('/').next()).collect::<StringViewArray>()),
        "size" => Arc::new(Int64Array::from_iter_values(files.map(|file| file.size.0 as i64))),
        "modified" => {
            let times = files.map(|file| file.modified_ns.div_euclid(1000) as i64);
            Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC"))
        }
        _ => return None,
    })
}

struct Listed(ArrayRef);

impl Column for Listed {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        rows.pick(&self.0.slice(rows.window.start, rows.window.len()))
    }
}

/// While rows are sifted, each one's position among `files` stands in for its content.
pub(super) fn read(
    scan: &Scan,
    files: Vec<FileSplits>,
    far: bool,
    key_filters: &[KeyFilter],
    reads: Arc<Reads>,
    output: SchemaRef,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let files: Arc<[_]> = files.into_iter().map(|file| file.file).collect();
    let content = output.index_of(CONTENT).ok();
    let mut fields = output.fields().to_vec();
    if let Some(content) = content {
        fields[content] = Arc::new(Field::new(CONTENT, DataType::UInt64, false));
    }
    let testable = key_filters.iter().filter(|filter| Some(filter.column as usize) != content);
    let sieve = Sieve::new(scan, None, &testable.cloned().collect::<Vec<_>>(), Arc::new(Schema::new(fields)))?;
    let positions = || Arc::new(UInt64Array::from_iter_values(0..files.len() as u64)) as ArrayRef;
    let listed = |field: &Arc<Field>| column(field.name(), files.iter()).unwrap_or_else(positions);
    let columns = scan.columns.fields().iter().map(|field| Box::new(Listed(listed(field))) as Box<dyn Column>);
    let (mut split, count) = (sieve.split(columns.collect(), false), files.len());
    let windows = (0..count).step_by(WINDOW_ROWS).map(move |start| start..count.min(start + WINDOW_ROWS));
    let sifted = stream::iter(windows.map(move |window| sieve.sift(&mut split, Rows { window, picked: None })));
    let Some(content) = content else { return Ok(sifted.boxed()) };
    let filled = sifted.map_ok(move |rows| {
        let (files, reads, output) = (files.clone(), reads.clone(), output.clone());
        stream::iter(runs(&rows, content, &files)).then(move |(rows, files)| {
            let output = output.clone();
            contents(files, far, reads.clone()).and_then(async move |contents| {
                let mut columns = rows.columns().to_vec();
                columns[content] = Arc::new(contents);
                Ok(RecordBatch::try_new(output, columns)?)
            })
        })
    });
    Ok(filled.try_flatten().boxed())
}

/// Runs of rows whose files together are about a batch, each with those files.
fn runs(rows: &RecordBatch, content: usize, files: &[FileVersion]) -> Vec<(RecordBatch, Vec<FileVersion>)> {
    let positions = rows.column(content).as_primitive::<UInt64Type>().values();
    let (mut runs, mut run, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (row, &position) in positions.iter().enumerate() {
        run.push(files[position as usize].clone());
        bytes += files[position as usize].size.0 as usize;
        if bytes >= BATCH_BYTES / 2 || row + 1 == positions.len() {
            runs.push((rows.slice(row + 1 - run.len(), run.len()), std::mem::take(&mut run)));
            bytes = 0;
        }
    }
    runs
}

async fn contents(files: Vec<FileVersion>, far: bool, reads: Arc<Reads>) -> Result<BinaryViewArray> {
    if let Some(file) = files.iter().find(|file| file.size > MOST_CONTENT) {
        return exec_err!("{} has {}, and a file's content may have at most {MOST_CONTENT}", file.path, file.size);
    }
    reads.file_bytes.fetch_add(files.iter().map(|file| file.size.0).sum(), Relaxed);
    let loads = stream::iter(files).map(move |file| {
        let (reads, size) = (reads.clone(), file.size.0);
        Ok((size, async move { reads.storage.open(&file, Some(reads.clone()))?.read(0..size).await }))
    });
    let contents: Vec<_> = read_ahead(far, loads).try_collect().await.map_err(external)?;
    Ok(BinaryViewArray::from_iter_values(contents))
}
