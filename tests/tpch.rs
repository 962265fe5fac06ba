//! TPC-H through a coordinator and three agent processes.

use std::collections::BTreeSet;

use gleaner_bench::tpch;
use gleaner_protocol::Outcome;

use crate::fixtures::{SF1, lab, machine};

#[test]
fn all_queries_give_the_published_answers_and_their_large_tables_are_spread() {
    let _machine = machine();
    let mut lab = lab(&SF1, 3);
    // Slowed, so that no agent can finish a stage while another waits for a core.
    lab.agents.iter_mut().for_each(|agent| agent.throttle(0.2).unwrap());
    for number in 1..=22 {
        let answer = lab.query(&tpch::query(number).unwrap()).unwrap();
        tpch::check_published_answer(number, &answer.csv).unwrap();
        for stage in &answer.report.stages {
            let committed = stage.attempts.iter().filter(|attempt| attempt.outcome == Outcome::Committed);
            let agents: BTreeSet<_> = committed.map(|attempt| &attempt.agent).collect();
            let reads = |name: &str| stage.tables.iter().any(|table| table == name);
            let least = if reads("lineitem") { 3 } else { 2 * usize::from(reads("orders") || reads("partsupp")) };
            assert!(agents.len() >= least, "query {number}: only {agents:?} ran {}", stage.axes);
        }
    }
}
