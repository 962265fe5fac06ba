//! The commands, as a person uses them.

use std::{fs, process::Command};

use arrow::ipc::reader::FileReader;
use gleaner_bench::lab::output;
use gleaner_protocol::Outcome;

use crate::{
    fixtures::{BINARY, SF1, assert_refused, lab, local, machine},
    tiling::rows,
};

const TWO_ROWS: &str = "SELECT * FROM (VALUES (1, 'a,\"b\"'), (NULL, chr(27))) t (n, s)";

#[test]
fn every_output_format() {
    let folder = tempfile::tempdir().unwrap();
    let print = |format: &str, sql: &str| output(local(folder.path()).args(["--format", format, sql])).unwrap();
    assert_eq!(print("csv", TWO_ROWS), "n,s\n1,\"a,\"\"b\"\"\"\n,\u{1b}\n");
    let objects = [r#"{"n":1,"s":"a,\"b\""}"#, r#"{"n":null,"s":"\u001b"}"#];
    assert_eq!(print("ndjson", TWO_ROWS), objects.join("\n") + "\n");
    assert_eq!(print("json", TWO_ROWS), format!("[{}]\n", objects.join(",")));
    let table = print("table", TWO_ROWS);
    assert!(table.contains("│ NULL ┆ \\u{1b} │") && table.ends_with("2 rows\n"), "{table}");
    assert_eq!(
        [print("csv", "SELECT 1 AS n WHERE false"), print("json", "SELECT 1 AS n WHERE false")],
        ["n\n", "[]\n"]
    );
    assert_eq!(print("ndjson", "SELECT * FROM (SELECT 1 AS n) a, (SELECT 2 AS n) b"), "{\"n\":1,\"n_2\":2}\n");

    assert_eq!(print("tsv", "SELECT 'a,b' AS s, 1 AS n"), "s\tn\na,b\t1\n");
    assert_refused(local(folder.path()).args(["--output", "out.xlsx", TWO_ROWS]), "cannot write .xlsx files");

    for name in ["out.parquet", "out.arrow"] {
        assert_eq!(output(local(folder.path()).args(["--output", name, TWO_ROWS])).unwrap(), "");
    }
    assert_eq!(print("csv", "SELECT * FROM 'out.parquet'"), print("csv", TWO_ROWS));
    let arrow = FileReader::try_new(fs::File::open(folder.path().join("out.arrow")).unwrap(), None).unwrap();
    assert_eq!(rows(&arrow.map(Result::unwrap).collect::<Vec<_>>(), true), [["1", "a,\"b\""], ["NULL", "\u{1b}"]]);
}

#[test]
fn a_client_on_another_machine_may_query_but_not_make_tokens() {
    let lab = lab(&SF1, 0);
    let token = output(lab.command("head").args(["token", "create", "--role", "client"])).unwrap();
    output(lab.command("guest").args(["login", &token])).unwrap();
    let count = output(lab.command("guest").args(["sql", "--format", "csv", "SELECT count(*) AS n FROM nation"]));
    assert_eq!(count.unwrap(), "n\n25\n");
    assert!(output(lab.command("guest").arg("status")).unwrap().contains("no agent is connected"));
    assert_refused(lab.command("guest").args(["token", "create", "--role", "admin"]), "client role does not allow");
}

#[test]
fn explain_shows_stages_axes_and_agents() {
    let _machine = machine();
    let lab = lab(&SF1, 2);
    let join = "SELECT max(o_clerk), sum(l_tax) FROM orders JOIN lineitem ON o_orderkey = l_orderkey";
    let has = |sql: String, parts: &[&str]| {
        let plan = lab.query(&sql).unwrap().csv;
        parts.iter().for_each(|part| assert!(plan.contains(part), "no '{part}' in:\n{plan}"));
    };
    has(
        format!("EXPLAIN {join}"),
        &["stage 1: ", "key ranges of", "orders.o_orderkey", "a0 ", "a1 ", "stage 2: one unit"],
    );
    has(
        format!("EXPLAIN ANALYZE {join}"),
        &["a0: rate", "a1: rate", " units", " stolen", " reassigned", " moved", " wasted"],
    );
    has(
        "EXPLAIN SELECT rank() OVER (ORDER BY l_tax) FROM lineitem".into(),
        &["one unit: a window has no PARTITION BY"],
    );
    has(
        "EXPLAIN SELECT count(*) FROM orders JOIN customer ON o_totalprice < c_acctbal".into(),
        &["splits of orders x "],
    );
}

#[test]
fn a_reader_that_pauses_loses_nothing_and_one_that_leaves_is_no_error() {
    let lab = lab(&SF1, 1);
    let all = "SELECT o_orderkey, o_comment FROM orders";
    let (paused, mut left) = (lab.begin(all).unwrap(), lab.begin(all).unwrap());
    drop(left.client.stdout.take());
    let left = left.client.wait_with_output().unwrap();
    assert!(left.status.success() && left.stderr.is_empty(), "{left:?}");
    // Longer than a silent connection lasts.
    std::thread::sleep(std::time::Duration::from_secs(18));
    assert_eq!(paused.finish().unwrap().csv.lines().count(), 1_500_001);
}

#[test]
fn a_limit_ends_its_stage_early() {
    let _machine = machine();
    let answer = lab(&SF1, 1).query("SELECT a.l_comment FROM lineitem a WHERE a.l_comment LIKE '%a%' LIMIT 3").unwrap();
    assert_eq!(answer.csv.lines().count(), 4);
    let committed = answer.report.attempts().filter(|attempt| attempt.outcome == Outcome::Committed);
    assert!(committed.map(|attempt| attempt.share).sum::<f64>() < 0.5);
}

#[test]
fn the_demo_checks_its_answer_and_leaves_nothing() {
    let _machine = machine();
    let scratch = tempfile::tempdir().unwrap();
    let shown = output(Command::new(BINARY).args(["demo", "--scale", "0.5"]).env("TMPDIR", scratch.path())).unwrap();
    assert!(shown.contains("The answer is the same") && shown.contains('█'), "{shown}");
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
