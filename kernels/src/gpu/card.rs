//! One GPU: opened at first use, closed when it has lain unused, and left alone after a fault.

use std::{
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cudarc::{
    driver::{CudaContext, CudaFunction},
    nvrtc::Ptx,
};
use parking_lot::Mutex;

use super::{
    Code, Fault, MOST_KERNELS,
    seat::{Lane, Seat},
};

/// An open card holds some hundreds of megabytes, of its own memory and of the host's.
pub(super) const LINGER: Duration = Duration::from_secs(20);
/// Longer than `LINGER`, so that the next try has a new context.
const REST: Duration = Duration::from_secs(60);
/// Turing, the first with the matrix instructions that are used.
const OLDEST_CAPABILITY: i32 = 75;

pub(super) struct Card {
    pub(super) ordinal: usize,
    state: Mutex<State>,
}

struct State {
    open: Option<Arc<Open>>,
    used: Instant,
    failed: Option<Instant>,
    note: Option<String>,
}

pub(super) struct Open {
    pub(super) context: Arc<CudaContext>,
    /// Those that no seat is using.
    pub(super) lanes: Mutex<Vec<Lane>>,
    capability: i32,
    functions: Mutex<HashMap<String, CudaFunction>>,
}

impl Card {
    pub(super) fn new(ordinal: usize) -> Arc<Self> {
        let state = State { open: None, used: Instant::now(), failed: None, note: None };
        Arc::new(Self { ordinal, state: Mutex::new(state) })
    }

    pub(super) fn note(&self) -> Option<String> {
        self.state.lock().note.clone()
    }

    pub(super) fn set_note(&self, what: &str) {
        let note = format!("GPU {} {what}", self.ordinal);
        if self.state.lock().note.replace(note.clone()).is_none_or(|old| old != note) {
            tracing::warn!("{note}");
        }
    }

    /// Rests the card if `result` is a fault.
    pub(super) fn attempt<T>(&self, result: Result<T, impl Into<Fault>>) -> Option<T> {
        let rest = |fault: Fault| {
            self.set_note(&format!("left its work to the CPU: {fault}"));
            self.state.lock().failed = Some(Instant::now());
        };
        result.map_err(Into::into).map_err(rest).ok()
    }

    /// How many are taken, or `None` while it rests.
    pub(super) fn seats(&self) -> Option<usize> {
        let state = self.state.lock();
        let seats = state.open.as_ref().map_or(0, |open| Arc::strong_count(open) - 1);
        state.failed.is_none_or(|failed| failed.elapsed() > REST).then_some(seats)
    }

    /// `None` unless the kernel has been loaded.
    pub(super) fn seat(self: &Arc<Self>, code: &Code) -> Option<Seat> {
        let open = self.touch()?;
        let function = open.functions.lock().get(&code.source)?.clone();
        self.attempt(Seat::new(self.clone(), open, function))
    }

    fn touch(&self) -> Option<Arc<Open>> {
        let mut state = self.state.lock();
        state.used = Instant::now();
        state.open.clone()
    }

    pub(super) fn load(self: &Arc<Self>, code: &Code) -> Result<(), Fault> {
        let open = self.touch().map_or_else(|| self.open(), Ok)?;
        if !open.functions.lock().contains_key(&code.source) {
            let module = open.context.load_module(Ptx::from_binary(code.binary(open.capability)?))?;
            let (function, mut functions) = (module.load_function("run")?, open.functions.lock());
            if functions.len() > MOST_KERNELS {
                functions.clear();
            }
            functions.insert(code.source.clone(), function);
        }
        Ok(())
    }

    fn open(self: &Arc<Self>) -> Result<Arc<Open>, Fault> {
        let context = CudaContext::new(self.ordinal)?;
        let (major, minor) = context.compute_capability()?;
        let capability = 10 * major + minor;
        if capability < OLDEST_CAPABILITY {
            return Err(Fault::Other(format!("its compute capability is {major}.{minor}, and 7.5 is needed")));
        }
        // SAFETY: a seat waits for each upload and launch, so no buffer is in use between its calls.
        unsafe { context.disable_event_tracking() };
        let open = Arc::new(Open { context, capability, lanes: Mutex::default(), functions: Mutex::default() });
        let card = self.clone();
        let keeper = thread::Builder::new().name("gpu".into()).spawn(move || card.close_when_unused());
        keeper.map_err(|error| Fault::Other(error.to_string()))?;
        *self.state.lock() = State { open: Some(open.clone()), used: Instant::now(), failed: None, note: None };
        Ok(open)
    }

    fn close_when_unused(&self) {
        loop {
            thread::sleep(LINGER / 4);
            let mut state = self.state.lock();
            let is_stale = state.used.elapsed() > LINGER;
            if state.open.take_if(|open| is_stale && Arc::strong_count(open) == 1).is_some() {
                // The driver and the compiler use the C library's heap, which keeps what they free.
                #[cfg(target_env = "gnu")]
                // SAFETY: any thread may call it at any time.
                let _ = unsafe { libc::malloc_trim(0) };
                return;
            }
        }
    }
}
