//! The running instances of a machine's functions: one for each busy thread, as far as memory goes.
//!
//! An instance loads on a thread of its own and outlasts the attempt that asked for it. Otherwise
//! a machine whose attempts keep losing races would never finish loading.

mod load;
mod room;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use gleaner_protocol::CodeHash;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{
    CodeSource, Function, Settings,
    instance::{Fault, Instance, Program},
    wasm,
    watch::TICK,
};

/// An instance ends when it has been idle for this long.
const IDLE_LIFE: Duration = Duration::from_secs(60);
const FIRST_CALL_ROWS: usize = 16;

pub(crate) struct Pool {
    pub(crate) settings: Settings,
    state: Mutex<State>,
    /// An instance became idle, ended or failed to load.
    changed: Condvar,
    used: Condvar,
}

#[derive(Default)]
struct State {
    functions: HashMap<CodeHash, Known>,
    slots: Vec<Slot>,
    last_slot: u64,
    /// How many instances the GPUs hold, once they have been found full.
    gpu_slots: Option<usize>,
    has_keeper: bool,
}

/// For each entry, how many rows its next call may be given.
pub(crate) type Pace = [AtomicUsize; 3];

/// A function that was called lately.
struct Known {
    program: Option<Arc<dyn Program>>,
    pace: Arc<Pace>,
    used: Instant,
    /// The callers that wait for an instance.
    waiting: usize,
    /// The most memory that an instance has taken, or was said to take.
    bytes: u64,
    /// It starts at one, so that the first instance shows how large the others will be.
    most_slots: usize,
    uses_gpu: bool,
    /// How many loads have failed, and why the last did.
    failures: (u64, Option<Fault>),
}

struct Slot {
    id: u64,
    version: CodeHash,
    bytes: u64,
    gpu: Option<usize>,
    phase: Phase,
}

enum Phase {
    /// With the flag that cancels it.
    Loading(Arc<AtomicBool>),
    Idle(Box<dyn Instance>, Instant),
    Busy,
}

/// An instance's place in the pool.
#[derive(Clone)]
pub(crate) struct Seat {
    pool: Arc<Pool>,
    slot: u64,
    function: Arc<Function>,
    /// As they were when the instance was taken.
    gpu_slots: Option<usize>,
}

impl Pool {
    pub(crate) fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, state: Mutex::default(), changed: Condvar::new(), used: Condvar::new() })
    }

    pub(crate) fn pace(&self, function: &Function) -> Arc<Pace> {
        self.known(&mut self.state.lock(), function).pace.clone()
    }

    /// Waits for an instance, which the caller must give back through its seat.
    pub(crate) fn take(
        self: &Arc<Self>,
        function: &Arc<Function>,
        source: &CodeSource,
        cancelled: &AtomicBool,
    ) -> Result<(Seat, Box<dyn Instance>), Fault> {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_keeper, true) {
            let pool = self.clone();
            let keeper = std::thread::Builder::new().name("functions".into()).spawn(move || pool.keep());
            keeper.inspect_err(|_| state.has_keeper = false).map_err(Fault::machine)?;
        }
        let known = self.known(&mut state, function);
        known.waiting += 1;
        let failures = known.failures.0;
        let taken = loop {
            if cancelled.load(Relaxed) {
                break Err(Fault::cancelled());
            }
            if let Some((slot, instance)) = state.take_idle(function.version) {
                break Ok((self.seat(&state, slot, function), instance));
            }
            if let (count, Some(fault)) = &self.known(&mut state, function).failures
                && *count > failures
            {
                break Err(fault.clone());
            }
            if let Err(fault) = self.load_if_room(&mut state, function, source) {
                break Err(fault);
            }
            tokio::task::block_in_place(|| self.changed.wait_for(&mut state, TICK));
        };
        self.known(&mut state, function).waiting -= 1;
        self.used.notify_one();
        taken
    }

    pub(crate) fn release(&self) {
        let state = self.state.lock();
        for slot in &state.slots {
            if let Phase::Loading(cancelled) = &slot.phase {
                cancelled.store(true, Relaxed);
            }
        }
        self.expire(&mut { state }, Duration::ZERO);
    }

    fn known<'a>(&self, state: &'a mut State, function: &Function) -> &'a mut Known {
        let known = state.functions.entry(function.version).or_insert_with(|| Known {
            program: None,
            pace: Arc::new([FIRST_CALL_ROWS; 3].map(AtomicUsize::new)),
            used: Instant::now(),
            waiting: 0,
            bytes: function.memory.0,
            most_slots: 1,
            uses_gpu: function.gpu != crate::GpuUse::No && self.settings.gpus.is_some(),
            failures: (0, None),
        });
        known.used = Instant::now();
        known
    }

    fn seat(self: &Arc<Self>, state: &State, slot: u64, function: &Arc<Function>) -> Seat {
        Seat { pool: self.clone(), slot, function: function.clone(), gpu_slots: state.gpu_slots }
    }

    /// Keeps time for WebAssembly and ends idle instances, until there are none.
    fn keep(&self) {
        let mut state = self.state.lock();
        while !state.functions.is_empty() {
            let is_active = |slot: &Slot| !matches!(slot.phase, Phase::Idle(_, since) if since.elapsed() > TICK);
            if state.slots.iter().any(is_active) {
                MutexGuard::unlocked(&mut state, || std::thread::sleep(TICK));
                wasm::tick();
            } else {
                self.used.wait_for(&mut state, IDLE_LIFE / 20);
            }
            self.expire(&mut state, IDLE_LIFE);
        }
        (state.has_keeper, state.gpu_slots) = (false, None);
    }

    fn expire(&self, state: &mut MutexGuard<'_, State>, life: Duration) {
        let State { functions, slots, .. } = &mut **state;
        let is_old = |slot: &mut Slot| matches!(slot.phase, Phase::Idle(_, since) if since.elapsed() >= life);
        let ended: Vec<_> = slots.extract_if(.., is_old).collect();
        functions.retain(|version, known| {
            known.waiting > 0 || known.used.elapsed() < life || slots.iter().any(|slot| slot.version == *version)
        });
        MutexGuard::unlocked(state, || drop(ended));
    }
}

impl State {
    /// Takes the oldest, so that those that are not needed go idle.
    fn take_idle(&mut self, version: CodeHash) -> Option<(u64, Box<dyn Instance>)> {
        let slot =
            self.slots.iter_mut().find(|slot| slot.version == version && matches!(slot.phase, Phase::Idle(..)))?;
        match std::mem::replace(&mut slot.phase, Phase::Busy) {
            Phase::Idle(instance, _) => Some((slot.id, instance)),
            _ => None,
        }
    }

    fn count(&self, version: CodeHash) -> usize {
        self.slots.iter().filter(|slot| slot.version == version).count()
    }
}

impl Seat {
    /// `None` if the instance has ended.
    pub(crate) fn give_back(self, instance: Option<Box<dyn Instance>>) {
        let mut state = self.pool.state.lock();
        match (state.slots.iter_mut().find(|slot| slot.id == self.slot), instance) {
            (Some(slot), Some(instance)) => slot.phase = Phase::Idle(instance, Instant::now()),
            _ => state.slots.retain(|slot| slot.id != self.slot),
        }
        self.pool.changed.notify_all();
    }
}
