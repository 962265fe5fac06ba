//! What Gleaner writes reads back as it was, here and in DuckDB.

use std::process::Command;

use gleaner_bench::lab::output;

use crate::fixtures::local;

const AWKWARD: &str = "SELECT id, word, amount,
    arrow_cast(utc AT TIME ZONE 'UTC', 'Timestamp(ns, \"Asia/Kolkata\")') AS at FROM (VALUES
    (1, '', CAST('12345678901234567890.123456789' AS DECIMAL(38, 9)), TIMESTAMP '2026-03-29T02:30:00.25Z'),
    (2, NULL, CAST('-0.1' AS DECIMAL(38, 9)), NULL),
    (NULL, NULL, NULL, NULL),
    (4, ' NA, \"so\"' || chr(10) || '#4 ', NULL, TIMESTAMP '1969-12-31T23:59:59Z')) t (id, word, amount, utc)";

#[test]
fn null_empty_text_decimals_and_zones_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| output(local(folder.path()).args(arguments)).unwrap();
    let expected = r#"{"id":1,"word":"","amount":"12345678901234567890.123456789","ms":1774751400250}
{"id":2,"word":null,"amount":"-0.100000000","ms":null}
{"id":4,"word":" NA, \"so\"\n#4 ","amount":null,"ms":-1000}
{"id":null,"word":null,"amount":null,"ms":null}
"#;
    for name in ["a.csv", "a.json", "a.ndjson", "a.parquet", "a.arrow", "copied.csv", "copied.parquet"] {
        match name.starts_with("copied") {
            true => run(&[&format!("COPY ({AWKWARD}) TO '{}'", folder.path().join(name).display())]),
            false => run(&["--output", name, AWKWARD]),
        };
        let back = "id, word, amount::DECIMAL(38, 9)::VARCHAR AS amount, to_timestamp_millis(at)::BIGINT AS ms";
        assert_eq!(
            run(&["--format", "ndjson", &format!("SELECT {back} FROM '{name}' ORDER BY id")]),
            expected,
            "{name}"
        );
    }
    let duckdb = "import duckdb; print(duckdb.sql('''SELECT word, epoch_ms(\"at\") FROM read_csv('a.csv', \
                  allow_quoted_nulls = false, types = {'id': 'VARCHAR'}) WHERE id IN ('1', '2')''').fetchall())";
    let seen = output(Command::new("python3").args(["-c", duckdb]).current_dir(folder.path())).unwrap();
    assert_eq!(seen, "[('', 1774751400250), (None, None)]\n");
}

#[test]
fn a_lone_column_keeps_its_nulls() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| output(local(folder.path()).args(arguments)).unwrap();
    for values in ["('a'), (NULL), (''), (NULL)", "(1), (NULL)"] {
        let sql = format!("SELECT * FROM (VALUES {values}) t (x)");
        run(&["--output", "a.csv", &sql]);
        assert_eq!(run(&["--format", "json", "FROM 'a.csv'"]), run(&["--format", "json", &sql]));
    }
}

#[test]
fn numbers_that_json_lacks_and_nested_values_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let sql = "SELECT 'NaN'::DOUBLE AS m, '-inf'::REAL AS n, 0.1::REAL AS r, [named_struct('a', 'inf'::DOUBLE)] AS l";
    let print = |format| output(local(folder.path()).args(["--format", format, sql])).unwrap();
    assert_eq!(print("ndjson"), "{\"m\":\"NaN\",\"n\":\"-Infinity\",\"r\":0.1,\"l\":[{\"a\":\"Infinity\"}]}\n");
    assert_eq!(print("csv"), "m,n,r,l\nNaN,-inf,0.1,\"[{\"\"a\"\":\"\"Infinity\"\"}]\"\n");
}
