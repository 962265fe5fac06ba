//! Kernels against plain loops. Each test runs on the CPU, and on a GPU too if there is one.

mod compile;
mod similar;
mod theta;

use std::{collections::HashSet, sync::LazyLock};

use arrow::array::ArrayRef;
use gleaner_kernels::{Gpus, Join, Kernel, Preference, Search};

/// A build row and a probe row.
type Pairs = HashSet<(usize, usize)>;

fn on_each_processor(check: impl Fn(&Gpus)) {
    static GPUS: LazyLock<Gpus> = LazyLock::new(|| Gpus::new(Preference::Always));
    check(&Gpus::default());
    if GPUS.is_present() {
        check(&GPUS);
        let notes = GPUS.notes();
        assert!(notes.iter().all(|note| note.starts_with("GPU: ")), "the CPU stood in: {notes:?}");
    }
}

fn candidates<K: Kernel>(kernel: K, gpus: &Gpus, build: &[ArrayRef], probe: &[ArrayRef]) -> Pairs {
    let join = Join::new(kernel, gpus);
    let (block, mut probe) = (join.block(build).unwrap(), join.probe(probe).unwrap());
    let (mut search, mut found) = (Search::new(&block, 0..build[0].len(), &probe), Pairs::new());
    while let Some(pairs) = join.step(&block, &mut probe, &mut search) {
        for pair in pairs {
            assert!(found.insert((pair.build as usize, pair.probe as usize)), "{pair:?} came twice");
        }
    }
    found
}

fn pairs_where(builds: usize, probes: usize, holds: impl Fn(usize, usize) -> bool) -> Pairs {
    (0..builds).flat_map(|build| (0..probes).map(move |probe| (build, probe))).filter(|&(b, p)| holds(b, p)).collect()
}

/// Every expected pair is found, and at most `spare` others.
#[track_caller]
fn assert_covers(found: &Pairs, expected: &Pairs, spare: usize, case: &str) {
    assert_eq!(expected.difference(found).next(), None, "{case}: a pair was missed");
    assert!(found.len() <= expected.len() + spare, "{case}: {} candidates for {}", found.len(), expected.len());
}
