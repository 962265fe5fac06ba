use super::*;

fn work(work: f64) -> Cost {
    Cost { work, transfer_bytes: 0.0 }
}

fn scan() -> Problem {
    Problem {
        setup: work(0.0),
        build: work(0.0),
        probe: work(12.0),
        area: work(0.0),
        setup_memory_bytes: 0.0,
        build_memory_bytes: 0.0,
        column_atoms: 1,
        row_atoms: 10_000,
        link_bytes_per_second: 125e6,
        probe_file_bytes: 0.0,
        budget: None,
    }
}

fn pool(rates: &[f64]) -> Vec<Agent> {
    rates.iter().map(|&rate| Agent { rate, memory_bytes: 1e9, ..Agent::REFERENCE }).collect()
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-6
}

/// Allocates, and checks that the allocation covers the space.
fn check(problem: &Problem, agents: &[Agent]) -> Allocation {
    let allocation = allocate(problem, agents).unwrap();
    assert!(close(allocation.columns.iter().map(|column| column.width).sum(), 1.0), "{allocation:?}");
    for column in &allocation.columns {
        assert!(close(column.shares.iter().map(|share| share.height).sum(), 1.0), "{allocation:?}");
    }
    allocation
}

fn used(allocation: &Allocation) -> Vec<usize> {
    let mut agents: Vec<_> = allocation.columns.iter().flat_map(|c| &c.shares).map(|share| share.agent).collect();
    agents.sort_unstable();
    agents.dedup();
    agents
}

#[test]
fn no_agents_no_allocation() {
    assert_eq!(allocate(&scan(), &[]), None);
}

#[test]
fn a_scan_is_shared_by_rate() {
    let allocation = check(&scan(), &pool(&[1.0, 3.0]));
    assert!(close(allocation.seconds, 3.0));
    assert_eq!(allocation.columns[0].shares[0], Share { agent: 1, height: 0.75 });
}

#[test]
fn a_stage_with_no_work_or_one_atom_goes_to_the_fastest() {
    for problem in [Problem { probe: work(0.0), column_atoms: 4, ..scan() }, Problem { row_atoms: 1, ..scan() }] {
        assert_eq!(used(&check(&problem, &pool(&[1.0, 3.0, 2.0]))), [1]);
    }
}

#[test]
fn an_agent_too_slow_to_finish_the_build_is_left_out() {
    let allocation = check(&Problem { setup: work(2.0), ..scan() }, &pool(&[1.0, 0.1, 1.0]));
    assert_eq!(used(&allocation), [0, 2]);
    assert!(close(allocation.seconds, 8.0));
}

#[test]
fn equal_sides_make_a_square_grid() {
    let allocation = check(&Problem { build: work(12.0), column_atoms: 100, ..scan() }, &pool(&[1.0; 16]));
    assert_eq!(allocation.columns.len(), 4);
    assert!(close(allocation.seconds, 6.0));
}

#[test]
fn a_faster_team_gets_a_wider_column() {
    let problem = Problem { build: work(10.0), probe: work(1.0), column_atoms: 100, ..scan() };
    let allocation = check(&problem, &pool(&[2.0, 1.0]));
    // (10 w + 1) / 2 = 10 (1 - w) + 1
    assert!(close(allocation.columns[0].width, 0.7), "{allocation:?}");
    assert!(close(allocation.seconds, 4.0));
}

#[test]
fn cost_by_area_is_balanced() {
    let problem = Problem { build: work(1e-3), probe: work(0.0), area: work(60.0), column_atoms: 100, ..scan() };
    assert!((check(&problem, &pool(&[3.0, 2.0, 1.0])).seconds - 10.0).abs() < 0.01);
}

#[test]
fn a_build_larger_than_memory_is_taken_in_turns() {
    let problem = Problem { build: work(1.0), build_memory_bytes: 5.5e9, column_atoms: 100, ..scan() };
    let allocation = check(&problem, &pool(&[2.0, 1.0]));
    assert_eq!(allocation.columns.len(), 6);
    assert_eq!(allocation.columns.iter().filter(|column| column.shares[0].agent == 0).count(), 4);
}

#[test]
fn one_small_agent_does_not_narrow_everyones_columns() {
    let mut agents = pool(&[2.0, 1.0, 1.0, 1.0]);
    agents[0].memory_bytes = 2e7;
    let allocation = check(&Problem { build_memory_bytes: 9e8, column_atoms: 100, ..scan() }, &agents);
    assert_eq!((allocation.columns.len(), used(&allocation)), (1, vec![1, 2, 3]));
}

#[test]
fn the_link_limits_how_many_get_the_build() {
    let problem = Problem { setup: Cost { work: 0.0, transfer_bytes: 10e6 }, probe: work(8.0), ..scan() };
    // 0.08 k + 8 / k is least at 10.
    assert_eq!(used(&check(&problem, &pool(&[1.0; 200]))).len(), 10);
}

#[test]
fn a_further_slow_agent_never_slows_a_stage() {
    let problem = Problem { setup: work(0.2), build: work(4.0), column_atoms: 160, ..scan() };
    let rates: Vec<f64> = (0..60).map(|n| 0.93f64.powi(n)).collect();
    let times: Vec<f64> = (1..=60).map(|count| check(&problem, &pool(&rates[..count])).seconds).collect();
    assert!(times.windows(2).all(|pair| pair[1] <= pair[0] * 1.01), "{times:?}");
}

#[test]
fn an_agent_far_faster_than_the_rest_is_not_confined_to_one_column_of_several() {
    let problem = Problem { build: work(100.0), probe: work(0.0), area: work(5e4), column_atoms: 100, ..scan() };
    assert!(check(&problem, &pool(&[1.0, 5000.0, 1.0, 1.0])).seconds < 10.03);
}

#[test]
fn a_budget_buys_as_much_of_the_dearer_agents_as_it_can() {
    let priced = |(agent, price)| Agent { price, ..agent };
    let agents: Vec<_> = pool(&[4.0, 1.0, 1.0]).into_iter().zip([20.0, 1.0, 2.0]).map(priced).collect();
    let within = |budget| check(&Problem { budget: Some(budget), ..scan() }, &agents);
    // With the two cheap ones busy for T: 3 T + 5 (12 - 2 T) = 32.
    for (budget, cost, seconds, who) in [(50.0, 46.0, 2.0, 0..3), (32.0, 32.0, 4.0, 0..3), (15.0, 15.0, 9.0, 1..3)] {
        let allocation = within(budget);
        assert!(allocation.cost <= budget && (allocation.cost - cost).abs() < 0.1, "{allocation:?}");
        assert!((allocation.seconds - seconds).abs() < 0.02, "{allocation:?}");
        assert_eq!(used(&allocation), Vec::from_iter(who));
    }
    assert!(close(within(5.0).cost, 12.0) && used(&within(5.0)) == [1]);
}

#[test]
fn only_uncached_bytes_count_against_the_link() {
    let problem = Problem { probe_file_bytes: 1e9, ..scan() };
    let lacking = |uncached| vec![Agent { uncached, ..Agent::REFERENCE }; 4];
    let seconds = |probe_bytes| check(&problem, &lacking(Uncached { probe_bytes, ..Uncached::default() })).seconds;
    assert!(close(seconds(1e9), 8.0) && close(seconds(0.875e9), 4.0) && close(seconds(0.75e9), 3.0));
    // 3 k + 12 / k is least at 2.
    assert_eq!(used(&check(&problem, &lacking(Uncached { setup_bytes: 375e6, ..Uncached::default() }))).len(), 2);
}
