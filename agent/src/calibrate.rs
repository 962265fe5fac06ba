//! A first measure of this machine's speed. The coordinator refines it from every unit.

use std::{
    collections::HashMap,
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

use gleaner_protocol::Rate;

/// Long enough to span several periods of a CPU quota.
const DURATION: Duration = Duration::from_millis(100);
const KEYS: u64 = 4096;
/// What the reference core, one of a 2024 server's, does.
const REFERENCE_ROUNDS_PER_SECOND: f64 = 6000.0;

/// Times a small hash join on all threads at once, by the wall clock, so that other load and
/// shared cores count.
pub fn calibrate(threads: usize) -> Rate {
    let began = Instant::now();
    let work = || {
        let mut rounds = 0.0;
        while rounds == 0.0 || began.elapsed() < DURATION {
            let table: HashMap<u64, u64> = (0..black_box(KEYS)).map(|key| (key * 3, key)).collect();
            black_box((0..KEYS * 3).filter_map(|key| table.get(&key)).sum::<u64>());
            rounds += 1.0;
        }
        rounds
    };
    let rounds: f64 = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).sum()
    });
    Rate(rounds / began.elapsed().as_secs_f64() / REFERENCE_ROUNDS_PER_SECOND)
}
