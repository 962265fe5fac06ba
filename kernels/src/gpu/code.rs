//! One kernel's text, its machine code, and how fast it has been on the CPU and on GPUs.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Fault, card::LINGER, compile};

/// Opening a card and compiling take a few times this long, so they wait until the CPU has spent it.
const WORTH_LOADING: Duration = Duration::from_millis(150);
/// The slower of the two gets this share of the time, in case it has become the faster.
const RETRIAL_SHARE: f64 = 0.01;
/// How much of a pace is kept at each step.
const MEMORY: f64 = 0.9;

pub(crate) struct Code {
    pub(crate) source: String,
    name: &'static str,
    /// By compute capability.
    binaries: Mutex<HashMap<i32, Vec<u8>>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The CPU and the GPU, by the logarithm of a task's size: small tasks do not repay a launch.
    races: HashMap<u32, [Runner; 2]>,
    last_step: Option<Instant>,
    /// How long any thread has been running it since it last lay unused.
    busy: Duration,
}

#[derive(Clone, Copy, Default)]
struct Runner {
    seconds: f64,
    recent_seconds: f64,
    recent_work: f64,
}

impl History {
    fn race(&mut self, size: usize) -> &mut [Runner; 2] {
        self.races.entry(size.max(1).ilog(4)).or_default()
    }
}

impl Code {
    pub(super) fn new(name: &'static str, source: &str) -> Self {
        Self { source: source.to_owned(), name, binaries: Mutex::default(), history: Mutex::default() }
    }

    pub(super) fn binary(&self, capability: i32) -> Result<Vec<u8>, Fault> {
        let mut binaries = self.binaries.lock();
        if let Some(binary) = binaries.get(&capability) {
            return Ok(binary.clone());
        }
        let binary = compile(&self.source, capability).map_err(Fault::Other)?;
        Ok(binaries.entry(capability).or_insert(binary).clone())
    }

    pub(super) fn is_worth_loading(&self) -> bool {
        let history = self.history.lock();
        history.busy >= WORTH_LOADING && history.last_step.is_some_and(|last| last.elapsed() < LINGER)
    }

    /// Time spent waiting for other threads' launches counts, so threads that a GPU cannot keep
    /// busy use the CPU.
    pub(super) fn favours_gpu(&self, size: usize) -> bool {
        let mut history = self.history.lock();
        let [cpu, gpu] = history.race(size);
        let gpu_leads = gpu.recent_work * cpu.recent_seconds >= cpu.recent_work * gpu.recent_seconds;
        let (faster, slower) = if gpu_leads { (gpu, cpu) } else { (cpu, gpu) };
        // One that led for long and then fell behind owes a step, and not all of that time.
        let allowed = faster.seconds * RETRIAL_SHARE;
        slower.seconds = slower.seconds.min(allowed + slower.recent_seconds * (1.0 - MEMORY));
        gpu_leads == (slower.seconds >= allowed)
    }

    /// A step did `work` of a task of `size`.
    pub(crate) fn ran(&self, on_gpu: bool, size: usize, work: usize, took: Duration) {
        tracing::trace!(work, ?took, "{} on the {}", self.name, if on_gpu { "GPU" } else { "CPU" });
        let mut history = self.history.lock();
        let since = history.last_step.replace(Instant::now()).map_or(took, |last| last.elapsed());
        history.busy = if since > LINGER { took } else { history.busy + took.min(since) };
        let runner = &mut history.race(size)[usize::from(on_gpu)];
        runner.seconds += took.as_secs_f64();
        runner.recent_seconds = runner.recent_seconds * MEMORY + took.as_secs_f64();
        runner.recent_work = runner.recent_work * MEMORY + work as f64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The GPU's share of the time, when a step takes so many microseconds on each.
    fn gpu_share(code: &Code, size: usize, micros: [u64; 2]) -> f64 {
        let mut spent = [0, 0];
        for _ in 0..20_000 {
            let on_gpu = code.favours_gpu(size);
            code.ran(on_gpu, size, size, Duration::from_micros(micros[usize::from(on_gpu)]));
            spent[usize::from(on_gpu)] += micros[usize::from(on_gpu)];
        }
        spent[1] as f64 / (spent[0] + spent[1]) as f64
    }

    #[test]
    fn each_size_of_task_goes_where_it_is_faster() {
        let code = Code::new("test", "");
        assert!(!code.is_worth_loading());
        assert!(gpu_share(&code, 1 << 10, [10, 100]) < 0.02);
        assert!(gpu_share(&code, 1 << 30, [1000, 100]) > 0.98);
        assert!(gpu_share(&code, 1 << 30, [1000, 5000]) < 0.02, "a GPU that has become slow is left");
        assert!(gpu_share(&code, 1 << 30, [1000, 100]) > 0.02, "and is found again");
    }
}
