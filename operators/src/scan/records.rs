//! Scans the splits of any format but Parquet.

use std::{
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
};

use arrow::{
    array::{ArrayRef, RecordBatch, new_null_array},
    datatypes::{Fields, Schema},
};
use datafusion::{
    common::{internal_datafusion_err, internal_err},
    error::{DataFusionError, Result},
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_formats::{Format, Reading, Source, Split, Window, Windows};
use gleaner_protocol::{Encoding, FileSplits, FileVersion};
use gleaner_shared_fs::{Error, Fetched, Relay, Storage, read_ahead};

use super::{
    Form, Scan, WINDOW_ROWS,
    column::{Column, Rows},
    form::Forms,
    sieve::Sieve,
};
use crate::{external, input::Reads};

/// A longer split, such as a whole compressed file, is fetched as it is read.
const MOST_FETCHED_BYTES: u64 = 64 << 20;
/// One this short is fetched even from a folder, which saves its reader's several small reads.
const SHORT_BYTES: u64 = 256 << 10;

/// Gives the windows of a split, with these columns.
pub(super) type Open = fn(&Reading, &Arc<dyn Source>, &Split, &Fields) -> gleaner_formats::Result<Windows>;

/// One split of one file.
struct Wanted {
    file: FileVersion,
    form: Arc<Form>,
    split: Split,
    sieve: Arc<Sieve>,
}

pub(super) fn read(
    files: Vec<FileSplits>,
    far: bool,
    sieve: Arc<Sieve>,
    reads: Arc<Reads>,
    open: Open,
) -> BoxStream<'static, Result<RecordBatch>> {
    let mut forms = Forms::default();
    let splits = stream::iter(files).map(move |file| Wanted::all(&file, &mut forms, &sieve));
    let loads = splits.map_ok(|splits| stream::iter(splits).map(Ok)).try_flatten().map_ok(move |wanted| {
        let (ahead, reads) = (wanted.ahead(far), reads.clone());
        (ahead.end - ahead.start, async move {
            let source = wanted.fetch(&reads.storage, Some(reads.clone()), ahead, reads.file_bytes.clone()).await?;
            Ok::<_, DataFusionError>((wanted, source))
        })
    });
    let batches = read_ahead(far, loads).and_then(move |(wanted, source)| {
        let windows = wanted.windows(&source, open);
        std::future::ready(windows.map(|windows| stream::iter(windows).map(move |window| wanted.sift(window))))
    });
    // A unit that has been cancelled ends here.
    let pause = |batch| async {
        tokio::task::yield_now().await;
        batch
    };
    batches.try_flatten().then(pause).boxed()
}

pub(super) async fn sample_selectivity(storage: &Storage, scan: &Scan, file: &FileSplits) -> Result<f64> {
    let sieve = Arc::new(Sieve::new(scan, None, &[], Arc::new(Schema::empty()))?);
    let wanted = Wanted::all(file, &mut Forms::default(), &sieve)?.pop();
    let wanted = wanted.ok_or_else(|| internal_datafusion_err!("there is no split to sample"))?;
    let source = wanted.fetch(storage, None, 0..0, Arc::default()).await?;
    let Some(window) = wanted.windows(&source, windows)?.next() else { return Ok(1.0) };
    let rows = window.as_ref().map_or(1, |window| window.rows().max(1));
    // No row passing says only that few do.
    Ok((wanted.sift(window)?.num_rows() as f64).max(0.5) / rows as f64)
}

pub(super) fn windows(
    reading: &Reading,
    source: &Arc<dyn Source>,
    split: &Split,
    fields: &Fields,
) -> gleaner_formats::Result<Windows> {
    if needs_bytes(reading, fields) {
        return reading.read(source, split, fields);
    }
    let (rows, fields) = (split.rows as usize, fields.clone());
    let blank = move |start| Ok(Box::new(Blank { rows: WINDOW_ROWS.min(rows - start), fields: fields.clone() }) as _);
    Ok(Box::new((0..rows).step_by(WINDOW_ROWS).map(blank)))
}

/// The survey has counted the rows.
fn needs_bytes(reading: &Reading, fields: &Fields) -> bool {
    (0..fields.len()).any(|column| reading.position(column).is_some())
}

fn failed(error: gleaner_formats::Error) -> DataFusionError {
    external(Error::from(error))
}

impl Wanted {
    fn all(file: &FileSplits, forms: &mut Forms, sieve: &Arc<Sieve>) -> Result<Vec<Self>> {
        let (form, sieve) = (forms.decode(&file.form)?, sieve.of_file(file)?);
        let wanted = |place: &String| {
            let split = serde_json::from_str(place).map_err(external)?;
            Ok(Self { file: file.file.clone(), form: form.clone(), split, sieve: sieve.clone() })
        };
        file.places.iter().map(wanted).collect()
    }

    /// The bytes that are best read before its reader asks. ORC and Arrow ask only for some columns.
    fn ahead(&self, far: bool) -> Range<u64> {
        let Form::Records(reading) = &*self.form else { return 0..0 };
        let is_read = self.sieve.encoding == Encoding::Rejects || needs_bytes(reading, self.sieve.columns.fields());
        let by_row = !matches!(reading.layout().format, Format::Orc | Format::Arrow);
        let bytes = self.split.bytes.clone();
        match is_read {
            true if self.file.size.0 <= SHORT_BYTES => 0..self.file.size.0,
            true if far && by_row && bytes.end - bytes.start <= MOST_FETCHED_BYTES => bytes,
            _ => 0..0,
        }
    }

    async fn fetch(
        &self,
        storage: &Storage,
        relay: Option<Arc<dyn Relay>>,
        ahead: Range<u64>,
        read_bytes: Arc<AtomicU64>,
    ) -> Result<Arc<dyn Source>> {
        let file = storage.open(&self.file, relay).map_err(external)?;
        Ok(Arc::new(Fetched::new(file, ahead, read_bytes).await.map_err(external)?))
    }

    fn windows(&self, source: &Arc<dyn Source>, open: Open) -> Result<Windows> {
        let Form::Records(reading) = &*self.form else { return internal_err!("{} has no reading", self.file.path) };
        open(reading, source, &self.split, self.sieve.columns.fields()).map_err(failed)
    }

    fn sift(&self, window: gleaner_formats::Result<Box<dyn Window>>) -> Result<RecordBatch> {
        let window = Arc::<dyn Window>::from(window.map_err(failed)?);
        let column = |index| Box::new(Converted { window: window.clone(), index, all: None }) as Box<dyn Column>;
        let columns = (0..self.sieve.columns.fields().len()).map(column).collect();
        self.sieve.sift(&mut self.sieve.split(columns, false), Rows { window: 0..window.rows(), picked: None })
    }
}

/// Converts only the rows that are asked for, unless it has already converted all.
struct Converted {
    window: Arc<dyn Window>,
    index: usize,
    all: Option<ArrayRef>,
}

impl Column for Converted {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        if let Some(all) = &self.all {
            return rows.pick(all);
        }
        let values = self.window.column(self.index, rows.picked.as_deref()).map_err(failed)?;
        self.all = rows.picked.is_none().then(|| values.clone());
        Ok(values)
    }
}

struct Blank {
    rows: usize,
    fields: Fields,
}

impl Window for Blank {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> gleaner_formats::Result<ArrayRef> {
        Ok(new_null_array(self.fields[index].data_type(), picked.map_or(self.rows, <[u32]>::len)))
    }
}
