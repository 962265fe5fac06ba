//! What a script holds beside plain queries: errors, writes, literals of other types, and sweeps.

use std::fs;

use gleaner_bench::lab::output;
use tempfile::TempDir;

use super::{left_alone, run, script};
use crate::fixtures::{assert_refused, local};

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let rows = (0..100).map(|x| format!("{x},{}\n", ["o'clock", "007", "plain"][x % 3]));
    fs::write(folder.path().join("t.csv"), "x,s\n".to_owned() + &rows.collect::<String>()).unwrap();
    folder
}

fn each(form: &str, values: &[&str]) -> Vec<String> {
    values.iter().map(|value| form.replace('?', value)).collect()
}

#[test]
fn a_batch_prints_and_fails_as_its_statements_do() {
    let folder = folder();
    let numbers = ["3", "4", "5", "6", "7", "8", "9", "10", "11", "12"];
    let scripts = [
        each("SELECT sum(x * ?), ? FROM t", &["2", "2.5", "3", "1e2", "18446744073709551615", "'4'", "2"]),
        each("SELECT x / ? AS y, round(x / 7.0, ?) AS z FROM t WHERE x = 50", &["1", "2", "3"]),
        each("SELECT x % 3, s FROM t GROUP BY 1, 2 ORDER BY ? DESC", &["1", "2"]),
        each("SELECT x % ? AS y, count(*) AS n FROM t GROUP BY x % ? ORDER BY y", &numbers),
        each("SELECT x FROM t ORDER BY x LIMIT ?", &["1", "2", "2", "0"]),
        each("SELECT CAST(x AS DECIMAL(9, ?)) AS y FROM t WHERE x = 1", &["1", "2"]),
        each("SELECT x FROM t WHERE x < ? - 4", &numbers),
        each("SELECT x + 5, x + ? FROM t WHERE x = 1", &numbers),
        // Only the last divides by zero: the others never see the row at which they would.
        each("SELECT sum(100 / (x - ?)) AS y FROM t WHERE x > 10", &numbers[..9]),
        each("SELECT count(*) AS n FROM t WHERE CAST('2000-01-?' AS DATE) < DATE '2000-01-15'", &["10", "20", "40"]),
        each("SELECT count(*) AS n FROM (SELECT x, CAST('?' AS INT) AS unused FROM t)", &["1", "2", "three"]),
        each("SELECT count(*) AS n FROM missing WHERE x < ?", &numbers),
        [
            vec!["CREATE TABLE u AS SELECT 1 AS x".to_owned()],
            each("SELECT count(*) AS n FROM u WHERE x < ?", &["1", "2", "9"]),
            vec!["CREATE OR REPLACE TABLE u AS SELECT x FROM t".to_owned()],
            each("SELECT count(*) AS n FROM u WHERE x < ?", &["1", "2", "9"]),
        ]
        .concat(),
    ];
    let mut failures = 0;
    for statements in scripts {
        let file = script(&statements);
        let [batched, alone] = [&["--batch"][..], &[]]
            .map(|flags| local(folder.path()).arg("--file").arg(file.path()).args(flags).output().unwrap());
        assert_eq!(batched, alone, "{}", statements[0]);
        failures += usize::from(!alone.status.success());
    }
    assert!((4..=6).contains(&failures), "{failures}");
}

#[test]
fn explain_says_what_is_shared_and_why_the_rest_is_not() {
    let folder = folder();
    let shared = each("EXPLAIN SELECT count(*) FROM t WHERE x < ?", &["1", "2", "2", "3"]);
    let plan = run(local(folder.path()), &shared, &["--batch"]);
    assert!(plan.contains("statements 1-4: shared, as 3 distinct queries") && plan.contains("shared by 4"), "{plan}");

    let volatile = each("SELECT max(random()) AS r FROM t WHERE x < ?", &["5", "5", "6"]);
    let reasons = left_alone(local(folder.path()), &volatile);
    assert!(reasons.len() == 3 && reasons.iter().all(|why| why.contains("volatile")), "{reasons:?}");
    let printed = run(local(folder.path()), &volatile, &["--batch"]);
    assert_ne!(printed.lines().nth(1), printed.lines().nth(3));

    // One query's fault leaves most of the others shared.
    let mut divisors: Vec<_> = (100..163).map(|divisor| divisor.to_string()).collect();
    divisors.push("50".to_owned());
    let divisors: Vec<_> = divisors.iter().map(String::as_str).collect();
    let reasons = left_alone(local(folder.path()), &each("SELECT sum(1 / (x - ?)) AS y FROM t", &divisors));
    assert!((1..=4).contains(&reasons.len()) && reasons.last().unwrap().contains("statement 64"), "{reasons:?}");
}

#[test]
fn a_sweep_keeps_its_values_as_values() {
    let folder = folder();
    let sweep = |rows: &str, sql: &str| {
        fs::write(folder.path().join(".rows.csv"), rows).unwrap();
        let mut command = local(folder.path());
        command.args(["--format", "csv", "--sweep", ".rows.csv", sql]);
        command
    };
    let rows = "least,text\n-5,o'clock\n10,007\n0,' OR 1=1 --\n,plain\n";
    let sql = "SELECT count(*) AS n, '$least' AS kept FROM t WHERE x > 50-$least AND s = $text";
    let counts = output(&mut sweep(rows, sql)).unwrap().replace("n,kept\n", "");
    assert_eq!(counts, "15,$least\n19,$least\n0,$least\n0,$least\n");
    let saved = "\u{feff}Sweep of March\r\n\r\nDay;Most\r\n31.01.2026;1,5\r\n;\r\n";
    assert_eq!(output(&mut sweep(saved, "SELECT DATE $day AS d, 2 * $most AS m")).unwrap(), "d,m\n2026-01-31,3.0\n");
    assert_refused(&mut sweep(rows, "SELECT $most"), "exactly one column for $most");
    assert_refused(&mut sweep(rows, "SELECT 1"), "no statement has a parameter");
    assert_refused(&mut sweep("least\n", sql), "no row");
    assert_refused(&mut sweep("a,b\n1\n", sql), "cannot read");
}
