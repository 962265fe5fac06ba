//! How many cores programs other than Gleaner keep busy.

use std::{
    collections::VecDeque,
    fs::File,
    io::{BufRead, BufReader},
    time::Instant,
};

use rustix::param::clock_ticks_per_second;

use super::Family;

/// Readings come twice a second, so these span 2 s: a brief task does not drive a worker out.
const READINGS: usize = 5;
/// The kernel's own threads do some of a worker's work, and the machine's time is only sampled.
const OWN_MARGIN: f64 = 1.03;
/// The worker's time takes a search of all processes, so it waits until the machine has used this much.
const LEAST_TICKS: u64 = 10;

pub(super) struct Load {
    pub(super) worker: Option<Family>,
    /// The machine's CPU time and the worker's, as far as they have been counted.
    counted: (u64, u64),
    foreign_ticks: f64,
    history: VecDeque<(Instant, f64)>,
}

/// User, nice and system time. Interrupts are left out, since a worker's traffic causes them.
fn machine_ticks() -> u64 {
    let line = File::open("/proc/stat").ok().and_then(|stat| BufReader::new(stat).lines().next()?.ok());
    line.unwrap_or_default().split_whitespace().skip(1).take(3).filter_map(|field| field.parse::<u64>().ok()).sum()
}

impl Load {
    pub(super) fn new() -> Self {
        Self { worker: None, counted: (machine_ticks(), 0), foreign_ticks: 0.0, history: VecDeque::new() }
    }

    pub(super) fn set_worker(&mut self, worker: Option<Family>) -> Option<Family> {
        self.counted = (machine_ticks(), worker.map_or(0, Family::ticks));
        std::mem::replace(&mut self.worker, worker)
    }

    /// `None` at first.
    pub(super) fn read(&mut self) -> Option<f64> {
        let machine = machine_ticks();
        if machine >= self.counted.0 + LEAST_TICKS {
            let own = self.worker.map_or(0, Family::ticks);
            let before = std::mem::replace(&mut self.counted, (machine, own));
            self.foreign_ticks += (machine - before.0) as f64 - own.saturating_sub(before.1) as f64 * OWN_MARGIN;
        }
        self.history.push_back((Instant::now(), self.foreign_ticks));
        let (then, ticks) = (self.history.len() == READINGS).then(|| self.history.pop_front()).flatten()?;
        // Orders from the owner bring readings of their own, which could leave too short a span.
        let seconds = then.elapsed().as_secs_f64().max(1.0);
        Some((self.foreign_ticks - ticks) / clock_ticks_per_second() as f64 / seconds)
    }
}
