//! Bad input gets one clear line, a failing exit and no result.

use std::fs;

use crate::fixtures::{SF1, assert_refused, lab, local};

#[test]
fn wrong_sql_and_unknown_tables() {
    let lab = lab(&SF1, 1);
    let cases = [
        ("SELEC 1", "Expected: an SQL statement, found: SELEC"),
        ("SELECT 'open", "Unterminated string"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT nothing FROM region", "No field named nothing"),
        ("SELECT sum(100 / (l_orderkey - 5999975)) FROM lineitem", "Divide by zero"),
        ("SELECT CAST(l_comment AS INT) FROM lineitem", "Cannot cast"),
        ("SELECT (SELECT r_name FROM region)", "more than one row"),
        ("DELETE FROM region", "not supported"),
        ("INSERT INTO region SELECT * FROM region", "read-only"),
        ("COPY region TO '../out.csv'", "outside the workspace"),
        ("COPY region TO '/out.csv'", "outside the workspace"),
        ("EXPLAIN ANALYZE COPY region TO 'out.csv'", "not supported"),
        ("DROP TABLE region", "read-only"),
        ("CREATE TABLE other.t AS SELECT 1", "schema that does not exist"),
        ("SELECT * FROM orders TABLESAMPLE (10 PERCENT)", "not supported"),
        ("-- nothing", "no statement"),
    ];
    for (sql, cause) in cases {
        assert_refused(lab.command("head").args(["sql", sql]), cause);
    }
}

#[test]
fn damaged_files() {
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(SF1.join("supplier.parquet")).unwrap();
    let mut scribbled = whole.clone();
    scribbled[4..whole.len() / 2].fill(0xff);
    let files: [(&str, &[u8], &str); 5] = [
        ("cut.parquet", &whole[..whole.len() / 2], "cut.parquet is damaged"),
        ("empty.parquet", b"", "empty.parquet is damaged"),
        ("scribbled.parquet", &scribbled, "scribbled.parquet is damaged"),
        ("ragged.csv", b"a,b\n1,2\n3\n", "line 3"),
        ("latin.csv", b"a,b\n1,caf\xe9\n", "UTF-8"),
    ];
    for (name, content, cause) in files {
        fs::write(folder.path().join(name), content).unwrap();
        assert_refused(local(folder.path()).args(["--output", "out.csv", &format!("SELECT * FROM '{name}'")]), cause);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), files.len(), "no output file, whole or partial");
}

#[test]
fn an_absent_coordinator() {
    let mut lab = lab(&SF1, 0);
    lab.coordinator.kill();
    assert_refused(lab.command("head").args(["sql", "SELECT 1"]), "no coordinator answers at 127.0.0.1");
    assert_refused(lab.command("guest").arg("status"), "knows no coordinator");
}
