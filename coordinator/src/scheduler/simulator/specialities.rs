//! CPU and GPU agents at one speciality.

use std::time::Duration;

use gleaner_protocol::{AgentId, ByteCount};

use super::{
    faults::check,
    ledger::Score,
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    world::simulate,
};
use crate::scheduler::{Cost, Event, Policy, Scheduler};

const GUESS: f64 = 100.0;
const CPU: Hardware = Hardware { threads: 4, ..Hardware::CORE };
/// Of the three CPU agents together.
const CPU_RATE: f64 = 12.0;
const SEEDS: u64 = 10;

/// The GPU agent is first, and `ratio` times as fast as each of the others.
fn pool(ratio: f64) -> Vec<Hardware> {
    vec![Hardware { gpu: ratio * 4.0, ..CPU }, CPU, CPU, CPU]
}

fn model(work: f64, atoms: usize) -> Job {
    Job { gpu_delay: 0.002, ..Job::scan(work, atoms).special(GUESS) }
}

fn run(seed: u64, pool: &[Hardware], job: &Job) -> Score {
    simulate(&Scenario::new(seed, pool.to_vec(), vec![job.clone()])).last().clone()
}

/// Over the seeds, and over estimates from 1,000 times too high to 1,000 times too low.
fn worst(figure: impl Fn(u64, f64) -> f64) -> f64 {
    let cases = (0..SEEDS).flat_map(|seed| [0.001, 1.0, 1000.0].map(|error| (seed, error)));
    cases.map(|(seed, error)| figure(seed, error)).fold(0.0, f64::max)
}

#[test]
fn each_agent_gets_its_share_and_none_lengthens_the_stage() {
    for (ratio, atoms) in [0.5, 5.0, 100.0, 5000.0].into_iter().flat_map(|ratio| [(ratio, 200), (ratio, 20_000)]) {
        let (pool, ideal) = (pool(ratio), 10.0);
        let job = model(ideal * (ratio * 4.0 + CPU_RATE), atoms);
        let seconds = |seed, pool: &[Hardware], error| run(seed, pool, &job.clone().misjudged(error)).seconds;
        let over_ideal = worst(|seed, error| seconds(seed, &pool, error) / ideal);
        let faster = if ratio < 3.0 { &pool[1..] } else { &pool[..1] };
        let over_alone = worst(|seed, error| seconds(seed, &pool, error) / seconds(seed, faster, error));
        println!(
            "{ratio} times, {atoms} atoms: {over_ideal:.3} of the ideal, {over_alone:.3} of the faster kind alone"
        );
        assert!(over_ideal < 1.15 && over_alone < 1.005);
    }
}

#[test]
fn many_slow_agents_hardly_lengthen_a_gpus_join() {
    let many = Hardware { threads: 16, ..Hardware::CORE };
    for (bytes, threads) in [(1_000_000, 1), (1_000_000, 16), (200_000_000, 1), (200_000_000, 16)] {
        let build = Cost { work: 0.2, transfer: ByteCount(bytes), memory: ByteCount(bytes) };
        let mut job = Job { loading: [0.0, 0.5], gpu_delay: 0.002, ..Job::join(build, 8, 0.0, 2000).special(GUESS) };
        job.shape.area.work = 5e4;
        let pool = [vec![Hardware { gpu: 1e4, threads, ..many }], vec![many; 12]].concat();
        let twice =
            |pool: &[Hardware]| simulate(&Scenario::new(7, pool.to_vec(), vec![job.clone(); 2])).scores.remove(0);
        let (together, alone) = (twice(&pool), twice(&pool[..1]));
        let [first, second] = [0, 1].map(|nth| together[nth].seconds / alone[nth].seconds);
        println!("a build of {bytes} bytes, {threads} threads: {first:.3} and then {second:.3} of the GPU alone");
        assert!(first < 1.15 && second < 1.04);
    }
}

#[test]
fn a_gpu_that_is_slow_to_start_each_unit_gets_large_ones() {
    let job = Job { gpu_delay: 0.1, ..model(4e5, 60_000) };
    let pool = [Hardware { gpu: 2e4, ..Hardware::CORE }, CPU];
    let over_ideal = worst(|seed, error| run(seed, &pool, &job.clone().misjudged(error)).seconds / 20.0);
    println!("100 ms for each unit: {over_ideal:.3} of the ideal");
    assert!(over_ideal < 1.25);
}

#[test]
fn a_gpu_that_loads_for_long_is_left_to_it_and_then_does_its_share() {
    for ratio in [0.5, 100.0] {
        let (gpu, ideal) = (ratio * 4.0, 20.0);
        let job = Job { loading: [1.0, 10.0], ..model(gpu * (ideal - 10.0) + CPU_RATE * (ideal - 1.0), 4000) };
        let over_ideal = worst(|seed, error| {
            let report = simulate(&Scenario::new(seed, pool(ratio), vec![job.clone().misjudged(error)]));
            assert!(!report.fired.contains_key("loading cancelled"), "{report:?}");
            report.last().seconds / ideal
        });
        println!("{ratio} times, after 10 s of loading: {over_ideal:.3} of the ideal");
        assert!(over_ideal < 1.05);
    }
}

#[test]
fn a_short_stage_does_not_wait_for_a_gpu_to_load() {
    for atoms in [24, 2000] {
        let job = Job { loading: [0.0, 10.0], ..model(CPU_RATE, atoms) };
        let seconds = worst(|seed, error| run(seed, &pool(100.0), &job.clone().misjudged(error)).seconds);
        println!("1 s of work for the CPUs in {atoms} atoms, beside a GPU that loads for 10 s: {seconds:.3} s");
        assert!(seconds < 2.0);
    }
}

#[test]
fn the_cpus_finish_when_the_only_gpu_dies() {
    let job = model(920.0, 4000).misjudged(1000.0).with(2.0, Fault::Hit(0, Blow::Kill));
    let score = check(pool(100.0), vec![job], &["kill"]).last().clone();
    let rest = 920.0 * (1.0 - score.atoms[&0] as f64 / 4000.0);
    assert!(score.atoms[&0] > 2800 && score.seconds < 1.1 * rest / CPU_RATE, "{score:?}");
}

#[test]
fn a_speciality_leaves_the_other_rates_alone() {
    let job = Job { loading: [0.1, 3.0], ..model(4000.0, 4000).misjudged(1000.0) };
    let report = check(pool(50.0), vec![job], &[]);
    assert!(report.agents.iter().all(|agent| agent.rate.0 == 4.0), "{report:?}");
}

#[test]
fn learnt_rates_plan_the_next_stage_and_outlast_a_connection_and_a_coordinator() {
    let job = model(10.0 * (8.0 + CPU_RATE), 4000).misjudged(1000.0);
    // The GPU agent is away for longer than the time-out, and comes back as a new one.
    let away = Job { delay: 1.0, ..Job::scan(0.001, 1).with(0.0, Fault::Hit(0, Blow::Freeze(11.0))) };
    let rates = check(pool(2.0), vec![job.clone(), away], &[]).rates;
    let gpu_share = |gpu_agent: Hardware| {
        let mut scheduler = Scheduler::new(Policy::default());
        scheduler.seed_rates(rates.clone());
        for (id, hardware) in [gpu_agent, CPU, CPU, CPU].into_iter().enumerate() {
            let profile = Hardware { name: hardware.name.or(Some(id)), ..hardware }.profile();
            scheduler.handle(Duration::ZERO, Event::AgentJoined(AgentId(id as u64), profile));
        }
        scheduler.preview(&job.shape).shares[0].1
    };
    let gpu = pool(2.0)[0];
    assert!((gpu_share(gpu) - 8.0 / 20.0).abs() < 0.03, "{rates:?}");
    // Under another name it is a guess, and without its GPU it is like the others.
    assert!((gpu_share(Hardware { name: Some(9), ..gpu }) - 104.0 / 116.0).abs() < 0.02, "{rates:?}");
    assert!((gpu_share(CPU) - 0.25).abs() < 0.02, "{rates:?}");
}
