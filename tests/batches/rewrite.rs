//! A batch as one statement, run on DuckDB beside its statements. Needs `python3` with `duckdb`.

use std::{
    io::{Seek, Write},
    path::Path,
    process::Command,
};

use gleaner_bench::{lab::output, tpch};
use serde_json::Value;

use super::{random, script, tpch::SMALL};
use crate::fixtures::{assert_refused, local};

type Rows = Vec<Vec<String>>;

fn duckdb(data: &Path, statements: &[String]) -> Vec<Rows> {
    let mut input = tempfile::tempfile().unwrap();
    statements.iter().for_each(|sql| writeln!(input, "{}", Value::from(&**sql)).unwrap());
    input.rewind().unwrap();
    let mut command = Command::new("python3");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("bench/rivals/rival.py")).args(["duckdb", "client"]);
    let answers = output(command.arg(data).args(["1", "1"]).stdin(input)).expect("python3 must have duckdb");
    let rows = |(line, sql)| serde_json::from_str::<Result<Rows, String>>(line).unwrap().expect(sql);
    answers.lines().zip(statements.iter().map(String::as_str)).map(rows).collect()
}

fn agree(found: &str, expected: &str) -> bool {
    let numbers = found.parse::<f64>().ok().zip(expected.parse::<f64>().ok());
    found == expected || numbers.is_some_and(|(found, expected)| (found - expected).abs() <= 1e-6 * expected.abs())
}

/// Each template has columns of its own, so empty cells are left out on both sides.
fn check(data: &Path, statements: &[String], tables: &[&str]) {
    let home = tempfile::tempdir().unwrap();
    let mut command = local(data);
    command.env("GLEANER_HOME", home.path()).args(["--rewrite", "--file"]);
    let rewritten = output(command.arg(script(statements).path())).unwrap();
    for table in tables {
        assert_eq!(rewritten.matches(&format!("FROM \"{table}\"")).count(), 1, "{table}");
    }
    let mut expected = duckdb(data, &[statements, &[rewritten]].concat());
    let all = expected.pop().unwrap();
    let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).cloned().collect::<Vec<_>>();
    for (number, (expected, sql)) in (1..).zip(expected.iter().zip(statements)) {
        let found: Vec<_> =
            all.iter().filter(|row| row[0] == format!("{number}")).map(|row| filled(&row[2..])).collect();
        assert_eq!(found.len(), expected.len(), "{sql}");
        for (found, expected) in found.iter().zip(expected.iter().map(|row| filled(row))) {
            let same = found.len() == expected.len() && found.iter().zip(&expected).all(|(a, b)| agree(a, b));
            assert!(same, "{found:?} is not {expected:?} in {sql}");
        }
    }
}

#[test]
fn tpch_templates_as_one_statement() {
    let statements: Vec<_> = (1..=22).flat_map(|number| tpch::instances(number, 4, 2).unwrap()).collect();
    check(&SMALL, &statements, &tpch::TABLES);
}

#[test]
fn random_templates_as_one_statement() {
    let folder = tempfile::tempdir().unwrap();
    random::write_tables(folder.path());
    // DuckDB's own division of integers leaves a fraction.
    let statements: Vec<_> = random::all_forms(7, 3).into_iter().filter(|sql| !sql.contains(" / ")).collect();
    check(folder.path(), &statements, &["t", "u"]);
    assert_refused(local(folder.path()).args(["--rewrite", "SELECT 1; DROP TABLE t"]), "statement 2 is not a query");
    assert_refused(local(folder.path()).args(["--rewrite", "SELECT random()"]), "volatile");
}
