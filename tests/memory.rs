//! Queries that are larger than the pool's memory.

use std::path::Path;

use gleaner_bench::{
    lab::{Lab, output},
    tpch,
};

use crate::fixtures::{BINARY, SF1, machine};

#[test]
fn joins_and_aggregates_finish_in_the_least_memory() {
    let _machine = machine();
    let (folder, least) = (tempfile::tempdir().unwrap(), ["--memory", "64MiB"]);
    let mut lab = Lab::start(Path::new(BINARY), &SF1, folder.path(), &least).unwrap();
    for name in ["a0", "a1"] {
        lab.add_agent(name, &[least, ["--threads", "1"]].concat()).unwrap();
    }
    lab.wait_for_agents(2).unwrap();
    for number in [9, 13, 18, 21] {
        tpch::check_published_answer(number, &lab.query(&tpch::query(number).unwrap()).unwrap().csv).unwrap();
    }
    // Shared stages are held to the same limit.
    for number in [9, 18] {
        let statements = tpch::instances(number, 128, 1).unwrap();
        let (script, report) = (folder.path().join("batch.sql"), folder.path().join("report.json"));
        std::fs::write(&script, statements.join(";")).unwrap();
        let mut batch = lab.command("head");
        batch.args(["sql", "--batch", "--format", "csv", "--file"]).arg(script).arg("--report").arg(&report);
        let (batched, last) = (output(&mut batch).unwrap(), lab.query(&statements[127]).unwrap().csv);
        assert!(batched.ends_with(&last) && std::fs::read_to_string(report).unwrap().contains("shared by 128"));
    }
    // The key is lineitem's primary key, hidden from statistics, so each row matches only itself.
    let join = "SELECT count(*) AS n FROM lineitem a JOIN lineitem b
        ON a.l_orderkey * 8 + a.l_linenumber = b.l_orderkey * 8 + b.l_linenumber AND a.l_comment >= b.l_comment";
    let groups = "SELECT count(*) AS n FROM (SELECT DISTINCT l_orderkey * 8 + l_linenumber, l_comment FROM lineitem)";
    for sql in [join, groups] {
        assert_eq!(lab.query(sql).unwrap().csv, "n\n6001215\n");
    }
}
