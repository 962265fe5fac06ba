//! What things cost, in seconds of the reference core. Only their proportions matter much: the
//! scheduler corrects each stage's total from its first units.

use gleaner_protocol::{BucketRule, ByteCount};

use super::{Placement, estimate::Estimate};
use crate::scheduler::Cost;

const NANOSECOND: f64 = 1e-9;
pub(super) const READ_BYTE: f64 = 1.2 * NANOSECOND;
pub(super) const OPEN_FILE: f64 = 10_000.0 * NANOSECOND;
pub(super) const PARSE_BYTE: f64 = 8.0 * NANOSECOND;
/// To find where one value of a text file ends, whether or not it is wanted.
pub(super) const SKIP_VALUE: f64 = 6.0 * NANOSECOND;
pub(super) const SURVEY_BYTE: f64 = 5.0 * NANOSECOND;
pub(super) const ENCODE_BYTE: f64 = 3.0 * NANOSECOND;
/// To decode, compute or copy one value.
pub(super) const VALUE: f64 = 1.5 * NANOSECOND;
pub(super) const PROBE_ROW: f64 = 6.0 * NANOSECOND;
pub(super) const BUILD_ROW: f64 = 15.0 * NANOSECOND;
pub(super) const GROUP_ROW: f64 = 12.0 * NANOSECOND;
pub(super) const SORT_ROW: f64 = 80.0 * NANOSECOND;
/// To test one pair of rows in a join with no equality.
pub(super) const PAIR: f64 = 1.5 * NANOSECOND;
/// To compress and encrypt one byte of the spool, or to undo that.
const SPOOL_BYTE: f64 = 4.0 * NANOSECOND;
pub(super) const COMPRESSION: f64 = 0.35;
/// To reach a row of a hash table that no cache holds.
const CACHE_MISS: f64 = 25.0 * NANOSECOND;
const CACHED_BYTES: f64 = 64e6;
const HASH_ENTRY_BYTES: f64 = 24.0;

/// The pool, as far as plans depend on it.
#[derive(Clone, Copy, Debug)]
pub struct PoolModel {
    pub agents: f64,
    /// Of all agents together.
    pub threads: f64,
    /// Of the agent with the least.
    pub memory: ByteCount,
    /// The work that the whole pool could do while one byte crosses the coordinator's link.
    pub work_per_byte: f64,
    /// The part of the agents that read files through the coordinator.
    pub relayed: f64,
    /// A stage with no more work than this is not worth a round trip.
    pub small_work: f64,
    pub placement: Placement,
}

impl PoolModel {
    /// One number for work and bytes together.
    pub(super) fn price(&self, cost: Cost) -> f64 {
        cost.work + cost.transfer.0 as f64 * self.work_per_byte
    }

    /// What one hash table may take of an agent's memory.
    pub(super) fn build_memory(&self) -> f64 {
        self.memory.0 as f64 / 3.0
    }

    /// How many atoms let the pool share an axis evenly.
    pub(super) fn wanted_atoms(&self) -> usize {
        4 * self.threads as usize
    }

    /// About how many units the scheduler cuts a long stage into.
    pub(super) fn units(&self) -> f64 {
        16.0 * self.threads
    }

    /// Enough buckets for `bytes` to be shared evenly and for each to fit in memory. No more,
    /// since each unit writes a piece for each.
    pub(super) fn buckets(&self, bytes: f64) -> usize {
        const FINE_BYTES: f64 = 4e6;
        let even = (bytes / FINE_BYTES).clamp(self.wanted_atoms() as f64, self.units());
        let fitting = bytes / (self.memory.0 as f64 / 24.0).min(64e6);
        even.max(fitting).clamp(2.0, 4096.0) as usize
    }

    pub(super) fn hash_buckets(&self, bytes: f64) -> BucketRule {
        BucketRule::Hash { bits: self.buckets(bytes).next_power_of_two().ilog2() as u8 }
    }
}

pub(super) fn work(work: f64) -> Cost {
    Cost { work, ..Cost::default() }
}

/// To write `bytes` of the spool, or to read them.
pub(super) fn transfer(bytes: f64) -> Cost {
    Cost { work: bytes * SPOOL_BYTE, transfer: ByteCount(bytes as u64), ..Cost::default() }
}

pub(super) fn spooled_bytes(rows: &Estimate) -> f64 {
    /// Values this large are mostly images and the like, which are compressed already.
    const DENSE_BYTES: f64 = 1024.0;
    rows.rows
        * rows.columns.iter().map(|c| c.width * if c.width < DENSE_BYTES { COMPRESSION } else { 1.0 }).sum::<f64>()
}

pub(super) fn hash_table(rows: &Estimate) -> Cost {
    let memory = ByteCount((rows.bytes() + rows.rows * HASH_ENTRY_BYTES) as u64);
    Cost { work: rows.rows * (BUILD_ROW + VALUE * rows.columns.len() as f64), memory, ..Cost::default() }
}

/// What each row built into or looked up in a hash table of `bytes` costs beyond the usual.
pub(super) fn cache_misses(bytes: f64) -> f64 {
    CACHE_MISS * (bytes / CACHED_BYTES).min(1.0)
}

pub(super) fn sum(costs: impl IntoIterator<Item = Cost>) -> Cost {
    let add = |a: Cost, b: Cost| Cost {
        work: a.work + b.work,
        transfer: a.transfer + b.transfer,
        memory: a.memory + b.memory,
    };
    costs.into_iter().fold(Cost::default(), add)
}
