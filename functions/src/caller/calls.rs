//! Cuts a batch into calls, and halves a call that fails until the row at fault is found.

use std::{
    ops::Range,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array},
    compute::{concat, take},
    error::ArrowError,
};
use gleaner_protocol::{ByteCount, Failure};

use super::{Caller, Calls};
use crate::{
    Entry,
    instance::Fault,
    values::{CALL_BYTES, convert, weigh, weigh_all},
    watch::Watch,
};

/// After a call was late, those that look for its row get this part of the time, but for the last.
const SEARCH_SHARE: u32 = 16;
const GROWTH: usize = 8;

impl Calls<'_> {
    pub(super) fn all(&mut self, rows: usize) -> Result<ArrayRef, Fault> {
        let is_constant = rows > 1 && !self.function.volatile && self.arguments.iter().all(|array| array.len() == 1);
        let (mut done, end) = (0, if is_constant { 1 } else { rows });
        let pace = &self.caller.pool.pace(self.function)[self.entry.index()];
        // No operator counts a batch's results, and they may be far larger than its arguments.
        let most_bytes = ByteCount(self.caller.pool.settings.memory.0 / 2);
        let too_large = || Fault::Stopped(Failure::Memory(format!("its results for {rows} rows pass {most_bytes}")));
        let mut room = most_bytes.0;
        while done < end {
            let (most, before) = (pace.load(Relaxed), (self.used.seconds, self.results.len()));
            let (count, bytes) = self.fitting(done, most.min(self.function.batch_rows).min(end - done));
            self.search(done..done + count, self.function.timeout)?;
            let given = weigh_all(&self.results[before.1..]);
            room = room.checked_sub(given as u64).ok_or_else(too_large)?;
            // The next call must stay well within the time limit, and its result be of a usual size.
            let by_time = self.function.timeout.as_secs_f64() / 4.0 / (self.used.seconds - before.0);
            let by_size = CALL_BYTES as f64 / given as f64;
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

    pub(super) fn call(&mut self, batch: &RecordBatch, limit: Duration) -> Result<ArrayRef, Fault> {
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
}
