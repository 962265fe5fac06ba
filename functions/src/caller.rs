//! Cuts a batch into calls, and halves a call that fails until the row at fault is found.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array},
    buffer::OffsetBuffer,
    compute::{concat, take},
    datatypes::DataType,
    error::ArrowError,
};
use bytes::Bytes;
use futures::stream::BoxStream;
use gleaner_protocol::{CodeHash, Failure, FunctionUse};
use parking_lot::Mutex;

use crate::{
    Entry, Function, Host,
    instance::Fault,
    pool::Pool,
    values::{CALL_BYTES, convert, shorten, show, weigh, weigh_all},
    watch::Watch,
};

const MESSAGE_CHARACTERS: usize = 1000;
/// After a call was late, those that look for its row get this part of the time, but for the last.
const SEARCH_SHARE: u32 = 16;
const GROWTH: usize = 8;

pub type CodeSource = Arc<dyn Fn(CodeHash) -> BoxStream<'static, Result<Bytes, Failure>> + Send + Sync>;

/// Makes one attempt's calls. They block, and must be made within a multi-threaded runtime.
#[derive(Clone)]
pub struct Caller {
    pool: Arc<Pool>,
    source: CodeSource,
    cancelled: Arc<AtomicBool>,
    pub tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
pub struct Tally {
    pub uses: Vec<FunctionUse>,
    /// Spent waiting for an instance.
    pub loading: Duration,
    /// Once a row has failed, the sizes of its binary arguments, by which its file may be known.
    pub blamed: Option<Vec<usize>>,
}

impl Caller {
    pub fn new(host: &Host, source: CodeSource) -> Self {
        Self { pool: host.pool.clone(), source, cancelled: Arc::default(), tally: Arc::default() }
    }

    /// A caller with the same tally, which is not cancelled with this one.
    pub fn detached(&self) -> Self {
        Self { cancelled: Arc::default(), ..self.clone() }
    }

    /// Makes the running call fail within a moment, and every later one at once.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// An argument with one row stands for that value in every row.
    pub fn call(
        &self,
        function: &Arc<Function>,
        entry: Entry,
        arguments: &[ArrayRef],
        rows: usize,
    ) -> Result<ArrayRef, Failure> {
        let used = FunctionUse { name: function.name.clone(), ..FunctionUse::default() };
        let mut calls = Calls { caller: self, function, entry, arguments, results: Vec::new(), used };
        let result = calls.all(rows);
        calls.used.add_to(&mut self.tally.lock().uses);
        result.map_err(|fault| calls.failure(fault))
    }
}

/// The calls that one batch takes.
struct Calls<'a> {
    caller: &'a Caller,
    function: &'a Arc<Function>,
    entry: Entry,
    arguments: &'a [ArrayRef],
    results: Vec<ArrayRef>,
    used: FunctionUse,
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::Stopped(Failure::Query(error.to_string()))
    }
}

impl Calls<'_> {
    fn all(&mut self, rows: usize) -> Result<ArrayRef, Fault> {
        let is_constant = rows > 1 && !self.function.volatile && self.arguments.iter().all(|array| array.len() == 1);
        let (mut done, end) = (0, if is_constant { 1 } else { rows });
        let pace = &self.caller.pool.pace(self.function)[self.entry.index()];
        while done < end {
            let (most, before) = (pace.load(Relaxed), (self.used.seconds, self.results.len()));
            let (count, bytes) = self.fitting(done, most.min(self.function.batch_rows).min(end - done));
            self.search(done..done + count, self.function.timeout)?;
            // The next call must stay well within the time limit, and its result be of a usual size.
            let by_time = self.function.timeout.as_secs_f64() / 4.0 / (self.used.seconds - before.0);
            let by_size = CALL_BYTES as f64 / weigh_all(&self.results[before.1..]) as f64;
            pace.store(((count as f64 * by_time.min(by_size)) as usize).clamp(1, most.max(count * GROWTH)), Relaxed);
            if matches!(self.entry, Entry::Scalar | Entry::State) {
                self.used.bytes_in += bytes.into();
            }
            done += count;
        }
        let result = match &self.results[..] {
            [] => new_null_array(&self.function.result(self.entry), 0),
            [only] if is_constant => take(only, &UInt32Array::from_value(0, rows), None)?,
            [only] => only.clone(),
            several => concat(&several.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        if self.entry == Entry::Scalar {
            self.used.rows = rows as u64;
            self.used.nulled *= if is_constant { rows as u64 } else { 1 };
            self.used.passed = result.as_boolean_opt().map_or(0, |passed| passed.true_count() as u64);
        }
        match self.entry {
            Entry::Scalar | Entry::Finish => self.used.bytes_out = weigh(&result).into(),
            // A group counts once, when it is finished.
            Entry::State | Entry::Merge => self.used.nulled = 0,
        }
        Ok(result)
    }

    /// How many of these rows one call can take, and their bytes.
    fn fitting(&self, first: usize, mut count: usize) -> (usize, usize) {
        loop {
            let part = |array: &ArrayRef| match array.len() {
                1 => weigh(array) * count,
                _ => weigh(&array.slice(first, count)),
            };
            let bytes: usize = self.arguments.iter().map(part).sum();
            if bytes <= CALL_BYTES || count == 1 {
                return (count, bytes);
            }
            count = (count * CALL_BYTES / bytes).max(1);
        }
    }

    /// Adds the results of these rows.
    fn search(&mut self, rows: Range<usize>, limit: Duration) -> Result<(), Fault> {
        let (function, batch) = (self.function, self.batch(&rows)?);
        let fault = match self.call(&batch, if rows.len() == 1 { function.timeout } else { limit }) {
            Ok(result) => {
                self.results.push(result);
                return Ok(());
            }
            Err(stopped @ Fault::Stopped(_)) => return Err(stopped),
            Err(fault) => fault,
        };
        match fault {
            _ if rows.len() > 1 => {
                let limit = if matches!(fault, Fault::Late) { function.timeout / SEARCH_SHARE } else { limit };
                let (middle, nulled) = (rows.start + rows.len() / 2, self.used.nulled);
                self.search(rows.start..middle, limit)?;
                self.search(middle..rows.end, limit)?;
                // A function that gives one value for any batch passes row by row, and is still wrong.
                if matches!(fault, Fault::Misshapen(_)) && self.used.nulled == nulled { Err(fault) } else { Ok(()) }
            }
            Fault::GpuFull(cause) => {
                self.caller.pool.do_without_gpu(function, &cause)?;
                self.search(rows, limit)
            }
            _ if function.null_on_error => {
                self.used.nulled += 1;
                self.results.push(new_null_array(&function.result(self.entry), 1));
                Ok(())
            }
            _ => Err(self.blame(batch, fault)?),
        }
    }

    fn batch(&self, rows: &Range<usize>) -> Result<RecordBatch, ArrowError> {
        let schema = &self.function.signatures[self.entry.index()].arguments;
        let columns = self.arguments.iter().zip(schema.fields()).map(|(array, field)| {
            let part = match array.len() {
                1 => take(array, &UInt32Array::from_value(0, rows.len()), None)?,
                // A cast of a slice of lists would convert the items of all of them.
                _ if array.data_type().is_nested() && array.data_type() != field.data_type() => {
                    take(array, &UInt32Array::from_iter_values(rows.start as u32..rows.end as u32), None)?
                }
                _ => array.slice(rows.start, rows.len()),
            };
            convert(&part, field.data_type())
        });
        let count = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &count)
    }

    fn call(&mut self, batch: &RecordBatch, limit: Duration) -> Result<ArrayRef, Fault> {
        let Caller { pool, source, cancelled, tally } = self.caller;
        loop {
            let asked = Instant::now();
            let (seat, mut instance) = pool.take(self.function, source, cancelled)?;
            let began = Instant::now();
            tally.lock().loading += began - asked;
            let mut watch = Watch::new(seat, cancelled.clone(), limit);
            let result = match instance.call(self.entry, batch, &mut watch) {
                Err(Fault::GpuFull(_)) if watch.seat.is_gpu_crowded() => Err(Fault::Crowded),
                result => result,
            };
            let is_crowded = matches!(result, Err(Fault::Crowded));
            watch.seat.give_back((instance.is_sound() && !is_crowded).then_some(instance));
            self.used.seconds += began.elapsed().as_secs_f64();
            match result {
                Err(Fault::Crowded) => {}
                Ok(result) if result.len() != batch.num_rows() => {
                    let (given, wanted) = (result.len(), batch.num_rows());
                    return Err(Fault::Misshapen(format!("it returned {given} values for {wanted} rows")));
                }
                result => return Ok(convert(&result?, &self.function.result(self.entry))?),
            }
        }
    }

    fn blame(&mut self, mut row: RecordBatch, fault: Fault) -> Result<Fault, ArrowError> {
        // The row is a group's lists of values, which are halved in their turn.
        while matches!((self.entry, &fault), (Entry::State, Fault::Raised(_))) {
            let mut halves = halve_lists(&row)?.into_iter();
            let Some(half) =
                halves.find(|half| matches!(self.call(half, self.function.timeout), Err(Fault::Raised(_))))
            else {
                break;
            };
            row = half;
        }
        let value = |column: &ArrayRef| match column.as_list_opt::<i32>() {
            Some(group) if self.entry == Entry::State && group.value_length(0) == 1 => group.value(0),
            _ => column.clone(),
        };
        let values: Vec<_> = row.columns().iter().map(value).collect();
        let sizes = values.iter().filter_map(|value| Some(value.as_binary_opt::<i32>()?.value_length(0) as usize));
        self.caller.tally.lock().blamed = Some(sizes.collect());
        let (name, shown) = (&self.function.signatures[self.entry.index()].name, values.iter().map(show));
        Ok(Fault::Raised(format!("{}, in {name}({})", self.cause(fault), shown.collect::<Vec<_>>().join(", "))))
    }

    fn cause(&self, fault: Fault) -> String {
        match fault {
            Fault::Raised(cause) | Fault::Misshapen(cause) | Fault::GpuFull(cause) => {
                shorten(&cause, MESSAGE_CHARACTERS)
            }
            Fault::Late => {
                format!("it did not return within {:?}; the timeout option sets the limit", self.function.timeout)
            }
            Fault::Crowded => "the machine is out of memory".into(),
            Fault::Stopped(failure) => shorten(&failure.to_string(), MESSAGE_CHARACTERS),
        }
    }

    fn failure(&self, fault: Fault) -> Failure {
        let name = &self.function.name;
        match fault {
            Fault::Stopped(link @ Failure::Link(_)) => link,
            Fault::Stopped(Failure::Machine(_)) => {
                Failure::Machine(format!("function {name} cannot run: {}", self.cause(fault)))
            }
            Fault::Raised(blamed) => Failure::Query(format!("function {name} failed: {blamed}")),
            other => Failure::Query(format!("function {name} failed: {}", self.cause(other))),
        }
    }
}

/// The two halves of a row of equally long lists, or nothing if they have one item.
fn halve_lists(row: &RecordBatch) -> Result<Vec<RecordBatch>, ArrowError> {
    let length = row.column(0).as_list::<i32>().value_length(0) as usize;
    let half = |items: Range<usize>| {
        let shortened = |column: &ArrayRef| -> Result<ArrayRef, ArrowError> {
            let DataType::List(item) = column.data_type() else { return Ok(column.clone()) };
            let values = column.as_list::<i32>().value(0).slice(items.start, items.len());
            Ok(Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::from_lengths([items.len()]), values, None)?))
        };
        RecordBatch::try_new(row.schema(), row.columns().iter().map(shortened).collect::<Result<_, _>>()?)
    };
    [0..length / 2, length / 2..length].into_iter().filter(|_| length > 1).map(half).collect()
}
