//! Ties each call to the attempt that it is made for.
//!
//! The tie is to the task and not to the plan, because attempts share parts of their plans. Outside
//! an attempt there is no caller, so a coordinator cannot run a function by accident.

use std::{any::Any, sync::Arc};

use datafusion::{
    common::{
        not_impl_err,
        runtime::{JoinSetTracer, SpawnedTask, set_join_set_tracer},
    },
    error::Result,
};
use futures::{FutureExt, StreamExt, TryFutureExt, future::BoxFuture};
use gleaner_functions::{Caller, Function, Host};
use gleaner_protocol::{Exchange, Failure, Slice, Usage};

use crate::external;

tokio::task_local! {
    static CALLER: Caller;
}

/// An attempt's calls. Dropping this interrupts them, which aborting their task cannot.
pub(crate) struct Calls(Caller);

impl Calls {
    pub(crate) fn new(host: &Host, exchange: Arc<dyn Exchange>) -> Self {
        // Only the first time has an effect.
        _ = set_join_set_tracer(&Inherit);
        let fetch = move |hash| {
            let exchange = exchange.clone();
            async move { exchange.code(hash).await }.try_flatten_stream().boxed()
        };
        Self(Caller::new(host, Arc::new(fetch)))
    }

    /// Lets `work` call functions.
    pub(crate) fn allow<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CALLER.scope(self.0.clone(), work)
    }

    /// Adds what this task's calls came to, or where the row that failed is from.
    pub(crate) fn report<'a>(
        outcome: Result<Usage, Failure>,
        read: impl Iterator<Item = &'a Slice>,
    ) -> Result<Usage, Failure> {
        let tally = CALLER.try_with(|caller| std::mem::take(&mut *caller.tally.lock())).unwrap_or_default();
        match (outcome, tally.blamed) {
            (Ok(usage), _) => {
                Ok(Usage { functions: tally.uses, build: (usage.build + tally.loading).min(usage.wall), ..usage })
            }
            (Err(Failure::Query(cause)), Some(sizes)) => Err(Failure::Query(cause + &whereabouts(read, &sizes))),
            (failed, _) => failed,
        }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// A binary argument that is a whole file is known by its size.
fn whereabouts<'a>(read: impl Iterator<Item = &'a Slice>, sizes: &[usize]) -> String {
    let scans = read.filter_map(|slice| match slice {
        Slice::Files { files, .. } => Some(files),
        _ => None,
    });
    let mut files: Vec<_> = scans.flatten().map(|splits| &splits.file).collect();
    if files.iter().any(|file| sizes.contains(&(file.size.0 as usize))) {
        files.retain(|file| sizes.contains(&(file.size.0 as usize)));
    }
    match files[..] {
        [] => String::new(),
        [only] => format!(", while reading {}", only.path),
        [first, .., last] => format!(", while reading {} files from {} to {}", files.len(), first.path, last.path),
    }
}

pub(super) fn with_caller<T>(function: &Function, work: impl FnOnce(&Caller) -> Result<T, Failure>) -> Result<T> {
    match CALLER.try_with(Caller::clone) {
        Ok(caller) => work(&caller).map_err(external),
        Err(_) => not_impl_err!(
            "calling {} where agents cannot, as in VALUES, LIMIT or a recursive query; use SELECT",
            function.name
        ),
    }
}

/// Runs work that later attempts wait for. It ends when the result is dropped, and not with this attempt.
pub(crate) fn spawn_shared<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    let calls = CALLER.try_with(|caller| Calls(caller.detached())).ok();
    let task = match &calls {
        Some(calls) => SpawnedTask::spawn(calls.allow(work)),
        None => SpawnedTask::spawn(work),
    };
    task.join().map(|joined| joined.map_err(external)?).inspect(move |_| drop(calls)).boxed()
}

/// Hands the caller on to the tasks that DataFusion spawns.
struct Inherit;

type Erased = Box<dyn Any + Send>;

impl JoinSetTracer for Inherit {
    fn trace_future(&self, task: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        match CALLER.try_with(Caller::clone) {
            Ok(caller) => CALLER.scope(caller, task).boxed(),
            Err(_) => task,
        }
    }

    fn trace_block(&self, task: Box<dyn FnOnce() -> Erased + Send>) -> Box<dyn FnOnce() -> Erased + Send> {
        match CALLER.try_with(Caller::clone) {
            Ok(caller) => Box::new(|| CALLER.sync_scope(caller, task)),
            Err(_) => task,
        }
    }
}
