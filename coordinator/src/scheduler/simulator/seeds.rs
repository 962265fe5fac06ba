//! Random scenarios, each made from one seed.

use std::{collections::BTreeMap, ops::Range, panic};

use fastrand::Rng;
use gleaner_protocol::{Ability, ByteCount};

use super::{
    ledger::Verdict,
    scenario::{Blow, Fault, Flaw, Hardware, Job, Scenario},
    world::{simulate, wants_transcript},
};
use crate::scheduler::{Cost, Policy};

/// Evenly spread on a logarithmic scale.
fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

fn one_in(random: &mut Rng, count: u32) -> bool {
    random.u32(..count) == 0
}

fn hardware(random: &mut Rng) -> Hardware {
    Hardware {
        threads: if one_in(random, 4) { random.u32(2..=4) } else { 1 },
        speed: between(random, 0.4, 2.0),
        quota: if random.bool() { 1.0 } else { between(random, 0.15, 1.0) },
        memory: ByteCount::mib(128 << random.u32(0..4)),
        has_mount: !one_in(random, 3),
        has_python: random.bool(),
        gpu: if one_in(random, 5) { between(random, 0.5, 5000.0) } else { 0.0 },
        price: if one_in(random, 3) { 0.0 } else { between(random, 0.3, 30.0) },
        relays: random.bool(),
        name: None,
    }
}

fn shares(random: &mut Rng, atoms: usize) -> Vec<f64> {
    let most = if random.bool() { 1.0 } else { 20.0 };
    let sizes: Vec<f64> = (0..atoms).map(|_| between(random, 1.0, most)).collect();
    let total: f64 = sizes.iter().sum();
    sizes.iter().map(|size| size / total).collect()
}

fn cost(random: &mut Rng, work: f64) -> Cost {
    let mut bytes = |most| ByteCount(if one_in(random, 3) { between(random, 1e5, most) as u64 } else { 0 });
    Cost { transfer: bytes(1e7), memory: bytes(2e9), work: if one_in(random, 3) { 0.0 } else { work * random.f64() } }
}

fn blow(random: &mut Rng) -> Blow {
    let seconds = between(random, 0.01, 2.0);
    match random.u32(..8) {
        0 | 1 => Blow::Kill,
        2 => Blow::Leave,
        3 => Blow::Freeze(seconds),
        4 => Blow::Partition(seconds),
        5 => Blow::Throttle(0.05),
        6 => Blow::Throttle(between(random, 0.3, 20.0)),
        _ => Blow::LoseSpool(seconds / 4.0),
    }
}

fn add_fault(random: &mut Rng, job: Job, agents: usize) -> Job {
    let (time, victim) = (between(random, 0.001, 0.3), random.usize(..1000));
    let replacement = Fault::Join(hardware(random));
    let heal = time + between(random, 0.01, 1.0);
    match random.u32(..16) {
        0 => job.with(time, Fault::KillAll).with(heal, replacement),
        1 => job.with(time, replacement),
        2 => job.with(time, Fault::Bandwidth(0.1)).with(heal, Fault::Bandwidth(10.0)),
        3 => job.with(time, Fault::Withdraw),
        // Churn.
        4 => (1..5)
            .map(|turn| time * f64::from(turn))
            .fold(job, |job, time| job.with(time, Fault::Hit(victim, Blow::Kill)).with(time, replacement)),
        // Half of the pool is cut off.
        5 => (0..agents.div_ceil(2)).fold(job, |job, nth| job.with(time, Fault::Hit(nth, Blow::Partition(heal)))),
        _ => match blow(random) {
            blow @ (Blow::Kill | Blow::Leave) => job.with(time, Fault::Hit(victim, blow)).with(heal, replacement),
            blow => job.with(time, Fault::Hit(victim, blow)),
        },
    }
}

fn add_needs(random: &mut Rng, job: &mut Job) {
    let needs = &mut job.shape.needs;
    needs.abilities.extend(random.bool().then_some(Ability::Python));
    needs.avoids.extend(random.bool().then_some(Ability::Gpu));
    needs.memory = ByteCount::mib(128 << random.u32(0..4));
}

fn job(random: &mut Rng, agents: usize) -> Job {
    let work = between(random, 0.002, 0.15) * agents as f64;
    let rows = between(random, 1.0, 20.0 * agents as f64) as usize;
    let mut job = Job::scan(work, rows);
    if random.bool() {
        let columns = if random.bool() { 1 } else { random.usize(2..12) };
        job = Job::join(cost(random, work / 2.0), columns, work, rows);
        job.shape.columns = shares(random, columns);
        job.shape.setup = Cost { memory: ByteCount(0), ..cost(random, 0.01) };
        job.shape.area = cost(random, work);
    }
    job.shape.rows = shares(random, rows);
    let longest_delay = if one_in(random, 8) { 4.0 } else { 0.1 };
    job.delay = between(random, 0.001, longest_delay);
    job.spread = random.f64();
    job.memory_error = between(random, 0.5, 3.0);
    job.needs_mount = one_in(random, 8);
    let flaw = [Flaw::Heavy(10.0), Flaw::Heavy(3.0), Flaw::BadCast, Flaw::Fatal].get(random.usize(..24)).copied();
    job.flaw = flaw.map(|flaw| (random.u32(..rows as u32), flaw));
    if one_in(random, 6) {
        add_needs(random, &mut job);
    }
    if one_in(random, 5) {
        job = job.within(work * between(random, 0.1, 100.0));
    }
    if one_in(random, 4) {
        (job.split_bytes, job.shape.rows) = (between(random, 1e4, 3e6) as u64, shares(random, 4 * agents));
        job.flaw = job.flaw.map(|(row, flaw)| (row % (4 * agents as u32), flaw));
    }
    let job = if one_in(random, 5) {
        job.loading = [0.3, 10.0].map(|most| if random.bool() { 0.0 } else { between(random, 0.01, most) });
        job.gpu_delay = between(random, 1e-4, 0.05);
        job.special(if one_in(random, 4) { 0.0 } else { 100.0 }).misjudged(between(random, 0.001, 1000.0))
    } else {
        job.misjudged(between(random, 0.2, 5.0))
    };
    (0..random.u32(..4)).fold(job, |job, _| add_fault(random, job, agents))
}

fn scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let agents = match random.u32(..5000) {
        0 => random.usize(100..=1000),
        1..100 => random.usize(7..50),
        _ => random.usize(1..7),
    };
    let mut on = || !one_in(random, 8);
    let policy = Policy { lp: on(), stealing: on(), reassignment: on(), ..Policy::default() };
    let clients = if random.bool() { 1 } else { random.usize(2..4) };
    Scenario {
        seed,
        policy,
        pool: (0..agents).map(|_| hardware(random)).collect(),
        clients: (0..clients).map(|_| (0..random.u32(1..3)).map(|_| job(random, agents)).collect()).collect(),
        link_bytes_per_second: between(random, 5e7, 2e9),
        latency: between(random, 0.00005, 0.02),
        timeout: between(random, 0.05, 3.0),
    }
}

/// Counts the faults that met running work, and the stages' verdicts.
fn check(seeds: Range<u64>) -> BTreeMap<&'static str, u32> {
    let mut counts = BTreeMap::new();
    for seed in seeds {
        if wants_transcript() {
            println!("{:?}", scenario(seed));
        }
        let Ok(report) = panic::catch_unwind(|| simulate(&scenario(seed))) else {
            panic!("replay with GLEANER_SEEDS={seed}..{}", seed + 1);
        };
        let verdicts = report.scores.iter().flatten().map(|score| match score.verdict {
            Some(Verdict::Done) => ("stages done", 1),
            Some(Verdict::Failed(ref why)) if why.starts_with("over budget") => ("over budget", 1),
            Some(Verdict::Failed(_)) => ("stages failed", 1),
            _ => ("stages withdrawn", 1),
        });
        verdicts.chain(report.fired).for_each(|(name, count)| *counts.entry(name).or_default() += count);
    }
    counts
}

#[test]
fn a_batch_of_seeds_passes_and_meets_every_fault() {
    let counts = check(0..2000);
    let faults = ["kill", "leave", "freeze", "partition", "throttle", "join", "all lost", "bandwidth", "withdrawal"];
    let failures = ["bad cast", "missing mount", "out of memory", "lost spool", "fatal unit", "unmet needs"];
    for name in faults.iter().chain(&failures).chain(&["over budget", "loading cancelled"]) {
        assert!(counts.contains_key(name), "{name} never fired: {counts:?}");
    }
    assert!(counts["stages done"] > 4 * counts["stages failed"], "{counts:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..50 {
        assert_eq!(simulate(&scenario(seed)), simulate(&scenario(seed)));
    }
}

#[test]
#[ignore = "takes half a minute"]
fn many_seeds_pass() {
    let range = std::env::var("GLEANER_SEEDS").unwrap_or_else(|_| "0..100000".into());
    let (start, end) = range.split_once("..").expect("GLEANER_SEEDS is START..END");
    let counts = check(start.parse().unwrap()..end.parse().unwrap());
    println!("seeds {range} pass: {counts:?}");
    assert!(!counts.is_empty(), "the range is empty");
}
