//! Stops a call that is cancelled, late or too large.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::{instance::Fault, pool::Seat};

/// How often a running call is checked.
pub(crate) const TICK: Duration = Duration::from_millis(20);
const HAND_OVER_EVERY: Duration = Duration::from_millis(100);
/// A cancelled call that ends within this time spares its instance, and so the loading of a model.
const GRACE: Duration = Duration::from_millis(200);
/// A longer time between two checks is the machine's, frozen or starved, and not the function's.
const LONGEST_GAP: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Watch {
    pub(crate) seat: Seat,
    cancelled: Arc<AtomicBool>,
    cancelled_at: Option<Instant>,
    checked: Instant,
    left: Duration,
    handed_over: Instant,
}

impl Watch {
    pub(crate) fn new(seat: Seat, cancelled: Arc<AtomicBool>, limit: Duration) -> Self {
        let now = Instant::now();
        Self { seat, cancelled, cancelled_at: None, checked: now, left: limit, handed_over: now }
    }

    pub(crate) fn restart_clock(&mut self, limit: Duration) {
        (self.checked, self.left) = (Instant::now(), limit);
    }

    pub(crate) fn check(&mut self) -> Result<(), Fault> {
        if self.cancelled.load(Relaxed) && self.cancelled_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
            return Err(Fault::cancelled());
        }
        // The tasks queued behind a long call, among them the one that would cancel it, get another
        // thread. Doing this around every call would cost more than a short call takes.
        if self.handed_over.elapsed() > HAND_OVER_EVERY {
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_micros(500)));
            self.handed_over = Instant::now();
        }
        let last = std::mem::replace(&mut self.checked, Instant::now());
        self.left = self.left.checked_sub((self.checked - last).min(LONGEST_GAP)).ok_or(Fault::Late)?;
        Ok(())
    }
}
