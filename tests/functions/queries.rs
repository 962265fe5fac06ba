//! A function gives what the built-in that it imitates gives, wherever in a query it stands.

use super::{TWICE, assert_fails, data, python_lab, rows};

/// `F` doubles and `G` sums. The built-ins take their places for the expected answer.
const QUERIES: [&str; 17] = [
    "SELECT F(21), F(NULL), F(F(1))",
    "SELECT F(n), F(k) FROM numbers WHERE F(n) < 20 OR F(k) IN (F(2), 99) ORDER BY F(n) DESC LIMIT 9",
    "SELECT F(k), count(*) FROM numbers GROUP BY F(k) HAVING F(count(*)) > 228 ORDER BY 1",
    "SELECT CASE WHEN k > 0 THEN F(n / k) END FROM numbers ORDER BY n LIMIT 20",
    "SELECT count(*) FROM numbers a JOIN numbers b ON F(a.n) = b.n AND F(a.k) > b.k",
    "SELECT count(*) FROM numbers a JOIN (SELECT * FROM numbers WHERE F(n) < 40) b ON F(a.k + b.k) = 10",
    "SELECT count(*) FROM numbers WHERE n IN (SELECT F(n) FROM numbers) AND n > (SELECT F(max(k)) FROM numbers)",
    "SELECT sum(x) FROM (SELECT F(n) AS x FROM numbers UNION ALL SELECT F(k) FROM numbers)",
    "SELECT F(row_number() OVER (PARTITION BY F(k) ORDER BY n)) FROM numbers ORDER BY n DESC LIMIT 9",
    "SELECT G(n), G(F(k)) + 1, count(*) FROM numbers",
    "SELECT G(n), count(*) FROM numbers WHERE n < 0",
    "SELECT k, G(n) FILTER (WHERE n % 2 = 0 AND k > 0), G(1) FROM numbers GROUP BY k HAVING G(k) <> 114 ORDER BY G(n)",
    "SELECT word, G(n) FROM numbers GROUP BY word ORDER BY 2 DESC LIMIT 5",
    "SELECT k, G(n) FROM numbers GROUP BY ROLLUP (k) ORDER BY k",
    "SELECT a.k, G(b.n) FROM numbers a JOIN numbers b ON a.k = b.k GROUP BY 1 ORDER BY 1",
    "SELECT n, (SELECT G(b.n) FROM numbers b WHERE b.k = a.n) FROM numbers a ORDER BY n LIMIT 9",
    "SELECT G(n) OVER (PARTITION BY k), G(n) OVER (ORDER BY n) FROM numbers WHERE n < 30 ORDER BY n",
];

const PYTHON: &str = "
CREATE FUNCTION py_twice(BIGINT) RETURNS BIGINT LANGUAGE python AS $$
import pyarrow.compute as pc
def py_twice(x): return pc.multiply(x, 2) $$;
CREATE AGGREGATE FUNCTION py_total(BIGINT) RETURNS BIGINT STATE BIGINT LANGUAGE python AS $$
import pyarrow.compute as pc
py_total_state = py_total_merge = pc.sum
def py_total_finish(state): return state $$";

const SQL: &str = "
CREATE FUNCTION sql_twice(BIGINT) RETURNS BIGINT AS 'SELECT $1 + $1';
CREATE AGGREGATE FUNCTION sql_total(x BIGINT) RETURNS BIGINT RETURN sum(sql_twice(x)) - sum(x)";

#[test]
fn every_language_agrees_with_the_built_ins() {
    let folder = data();
    std::fs::write(folder.path().join("total.wat"), include_str!("total.wat")).unwrap();
    let lab = python_lab(folder.path(), 2);
    let total = "CREATE AGGREGATE FUNCTION total(BIGINT) RETURNS BIGINT STATE BIGINT LANGUAGE wasm AS 'total.wat'";
    rows(&lab, &[TWICE, total, PYTHON, SQL].join(";"));
    for query in QUERIES {
        let with = |f: &str, g: &str| query.replace("F(", &format!("{f}(")).replace("G(", &format!("{g}("));
        let expected = rows(&lab, &with("2 * ", "sum"));
        assert!(!expected.is_empty(), "{query}");
        for prefix in ["", "py_", "sql_"] {
            let sql = with(&format!("{prefix}twice"), &format!("{prefix}total"));
            if prefix == "sql_" && query.contains("G(n) OVER") {
                assert_fails(&lab, &sql, "with OVER");
            } else {
                assert_eq!(rows(&lab, &sql), expected, "{sql}");
            }
        }
    }
    assert_eq!(rows(&lab, "SELECT total(DISTINCT k) FROM numbers"), ["21"]);
    for (sql, cause) in [
        ("SELECT total(DISTINCT k), total(n), avg(n) FROM numbers", "DISTINCT or ORDER BY within total"),
        ("SELECT total(n ORDER BY k) FROM numbers", "DISTINCT or ORDER BY within total"),
        ("SELECT twice(1.5)", "function twice takes (Int64), not (Float64)"),
        ("SELECT sql_total(word) FROM numbers", "function sql_total takes (Int64), not (Utf8View)"),
        ("SELECT py_total(n, k) FROM numbers", "function py_total takes (Int64), not (Int64, Int64)"),
        ("VALUES (twice(1))", "calling twice where agents cannot"),
    ] {
        assert_fails(&lab, sql, cause);
    }
}

#[test]
fn a_volatile_function_is_called_for_each_row() {
    let folder = data();
    let lab = python_lab(folder.path(), 1);
    let body = "import uuid\ndef fresh(rows): return [uuid.uuid4().hex for _ in range(rows)]";
    for (options, distinct) in [("", "1"), ("WITH (volatile = true)", "100")] {
        rows(
            &lab,
            &format!("CREATE OR REPLACE FUNCTION fresh() RETURNS TEXT LANGUAGE python {options} AS $$ {body} $$"),
        );
        assert_eq!(rows(&lab, "SELECT count(DISTINCT fresh()) FROM 'numbers/0.csv'"), [distinct]);
    }
}
