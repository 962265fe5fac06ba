//! What programs other than Gleaner use of the machine.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    time::{Duration, Instant},
};

use gleaner_protocol::ByteCount;
use rustix::param::clock_ticks_per_second;
use sysinfo::{MemoryRefreshKind, System};

use super::{Family, gpu::Gpus, on_battery};
use crate::policy::Usage;

/// Long enough that a brief task does not drive a worker out.
const PERIOD: Duration = Duration::from_millis(1900);
/// The kernel's own threads do some of a worker's work, and the machine's time is only sampled.
const OWN_MARGIN: f64 = 1.03;

pub(crate) struct Meter {
    system: System,
    gpus: Option<Gpus>,
    worker: Option<Family>,
    /// When the period began, with the machine's CPU time and the worker's.
    start: (Instant, u64, u64),
    last: Option<Usage>,
}

/// User, nice and system time. Interrupts are left out, since a worker's traffic causes them.
fn machine_ticks() -> u64 {
    let line = File::open("/proc/stat").ok().and_then(|stat| BufReader::new(stat).lines().next()?.ok());
    line.unwrap_or_default().split_whitespace().skip(1).take(3).filter_map(|field| field.parse::<u64>().ok()).sum()
}

impl Meter {
    pub(crate) fn new() -> Self {
        let gpus = Gpus::find();
        Self { system: System::new(), gpus, worker: None, start: (Instant::now(), machine_ticks(), 0), last: None }
    }

    fn sample(&self) -> (Instant, u64, u64) {
        (Instant::now(), machine_ticks(), self.worker.map_or(0, Family::ticks))
    }

    pub(crate) fn set_worker(&mut self, worker: Option<Family>) -> Option<Family> {
        let before = std::mem::replace(&mut self.worker, worker);
        self.start = self.sample();
        before
    }

    /// Over the last whole period, if there has been one.
    pub(crate) fn read(&mut self) -> Option<Usage> {
        if self.start.0.elapsed() >= PERIOD {
            let (now, machine, own) = self.sample();
            let start = std::mem::replace(&mut self.start, (now, machine, own));
            let ticks = machine.saturating_sub(start.1) as f64 - own.saturating_sub(start.2) as f64 * OWN_MARGIN;
            self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
            self.last = Some(Usage {
                load: ticks / clock_ticks_per_second() as f64 / (now - start.0).as_secs_f64(),
                gpu_percent: self.gpus.as_mut().map_or(0, |gpus| gpus.foreign_percent(self.worker)),
                free_memory: ByteCount(self.system.available_memory()),
                on_battery: on_battery(Path::new("/sys/class/power_supply")),
            });
        }
        self.last
    }
}
