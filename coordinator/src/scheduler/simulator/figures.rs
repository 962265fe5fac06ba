//! How close to ideal the scheduler comes, in virtual time. Each test prints what it asserts.

use std::time::{Duration, Instant};

use gleaner_protocol::{AgentId, ClientId, StageId};

use super::{
    ledger::Score,
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    world::simulate,
};
use crate::scheduler::{Cost, Event, Policy, Reads, Scheduler};

const EVEN: &[f64] = &[0.4; 4];
const MIXED: &[f64] = &[0.5, 0.5, 0.15, 0.15, 0.15, 0.15];
/// Of either pool.
const CORES: f64 = 1.6;
const SEEDS: u64 = 100;

/// Warms the agents up unthrottled, imposes their quotas, runs one query of three stages, and then
/// runs the job. Every estimate is up to five times off.
fn in_lab(seed: u64, quotas: &[f64], policy: Policy, job: Job) -> Score {
    let mut random = fastrand::Rng::with_seed(seed);
    let throttle = |job: Job, (nth, &quota): (usize, &f64)| job.with(0.0, Fault::Hit(nth, Blow::Throttle(quota)));
    let throttling = quotas.iter().enumerate().fold(Job::scan(0.1, 20), throttle);
    let jobs = [Job::scan(1.0, 160), throttling, Job::scan(1.5, 160), Job::scan(0.05, 8), job];
    let jobs = jobs.map(|job| job.misjudged(5f64.powf(2.0 * random.f64() - 1.0)));
    let scenario = Scenario { policy, ..Scenario::new(seed, vec![Hardware::CORE; quotas.len()], jobs.to_vec()) };
    simulate(&scenario).last().clone()
}

fn stage_of(seconds: f64, atoms: usize) -> Job {
    Job::scan(seconds * CORES, atoms)
}

fn mean(figure: impl Fn(u64) -> f64) -> f64 {
    (0..SEEDS).map(figure).sum::<f64>() / SEEDS as f64
}

fn seconds(quotas: &[f64], policy: Policy, job: &Job) -> f64 {
    mean(|seed| in_lab(seed, quotas, policy, job.clone()).seconds)
}

const BLOWS: [Blow; 3] = [Blow::Kill, Blow::Freeze(9.0), Blow::Throttle(0.05)];

#[test]
fn losing_one_agent_of_four_costs_little_more_than_its_share() {
    for blow in BLOWS {
        let slowdown = |seed| {
            let calm = in_lab(seed, EVEN, Policy::default(), stage_of(2.0, 160)).seconds;
            let hit = in_lab(seed, EVEN, Policy::default(), stage_of(2.0, 160).with(0.3 * calm, Fault::Hit(0, blow)));
            assert!(hit.atoms[&0] < 20, "the fault did not fire: {hit:?}");
            hit.seconds / calm
        };
        let worst = (0..SEEDS).map(slowdown).fold(0.0, f64::max);
        println!("{blow:?}: mean {:.3}x, worst {worst:.3}x", mean(slowdown));
        assert!(worst <= 1.35);
    }
}

#[test]
fn calm_pools_finish_near_the_ideal_and_duplicate_little() {
    for (ideal, atoms, most) in [(2.0, 160, 1.04), (0.3, 160, 1.15), (0.1, 160, 1.3), (0.1, 16, 1.4), (0.03, 60, 1.7)] {
        let [even, mixed] = [EVEN, MIXED].map(|quotas| {
            let scores: Vec<Score> =
                (0..SEEDS).map(|seed| in_lab(seed, quotas, Policy::default(), stage_of(ideal, atoms))).collect();
            let mean = |figure: fn(&Score) -> f64| mean(|seed| figure(&scores[seed as usize]));
            (mean(|score| score.seconds) / ideal, mean(Score::duplicated), mean(|score| score.units.into()))
        });
        println!("{ideal} s, {atoms} atoms: (time, duplicated, units) even {even:.3?}, mixed {mixed:.3?}");
        assert!(even.0.max(mixed.0) < most && even.1.max(mixed.1) < 0.03);
    }
}

#[test]
fn agents_with_many_threads_keep_them_busy() {
    let pool = [16, 8, 4, 1].map(|threads| Hardware { threads, ..Hardware::CORE }).to_vec();
    let job = Job::join(Cost { work: 0.1, ..Cost::default() }, 1, 29.0, 520);
    let time =
        mean(|seed| simulate(&Scenario::new(seed, pool.clone(), vec![job.clone().misjudged(3.0)])).last().seconds);
    println!("16, 8, 4 and 1 threads: {:.3} of the ideal", time / 1.1);
    assert!(time < 1.1 * 1.1);
}

#[test]
fn adding_slow_agents_costs_nothing() {
    let build = Cost { work: 0.1, ..Cost::default() };
    let jobs = [
        ("2 s", stage_of(2.0, 160)),
        ("0.3 s", stage_of(0.3, 160)),
        ("0.1 s", stage_of(0.1, 160)),
        ("0.3 s in 8 atoms", stage_of(0.3, 8)),
        ("one atom", Job::scan(0.05, 1)),
        ("join", Job::join(build, 1, 1.0, 160)),
        ("grid", Job::join(Cost { work: 1.0, ..build }, 160, 1.0, 160)),
    ];
    for (name, job) in jobs {
        let alone = seconds(EVEN, Policy::default(), &job);
        let with = |slow: f64| seconds(&[EVEN, &[slow; 4]].concat(), Policy::default(), &job) / alone;
        let ratios = [0.15, 0.05, 0.02].map(with);
        println!("{name}, with four more agents of 0.15, 0.05 and 0.02 core: {ratios:.3?}");
        assert!(ratios.iter().all(|&ratio| ratio < 1.03));
    }
}

#[test]
fn each_mechanism_pays() {
    let all = Policy::default();
    let none = Policy { lp: false, stealing: false, reassignment: false, ..all };
    let policies = [none, Policy { lp: true, ..none }, Policy { reassignment: false, ..all }, all];
    let calm = policies.map(|policy| seconds(MIXED, policy, &stage_of(2.0, 160)));
    let slowed = stage_of(2.0, 160).with(0.6, Fault::Hit(0, Blow::Throttle(0.05)));
    let slowed = policies.map(|policy| seconds(EVEN, policy, &slowed));
    println!("equal shares, + LP, + stealing, + reassignment: mixed {calm:.2?}, one slowed {slowed:.2?}");
    assert!(calm[0] > 1.4 * calm[1] && calm[1] > calm[2]);
    assert!(slowed[1] > 2.0 * slowed[2] && slowed[2] > slowed[3]);
}

/// From 0.2 to 4.
fn spread_speeds(agents: usize) -> impl Iterator<Item = f64> {
    (0..agents).map(move |nth| 0.2 * 20f64.powf(nth as f64 / (agents - 1) as f64))
}

fn check_large_pool(agents: usize) {
    let ideal = 20.0;
    let job = Job::scan(ideal * spread_speeds(agents).sum::<f64>(), 100 * agents).misjudged(3.0);
    let known = spread_speeds(agents).map(|speed| Hardware { speed, ..Hardware::CORE }).collect();
    let hidden = spread_speeds(agents).map(|speed| Hardware { speed: 4.0, quota: speed / 4.0, ..Hardware::CORE });
    let ratios = [known, hidden.collect()]
        .map(|pool| simulate(&Scenario::new(1, pool, vec![job.clone()])).last().seconds / ideal);
    println!("{agents} agents, with speeds known and hidden from calibration: {ratios:.3?} of the ideal");
    assert!(ratios.iter().all(|&ratio| ratio < 1.1));
}

#[test]
fn two_hundred_unequal_agents_finish_together() {
    check_large_pool(200);
}

#[test]
#[ignore = "takes some seconds"]
fn a_thousand_unequal_agents_finish_together() {
    check_large_pool(1000);
}

#[test]
#[ignore = "reads the wall clock"]
fn a_thousand_agents_are_allocated_quickly() {
    let build = Cost { work: 5000.0, ..Cost::default() };
    let jobs = [
        ("scan", Job::scan(20_000.0, 100_000)),
        ("grid", Job::join(build, 160, 5000.0, 10_000)),
        ("narrow grid", Job::join(build, 160, 10.0, 10_000)),
    ];
    for (name, job) in jobs {
        let mut scheduler = Scheduler::new(Policy::default());
        for (id, speed) in (0..).zip(spread_speeds(1000)) {
            let profile = Hardware { speed, name: Some(id as usize), ..Hardware::CORE }.profile();
            scheduler.handle(Duration::ZERO, Event::AgentJoined(AgentId(id), profile));
        }
        let columns = scheduler.preview(&job.shape).columns;
        let began = Instant::now();
        scheduler.handle(
            Duration::ZERO,
            Event::StageSubmitted {
                stage: StageId(0),
                client: ClientId(0),
                shape: Box::new(job.shape),
                reads: Reads::default(),
                may_stop_early: false,
            },
        );
        let took = began.elapsed();
        let units = std::iter::from_fn(|| scheduler.poll_command()).count();
        println!("{name}: {columns} columns and the first {units} units in {took:.1?}");
        assert!(took < Duration::from_millis(50) && units >= columns as usize);
    }
}
