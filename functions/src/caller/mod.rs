//! Makes an attempt's calls, and counts them.

mod blame;
mod calls;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::array::ArrayRef;
use bytes::Bytes;
use futures::stream::BoxStream;
use gleaner_protocol::{CodeHash, Failure, FunctionUse};
use parking_lot::Mutex;

use crate::{Entry, Function, Host, pool::Pool};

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
