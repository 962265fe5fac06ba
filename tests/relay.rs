//! Agents that see none of the data, and where their work goes.

use std::{collections::BTreeSet, path::Path};

use datafusion::{arrow::csv, prelude::SessionContext};
use gleaner_bench::lab::{Answer, Lab, wait_for};
use tempfile::TempDir;

use crate::fixtures::{BINARY, SF1, machine};

const ORDERS: &str = "SELECT sum(o_totalprice) AS total, max(o_custkey) AS most, min(o_orderdate) AS first FROM orders";
const CLERKS: &str = "SELECT sum(o_totalprice) AS total, max(o_clerk) AS last FROM orders";
const PARTS: &str = "SELECT sum(ps_supplycost * ps_availqty) AS worth, max(ps_suppkey) AS most FROM partsupp";

/// From single-process DataFusion.
fn expected(sql: &str) -> String {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let session = SessionContext::new();
        for table in ["orders", "partsupp"] {
            let path = SF1.join(format!("{table}.parquet"));
            session.register_parquet(table, path.to_str().unwrap(), Default::default()).await.unwrap();
        }
        let mut writer = csv::Writer::new(Vec::new());
        session.sql(sql).await.unwrap().collect().await.unwrap().iter().for_each(|batch| writer.write(batch).unwrap());
        String::from_utf8(writer.into_inner()).unwrap()
    })
}

struct Pool {
    lab: Lab,
    /// All that the agents have mounted.
    empty: TempDir,
}

impl Pool {
    /// With no stealing, who runs a split does not depend on timing.
    fn new() -> Self {
        let (empty, scratch) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")));
        let lab = Lab::start(Path::new(BINARY), &SF1, scratch, &["--without", "stealing,reassignment"]).unwrap();
        Self { lab, empty }
    }

    fn add(&mut self, name: &str) {
        self.lab.add_agent(name, &["--threads", "1", "--mount", self.empty.path().to_str().unwrap()]).unwrap();
        self.wait(name, true);
    }

    fn wait(&self, name: &str, present: bool) {
        let is_present = || self.lab.status().map(|status| status.agents.iter().any(|agent| agent.name == name));
        wait_for(name, || Ok((is_present()? == present).then_some(()))).unwrap();
    }

    /// Checks the answer, and gives the bytes that were relayed for it and the agents that ran it.
    fn run(&self, sql: &str) -> (u64, Vec<String>) {
        let relayed = || self.lab.status().unwrap().agents.iter().map(|agent| agent.relayed.0).sum::<u64>();
        let (before, Answer { csv, report }) = (relayed(), self.lab.query(sql).unwrap());
        assert_eq!(csv, expected(sql));
        let agents: BTreeSet<_> = report.attempts().map(|attempt| attempt.agent.clone()).collect();
        (relayed() - before, agents.into_iter().collect())
    }
}

#[test]
fn splits_go_to_the_agent_that_has_them_while_it_is_there() {
    let _machine = machine();
    let mut pool = Pool::new();
    pool.add("a0");
    let (cold, _) = pool.run(ORDERS);
    assert!((1..SF1.join("orders.parquet").metadata().unwrap().len() / 2).contains(&cold), "{cold}");

    // The coordinator learns that the second agent has no mount either.
    pool.add("a1");
    assert!(pool.run(PARTS).1.contains(&"a1".to_owned()));
    assert_eq!(pool.run(PARTS).0, 0);
    assert_eq!(pool.run(ORDERS), (0, vec!["a0".into()]));

    // Having one of two columns is enough, and only the other is sent.
    let (more, agents) = pool.run(CLERKS);
    assert!(agents == ["a0"] && (1..cold / 2).contains(&more), "{agents:?} relayed {more}");

    assert!(pool.lab.agents[0].terminate().unwrap());
    pool.wait("a0", false);
    assert_eq!(pool.run(ORDERS), (cold, vec!["a1".into()]));

    // Its cache, and what the coordinator knows of it, outlast its process.
    pool.add("a0");
    let (again, agents) = pool.run(CLERKS);
    assert!(agents == ["a0"] && again < more / 10, "{agents:?} relayed {again}");
}

#[test]
fn an_agent_with_a_mount_relays_nothing_and_is_paid_for_its_time() {
    let mut pool = Pool::new();
    pool.lab.add_agent("a0", &["--threads", "2", "--price", "7200"]).unwrap();
    pool.wait("a0", true);
    assert_eq!(pool.run(ORDERS), (0, vec!["a0".into()]));
    let report = pool.lab.query(ORDERS).unwrap().report;
    let is_paid = |attempt: &gleaner_protocol::AttemptReport| (attempt.cost - attempt.seconds()).abs() < 1e-6;
    assert!(report.attempts().all(is_paid) && report.attempts().any(|attempt| attempt.cost > 0.0), "{report:?}");
}
