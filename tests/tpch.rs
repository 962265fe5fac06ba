//! TPC-H through a coordinator and three agent processes.

use std::{collections::BTreeSet, process::Command};

use gleaner_bench::{lab::output, tpch};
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

/// DuckDB is the oracle.
#[test]
fn windows_over_few_large_partitions_are_joins() {
    let lab = lab(&SF1, 2);
    let above = "SELECT count(*) AS n FROM (SELECT o_totalprice > avg(o_totalprice) OVER (PARTITION BY o_orderstatus) \
                 AS large FROM orders) WHERE large";
    let latest = "SELECT sum(o_orderkey) AS n FROM (SELECT * FROM orders \
                  QUALIFY rank() OVER (PARTITION BY o_orderpriority ORDER BY o_orderdate DESC) = 1)";
    for sql in [above, latest] {
        let duckdb = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])";
        let over_files = sql.replace("FROM orders", "FROM 'orders.parquet'");
        let expected = output(Command::new("python3").args(["-c", duckdb, &over_files]).current_dir(&*SF1)).unwrap();
        let answer = lab.query(sql).unwrap();
        assert_eq!(answer.csv, format!("n\n{expected}"));
        assert!(answer.report.stages.iter().all(|stage| stage.rows < 10_000), "{:?}", answer.report);
    }
}
