//! Statements that are refused, and change nothing.

use super::{assert_fails, data, rows};
use crate::fixtures::lab;

#[test]
fn bad_statements_are_refused_and_change_nothing() {
    let folder = data();
    let lab = lab(folder.path(), 1);
    let script = "CREATE TYPE pair AS (a INT, b INT); CREATE FUNCTION square(x DOUBLE) RETURNS DOUBLE RETURN x * x;
        CREATE FUNCTION norm(p pair) RETURNS DOUBLE RETURN sqrt(square(p.a) + square(CAST(p AS pair)['b']))";
    rows(&lab, script);
    let before = rows(&lab, "SHOW FUNCTIONS");
    let outside = tempfile::NamedTempFile::new().unwrap();
    let python = |options: &str| format!("CREATE FUNCTION f(INT) RETURNS INT LANGUAGE python WITH ({options}) AS ''");
    let sql = |body: &str| format!("CREATE FUNCTION f(x INT) RETURNS INT AS $$ {body} $$");
    let wasm = |path: &str| format!("CREATE FUNCTION f(INT) RETURNS INT LANGUAGE wasm AS '{path}'");
    for (statement, cause) in [
        ("CREATE FUNCTION square(x INT) RETURNS INT RETURN x".into(), "function square already exists"),
        ("CREATE OR REPLACE FUNCTION abs(x INT) RETURNS INT RETURN x".into(), "abs is a built-in function"),
        ("CREATE OR REPLACE FUNCTION square(x DOUBLE) RETURNS DOUBLE RETURN norm(NULL)".into(), "through itself"),
        ("CREATE OR REPLACE FUNCTION square() RETURNS DOUBLE RETURN 1".into(), "function norm needs square"),
        ("CREATE FUNCTION f(x INT, x INT) RETURNS INT RETURN x".into(), "x"),
        ("CREATE FUNCTION f(x shape) RETURNS INT RETURN 1".into(), "there is no type shape"),
        ("CREATE FUNCTION f(INT) RETURNS INT LANGUAGE perl AS ''".into(), "there is no language perl"),
        ("CREATE FUNCTION f(INT) RETURNS INT LANGUAGE python".into(), "Expected: AS"),
        ("CREATE AGGREGATE FUNCTION f(INT) RETURNS INT LANGUAGE python AS ''".into(), "a STATE type"),
        ("DROP FUNCTION square".into(), "function norm needs square"),
        ("DROP FUNCTION f".into(), "there is no function f"),
        ("DROP TYPE pair".into(), "function norm needs pair"),
        ("CREATE TYPE int AS TEXT".into(), "int is a built-in type"),
        ("CREATE TYPE t AS (a INT, a INT)".into(), "used twice"),
        (format!("CREATE TYPE t AS INT{}", "[]".repeat(20)), "may nest 16 deep"),
        (sql("f(x)"), "through itself"),
        (sql("y"), "No field named y"),
        (sql("$2"), "there is no parameter $2"),
        (sql("x; DROP TABLE numbers"), "Expected: EOF"),
        (sql("sum(x)"), "AGGREGATE FUNCTION"),
        (sql("(SELECT 1)"), "no subquery"),
        (sql("[x]"), "cannot be cast to Int32"),
        (format!("SELECT {}1{}", "square(".repeat(20), ")".repeat(20)), "more than 50000 operators"),
        ("SELECT square(random())".into(), "volatile argument twice"),
        (python("colour = 'red'"), "there is no option colour"),
        (python("gpu = 'maybe'"), "gpu takes no or prefer or require"),
        (python("memory = 'lots'"), "memory takes a size"),
        (python("timeout = '0s'"), "timeout takes a time"),
        (python("packages = ['--index-url=x']"), "packages takes a list"),
        (python("files = ['numbers/0.csv', 'numbers']"), "two files named 0.csv"),
        (python("files = ['absent.pt']"), "absent.pt"),
        (wasm(outside.path().to_str().unwrap()), "outside"),
        (wasm("numbers/0.csv"), "not a WebAssembly module"),
        (wasm("twice.wat"), "does not export f("),
    ] {
        assert_fails(&lab, &statement, cause);
    }
    assert_eq!(rows(&lab, "SHOW FUNCTIONS"), before);
    assert_eq!(rows(&lab, "SELECT norm({b: 3, a: 4})"), ["5.0"]);
    rows(&lab, "DROP FUNCTION norm(pair); DROP FUNCTION square; DROP FUNCTION IF EXISTS square; DROP TYPE pair");
    assert!(rows(&lab, "SHOW FUNCTIONS").is_empty());
}
