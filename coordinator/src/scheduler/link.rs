//! The coordinator's link, which all agents share.

use gleaner_protocol::ByteCount;

/// The link's speed can be learnt only by using it, and a pool of up to this many agents cannot
/// lose much by trying, so it is planned for a link this many times faster than the stated one.
pub(super) const SMALL_POOL: usize = 8;
/// A shorter burst may have gone no further than a buffer.
const SHORTEST_WITNESS_SECONDS: f64 = 0.02;

pub(super) struct Link {
    stated: f64,
    /// The most that it has been seen to carry in a second.
    seen: f64,
    /// When the builds and files that were sent for should all have crossed.
    busy_until: f64,
}

impl Link {
    pub(super) fn new(bytes_per_second: f64) -> Self {
        Self { stated: bytes_per_second.max(1.0), seen: 0.0, busy_until: 0.0 }
    }

    pub(super) fn bytes_per_second(&self) -> f64 {
        self.stated.max(self.seen)
    }

    /// The speed to plan with, for so many agents.
    pub(super) fn planned(&self, agents: usize) -> f64 {
        if agents <= SMALL_POOL { self.seen.max(self.stated * SMALL_POOL as f64) } else { self.bytes_per_second() }
    }

    pub(super) fn witness(&mut self, moved: ByteCount, seconds: f64) {
        self.seen = self.seen.max(moved.0 as f64 / seconds.max(SHORTEST_WITNESS_SECONDS));
    }

    /// Gives how long they will take to arrive.
    pub(super) fn book(&mut self, bytes: f64, now: f64) -> f64 {
        self.busy_until = self.busy_until.max(now) + bytes / self.bytes_per_second();
        self.busy_until - now
    }

    pub(super) fn is_busy(&self, now: f64) -> bool {
        self.busy_until > now
    }
}
