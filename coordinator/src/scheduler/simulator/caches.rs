//! Agents that read through the relay, behind a link of 1 Gbit/s.

use super::{
    ledger::Score,
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    world::simulate,
};

const RELAYED: Hardware = Hardware { relays: true, ..Hardware::CORE };
const LINK: f64 = 125e6;
const SPLIT: u64 = 1_500_000;
const SEEDS: u64 = 30;

fn scan(work: f64, atoms: usize) -> Job {
    Job { split_bytes: SPLIT, ..Job::scan(work, atoms) }
}

fn run(seed: u64, pool: &[Hardware], jobs: Vec<Job>) -> Vec<Score> {
    simulate(&Scenario { link_bytes_per_second: LINK, ..Scenario::new(seed, pool.to_vec(), jobs) }).scores.remove(0)
}

#[test]
fn a_second_run_reads_from_the_caches_and_is_nearly_as_fast_as_with_mounts() {
    let unequal = [1.0, 0.7, 0.5, 0.3].map(|quota| Hardware { quota, ..RELAYED });
    // The link, not their speed, shares the first run, so unequal agents have to even that out.
    for (name, pool, most_bytes, most_time) in [("like", [RELAYED; 4], 0.01, 1.1), ("unequal", unequal, 0.12, 1.4)] {
        let stages = [(0.2, 60, 0.3), (2.0, 400, 3.0), (0.02, 2, 1.0), (0.01, 1, 2.0), (0.5, 15, 0.5)];
        let once: Vec<Job> = stages.map(|(work, atoms, error)| scan(work, atoms).misjudged(error)).into();
        let total = |pool: &[Hardware], nth: usize, figure: fn(&Score) -> f64| {
            let runs = (0..SEEDS).map(|seed| run(seed, pool, [once.as_slice(); 2].concat()));
            runs.map(|scores| scores.iter().skip(nth * once.len()).take(once.len()).map(figure).sum::<f64>())
                .sum::<f64>()
        };
        let [first, second] = [0, 1].map(|nth| total(&pool, nth, |score| score.relayed_bytes as f64));
        let full = first / LINK / total(&pool, 0, |score| score.seconds);
        let mounted = pool.map(|hardware| Hardware { relays: false, ..hardware });
        let slowdown = total(&pool, 1, |score| score.seconds) / total(&mounted, 1, |score| score.seconds);
        println!(
            "{name}: the link {full:.3} full, then {:.3} of the bytes in {slowdown:.3} of the time",
            second / first
        );
        assert!(full > 0.9 && second < most_bytes * first && slowdown < most_time);
    }
}

#[test]
fn a_newcomer_steals_only_what_is_worth_the_miss() {
    for (work, share) in [(0.05, 0..1), (20.0, 15..25)] {
        let jobs = vec![scan(work, 60), Job::scan(0.001, 1).with(0.0, Fault::Join(RELAYED)), scan(work, 60)];
        let score = run(7, &[RELAYED; 2], jobs).remove(2);
        assert!(share.contains(score.atoms.get(&2).unwrap_or(&0)), "{score:?}");
    }
}

#[test]
fn a_holder_that_freezes_or_slows_loses_its_splits() {
    for blow in [Blow::Freeze(9.0), Blow::Kill, Blow::Throttle(0.02)] {
        let score = run(7, &[RELAYED; 3], vec![scan(3.0, 60), scan(3.0, 60).with(0.1, Fault::Hit(0, blow))]).remove(1);
        assert!(score.seconds < 1.9 && score.relayed_bytes > 10 * SPLIT, "{score:?}");
    }
}

#[test]
fn an_agent_with_a_mount_takes_what_the_link_would_slow() {
    let pool = [RELAYED, Hardware::CORE, RELAYED];
    let (light, heavy) = (run(7, &pool, vec![scan(0.06, 60)]).remove(0), run(7, &pool, vec![scan(30.0, 60)]).remove(0));
    assert!(light.relayed_bytes == 0 && heavy.seconds < 11.0, "{light:?} {heavy:?}");
}
