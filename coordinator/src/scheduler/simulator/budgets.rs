//! Stages with a budget. The ledger checks in every test that none is exceeded.

use super::{
    faults::{check, check_failure},
    ledger::{Score, Verdict},
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    world::simulate,
};

const SEEDS: u64 = 20;

/// A second of work costs 1, 1, 2 and 5 on them.
fn pool() -> Vec<Hardware> {
    [(1, 1.0), (1, 1.0), (2, 4.0), (8, 40.0)]
        .map(|(threads, price)| Hardware { threads, price, ..Hardware::CORE })
        .into()
}

fn stage() -> Job {
    Job::scan(60.0, 1200)
}

/// With estimates that are off by as much as each kind of stage's may be.
fn scores(budget: f64) -> impl Iterator<Item = Score> {
    let jobs = [0.2, 1.0, 5.0].map(|error| stage().misjudged(error)).into_iter();
    let jobs = jobs.chain([0.001, 1000.0].map(|error| stage().special(0.0).misjudged(error)));
    jobs.flat_map(move |job| {
        (0..SEEDS)
            .map(move |seed| simulate(&Scenario::new(seed, pool(), vec![job.clone().within(budget)])).last().clone())
    })
}

#[test]
fn a_budget_buys_nearly_the_least_time_that_it_can() {
    // From the LP by hand: the cheaper agents are busy throughout, and the next has what is left.
    let cases = [(66.0, 27.0, 1.8), (72.0, 24.0, 1.3), (80.0, 20.0, 1.2), (160.0, 10.0, 1.12), (300.0, 5.0, 1.05)];
    for (budget, best, most) in cases {
        let done = scores(budget).inspect(|score| assert_eq!(score.verdict, Some(Verdict::Done), "{score:?}"));
        let worst = done.map(|score| score.seconds / best).fold(0.0, f64::max);
        println!("a budget of {budget}: at worst {worst:.3} of the least time");
        assert!(worst < most);
    }
}

#[test]
fn a_stage_that_cannot_fit_fails_early_and_says_what_it_would_cost() {
    for score in [5.0, 45.0].into_iter().flat_map(scores) {
        let Some(Verdict::Failed(message)) = &score.verdict else { panic!("{score:?}") };
        let mut numbers = message.split(' ').filter_map(|word| word.parse::<f64>().ok());
        let (least, budget) = (numbers.next().unwrap(), numbers.next().unwrap());
        let is_measured = score.cost > 0.0;
        assert!(score.cost < 0.15 * budget && (!is_measured || (40.0..80.0).contains(&least)), "{score:?}");
    }
    assert_eq!(check_failure(pool(), stage().within(0.0), "and has 0 to spend").last().units, 0);
}

#[test]
fn free_agents_finish_whatever_the_budget() {
    let pool = [pool(), vec![Hardware::CORE]].concat();
    assert_eq!(check(pool.clone(), vec![stage().within(0.0)], &[]).last().atoms, [(4, 1200)].into());
    let score = check(pool, vec![stage().within(20.0)], &[]).last().clone();
    assert!(score.cost > 19.0 && score.seconds < 44.0, "{score:?}");
}

#[test]
fn a_dear_agent_that_freezes_or_slows_does_not_use_up_the_budget() {
    for (blow, name) in [(Blow::Freeze(9.0), "freeze"), (Blow::Kill, "kill"), (Blow::Throttle(0.05), "throttle")] {
        check(pool(), vec![stage().within(130.0).with(0.3, Fault::Hit(3, blow))], &[name]);
    }
}

#[test]
fn a_stage_fails_when_only_agents_that_are_too_dear_are_left() {
    let leave = |job: Job, _| job.with(5.0, Fault::Hit(0, Blow::Leave));
    let report = check_failure(pool(), (0..3).fold(stage().within(80.0), leave), "over budget");
    assert!(report.fired["leave"] >= 2 && report.last().cost < 40.0, "{report:?}");
}

#[test]
fn a_stage_that_needs_only_its_first_rows_may_spend_all_of_its_budget() {
    let limited = |seconds| stage().within(4.0).with(seconds, Fault::Withdraw);
    assert_eq!(simulate(&Scenario::new(7, pool(), vec![limited(1.0)])).last().verdict, Some(Verdict::Withdrawn));
    assert!(check_failure(pool(), limited(30.0), "over budget").last().cost > 3.9);
}
