//! Starts one more instance.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gleaner_protocol::Failure;
use tokio::runtime::Handle;

use super::{Phase, Pool, Seat, Slot, State};
use crate::{
    CodeSource, Function, host,
    instance::{Fault, Instance},
    watch::Watch,
};

/// Loading a model takes far longer than a call.
const LOAD_TIMEOUTS: u32 = 10;

impl Function {
    pub(crate) fn load_timeout(&self) -> Duration {
        self.timeout.saturating_mul(LOAD_TIMEOUTS)
    }
}

impl Pool {
    pub(super) fn load_if_room(
        self: &Arc<Self>,
        state: &mut State,
        function: &Arc<Function>,
        source: &CodeSource,
    ) -> Result<(), Fault> {
        let (version, memory) = (function.version, self.settings.memory);
        if function.memory > memory {
            return Err(Fault::machine(format!("it needs {} of memory, and this agent has {memory}", function.memory)));
        }
        let count = state.count(version);
        let loading =
            state.slots.iter().filter(|s| s.version == version && matches!(s.phase, Phase::Loading(_))).count();
        let known = self.known(state, function);
        let (bytes, uses_gpu) = (known.bytes, known.uses_gpu);
        if loading >= known.waiting || count >= known.most_slots || !state.make_room(version, bytes, uses_gpu, memory) {
            return Ok(());
        }
        state.last_slot += 1;
        let gpu = (0..).find(|&place| state.slots.iter().all(|slot| slot.gpu != Some(place))).filter(|_| uses_gpu);
        let (id, cancelled) = (state.last_slot, Arc::new(AtomicBool::new(false)));
        let phase = Phase::Loading(cancelled.clone());
        let (seat, source, runtime) = (self.seat(state, id, function), source.clone(), Handle::current());
        let load = move || {
            let loaded = catch_unwind(AssertUnwindSafe(|| seat.load(gpu, &source, &runtime, &cancelled)));
            seat.settle(loaded.unwrap_or_else(|_| Err(Fault::machine("an internal error stopped it"))), &cancelled);
        };
        std::thread::Builder::new().name("functions".into()).spawn(load).map_err(Fault::machine)?;
        state.slots.push(Slot { id, version, bytes, gpu, phase });
        Ok(())
    }
}

impl Seat {
    fn load(
        &self,
        gpu: Option<usize>,
        source: &CodeSource,
        runtime: &Handle,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<Box<dyn Instance>, Fault> {
        let Self { pool, function, .. } = self;
        let known = pool.known(&mut pool.state.lock(), function).program.clone();
        let program = known.map_or_else(|| host::prepare(&pool.settings, function, source, runtime), Ok)?;
        pool.known(&mut pool.state.lock(), function).program = Some(program.clone());
        program.start(gpu, &mut Watch::new(self.clone(), cancelled.clone(), function.load_timeout()))
    }

    fn settle(self, loaded: Result<Box<dyn Instance>, Fault>, cancelled: &AtomicBool) {
        let fault = match loaded {
            _ if cancelled.load(Relaxed) => None,
            Ok(instance) => {
                self.pool.known(&mut self.pool.state.lock(), &self.function).most_slots = usize::MAX;
                return self.give_back(Some(instance));
            }
            Err(Fault::GpuFull(_)) if self.is_gpu_crowded() => None,
            Err(Fault::GpuFull(cause)) => self.pool.do_without_gpu(&self.function, &cause).err(),
            Err(Fault::Crowded) => None,
            Err(Fault::Late) => Some(unloaded(&format!("it took more than {:?}", self.function.load_timeout()))),
            Err(Fault::Raised(cause) | Fault::Misshapen(cause)) => Some(unloaded(&cause)),
            Err(stopped) => Some(stopped),
        };
        if let Some(fault) = fault {
            let mut state = self.pool.state.lock();
            state.slots.retain(|slot| slot.id != self.slot);
            let others = state.count(self.function.version);
            let known = self.pool.known(&mut state, &self.function);
            known.most_slots = others.max(1);
            // While other instances run, the lack of one more only slows the query.
            if others == 0 {
                known.failures = (known.failures.0 + 1, Some(fault));
            } else {
                tracing::info!(function = self.function.name, ?fault, "runs fewer instances");
            }
        }
        self.give_back(None);
    }
}

fn unloaded(cause: &str) -> Fault {
    Fault::Stopped(Failure::Query(format!("it did not load: {cause}")))
}
