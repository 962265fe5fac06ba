//! The virtual clock, and everything that is on its way.

use std::{cmp::Ordering, collections::BinaryHeap};

use gleaner_protocol::{AttemptId, StageId, Unit};

use super::scenario::Fault;
use crate::scheduler::Event;

/// A machine is named by its position, which is also its agent's id.
pub(super) enum Happening {
    Submit {
        client: usize,
        job: usize,
    },
    Fault(StageId, Fault),
    Order(usize, Order),
    News(Event),
    /// A thread's task reaches the end of a phase, unless the thread has since changed its plans.
    Step {
        machine: usize,
        thread: usize,
        plan: u64,
    },
    Beat(usize),
    Resume(usize),
    /// A unit kills its machine.
    Crash(usize),
    Disconnect {
        machine: usize,
        orderly: bool,
    },
}

pub(super) enum Order {
    Run(AttemptId, StageId, Unit),
    Cancel(AttemptId),
}

pub(super) struct Network {
    pub(super) now: f64,
    pub(super) random: fastrand::Rng,
    pub(super) bytes_per_second: f64,
    latency: f64,
    link_free: f64,
    pending: BinaryHeap<Pending>,
    sequence: u64,
}

impl Network {
    pub(super) fn new(seed: u64, bytes_per_second: f64, latency: f64) -> Self {
        let (random, pending) = (fastrand::Rng::with_seed(seed), BinaryHeap::new());
        Self { now: 0.0, random, bytes_per_second, latency, link_free: 0.0, pending, sequence: 0 }
    }

    pub(super) fn at(&mut self, time: f64, happening: Happening) {
        self.sequence += 1;
        self.pending.push(Pending { time: time.max(self.now), sequence: self.sequence, happening });
    }

    /// When a message sent now arrives.
    pub(super) fn arrival(&mut self) -> f64 {
        self.now + self.latency * (1.0 + self.random.f64())
    }

    /// When so many bytes will have crossed the shared link.
    pub(super) fn transfer(&mut self, bytes: f64) -> f64 {
        self.link_free = self.link_free.max(self.now) + bytes / self.bytes_per_second;
        self.link_free
    }

    pub(super) fn next_time(&self) -> Option<f64> {
        self.pending.peek().map(|pending| pending.time)
    }

    pub(super) fn pop(&mut self) -> Option<Happening> {
        let pending = self.pending.pop()?;
        self.now = self.now.max(pending.time);
        Some(pending.happening)
    }
}

struct Pending {
    time: f64,
    sequence: u64,
    happening: Happening,
}

impl Ord for Pending {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.total_cmp(&self.time).then(other.sequence.cmp(&self.sequence))
    }
}

impl PartialOrd for Pending {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Pending {
    fn eq(&self, other: &Self) -> bool {
        self.sequence == other.sequence
    }
}

impl Eq for Pending {}
