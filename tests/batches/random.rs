//! Seeded batches of queries with random predicates, over tables with NULL, NaN and repeated keys.

use std::{fs::File, path::Path};

use datafusion::prelude::SessionContext;
use fastrand::Rng;
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

use super::{assert_same, left_alone, run};
use crate::fixtures::local;

/// Every float is a multiple of a quarter, so that sums do not depend on their order.
const FACTS: &str = "SELECT v AS id, nullif(v * 7 % 211, 5) AS k, CAST(v * 13 % 7 AS INT) AS g,
        nullif(v * 31 % 101 - 20, 3) AS x, CAST(v * 17 % 997 AS DECIMAL(9, 2)) / 4 AS m,
        CASE v % 499 WHEN 0 THEN NULL WHEN 1 THEN -0.0 ELSE (v * 11 % 41 - 20) / 4.0 END AS f,
        CASE v % 53 WHEN 0 THEN CAST('NaN' AS DOUBLE) ELSE v % 9 - 4.0 END AS n,
        CAST(CAST(v / 100 + 9000 AS INT) AS DATE) AS d,
        CASE WHEN v % 37 > 0 THEN translate(CAST(v * v % 4999 AS TEXT), '0123456789', 'ababcé_b a') || repeat('ab', v % 7) END AS s
    FROM generate_series(1, 120000) AS numbers(v)";
const NAMES: &str = "SELECT nullif(v % 180, 9) AS k, v % 23 AS w, 'name ' || CAST(v % 11 AS TEXT) AS name
    FROM generate_series(1, 240) AS numbers(v)";

/// `?t` and `?u` are predicates over the two tables, and `?n` is a number. Every order is total.
const FORMS: [&str; 25] = [
    "SELECT count(*) AS c, sum(x) AS a, min(s) AS b, avg(m) AS e FROM t WHERE ?t",
    "SELECT count(x), sum(x * ?n), max(f + ?n) FROM t WHERE ?t AND id < 9000",
    "SELECT g, count(*) AS c, sum(f) AS a, max(d) AS b FROM t WHERE ?t GROUP BY g ORDER BY g",
    "SELECT k, g, sum(m) AS a FROM t WHERE ?t GROUP BY k, g HAVING count(*) > ?n ORDER BY a DESC, k, g LIMIT 9 OFFSET 2",
    "SELECT id / 3 AS p, sum(x) AS a FROM t WHERE ?t GROUP BY id / 3 ORDER BY a, p DESC LIMIT 5",
    "SELECT g, count(DISTINCT k) AS c, count(*) FILTER (WHERE x > ?n) AS e FROM t WHERE ?t GROUP BY g ORDER BY g",
    "SELECT DISTINCT g, s FROM t WHERE ?t AND id < 300 ORDER BY g, s",
    "SELECT id, s, x + ?n AS y FROM t WHERE ?t AND id % 1000 = 1 ORDER BY id",
    "SELECT id, f FROM t WHERE ?t ORDER BY f DESC NULLS LAST, id LIMIT 7",
    "SELECT name, sum(x) AS a FROM t JOIN u ON t.k = u.k WHERE ?t AND ?u GROUP BY name ORDER BY name",
    "SELECT count(*) AS c FROM t JOIN u ON t.k = u.k WHERE ?t OR ?u",
    "SELECT count(*) AS c, sum(w) AS a FROM t JOIN u ON t.k + ?n = u.k WHERE id < 3000",
    "SELECT name, count(id) AS c, sum(x) AS a FROM u LEFT JOIN t ON t.k = u.k AND ?t WHERE ?u GROUP BY name ORDER BY name",
    "SELECT count(*) AS c, count(w) AS e FROM t LEFT JOIN u ON t.k = u.k AND ?u WHERE id < 3000",
    "SELECT count(*) AS c, count(w) AS e, count(id) AS i FROM (SELECT * FROM t WHERE id < 300 AND ?t) a
        FULL JOIN (SELECT * FROM u WHERE ?u) b ON a.k = b.k",
    "SELECT g, count(*) AS c FROM t WHERE ?t AND k IN (SELECT k FROM u WHERE ?u) GROUP BY g ORDER BY g",
    "SELECT w, k FROM u WHERE NOT EXISTS (SELECT 1 FROM t WHERE t.k = u.k AND id < 600 AND ?t) ORDER BY w, k",
    "SELECT count(*) AS c FROM u WHERE EXISTS (SELECT 1 FROM t WHERE t.k = u.k AND t.x > u.w AND id < 900 AND ?t) OR ?u",
    "SELECT count(*) AS c FROM t WHERE x > (SELECT avg(w) FROM u WHERE ?u) AND ?t",
    "SELECT count(*) AS c FROM u WHERE w * 9 > (SELECT max(x) FROM t WHERE t.k = u.k AND ?t)",
    "SELECT k, w, (SELECT count(*) FROM t WHERE t.k = u.k AND ?t) AS c FROM u WHERE w < 2 ORDER BY k, w",
    "WITH a AS (SELECT k, sum(x) AS v FROM t WHERE ?t GROUP BY k) SELECT k FROM a WHERE v = (SELECT max(v) FROM a) ORDER BY k",
    "SELECT id, sum(x) OVER (PARTITION BY g ORDER BY id) AS a FROM t WHERE id < 60 AND ?t ORDER BY id",
    "SELECT sum(v) AS a FROM (SELECT x AS v FROM t WHERE ?t ORDER BY m, id LIMIT 20 OFFSET 3)",
    "SELECT v, count(*) AS c FROM (SELECT g AS v FROM t WHERE ?t UNION ALL SELECT w FROM u WHERE ?u) GROUP BY v ORDER BY v",
];

pub(super) fn write_tables(folder: &Path) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for (name, sql) in [("t", FACTS), ("u", NAMES)] {
            let config = datafusion::prelude::SessionConfig::new().with_target_partitions(1);
            let batches = SessionContext::new_with_config(config).sql(sql).await.unwrap().collect().await.unwrap();
            let properties = WriterProperties::builder().set_max_row_group_row_count(Some(10_000)).build();
            let file = File::create(folder.join(format!("{name}.parquet"))).unwrap();
            let mut writer = ArrowWriter::try_new(file, batches[0].schema(), Some(properties)).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.close().unwrap();
        }
    });
}

/// Instances of one template draw the same `form`, and `values` of their own.
struct Writer<'a> {
    form: Rng,
    values: &'a mut Rng,
}

impl Writer<'_> {
    fn text(&mut self, letters: &[&str]) -> String {
        (0..self.values.usize(1..6)).map(|_| letters[self.values.usize(..letters.len())]).collect()
    }

    fn predicate(&mut self, is_facts: bool, depth: usize) -> String {
        let operator = ["=", "<>", "<", "<=", ">", ">="][self.form.usize(..6)];
        let not = if self.form.bool() { "NOT " } else { "" };
        let [a, b, c] = [(); 3].map(|()| self.values.u32(..24));
        match (self.form.usize(..if depth == 0 { 12 } else { 18 }), is_facts) {
            (12.., _) => {
                let [left, right] = [(); 2].map(|()| self.predicate(is_facts, depth - 1));
                format!("{not}({left} {} {right})", if self.form.bool() { "AND" } else { "OR" })
            }
            (0..4, false) => format!("w {operator} {a}"),
            (4..8, false) => format!("name {not}IN ('name {a}', 'name {b}', 'name {c}')"),
            (_, false) => format!("w % {} {operator} 1", a + 1),
            (0, _) => format!("x {operator} {a}"),
            (1, _) => format!("x {not}BETWEEN -{a} AND {b} + {c}"),
            (2, _) => format!("t.k {not}IN ({a}, {b}, {c}, 100)"),
            (3, _) => format!("{:?} {operator} f", f64::from(a % 6) / 4.0),
            (4, _) => format!("n {operator} {}.0", a % 4),
            (5, _) => format!("m {operator} {}.25", 9 * a),
            (6, _) => format!("d {operator} DATE '1995-01-{:02}' + INTERVAL '{b}' MONTH", a + 1),
            (7, _) => format!("s {operator} '{}'", self.text(&["a", "b", "ab", "é"])),
            (8 | 9, _) => format!("s {not}LIKE '{}'", self.text(&["a", "b", "ab", "é", "%", "%", "%"])),
            (10, _) => format!("s {not}ILIKE '{}%'", self.text(&["A", "b", "_", "%"])),
            (_, _) => format!("x + {a} {operator} g * {b}"),
        }
    }

    fn query(&mut self, form: &str) -> String {
        let mut parts = form.split('?');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |sql, part| {
            let filled = match &part[..1] {
                "n" => self.values.u32(2..9).to_string(),
                table => format!("({})", self.predicate(table == "t", 2)),
            };
            sql + &filled + &part[1..]
        })
    }
}

/// Templates of each of `forms`, with `each` instances of each, shuffled.
pub(super) fn statements(seed: u64, forms: &[&str], each: usize) -> Vec<String> {
    let (mut rng, mut statements) = (Rng::with_seed(seed), Vec::new());
    for form in forms {
        let seed = rng.u64(..);
        statements.extend((0..each).map(|_| Writer { form: Rng::with_seed(seed), values: &mut rng }.query(form)));
    }
    rng.shuffle(&mut statements);
    statements
}

pub(super) fn all_forms(seed: u64, each: usize) -> Vec<String> {
    statements(seed, &FORMS, each)
}

fn check(folder: &Path, statements: &[String], what: &str) {
    let [batched, alone] = [&["--batch"][..], &[]].map(|flags| run(local(folder), statements, flags));
    assert_same(&batched, &alone, what);
}

#[test]
fn every_form_is_shared_and_keeps_its_answers() {
    let folder = tempfile::tempdir().unwrap();
    write_tables(folder.path());
    let seeds = std::env::var("GLEANER_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    for (seed, (number, form)) in (0..seeds).flat_map(|seed| (0..).zip(FORMS).map(move |form| (seed, form))) {
        let statements = statements(100 * seed + number, &[form], 12);
        check(folder.path(), &statements, &statements.join(";\n"));
        let mut reasons = left_alone(local(folder.path()), &statements);
        reasons.retain(|why| !why.contains("cost more"));
        assert_eq!(reasons, [""; 0], "{}", statements[0]);
    }
}

#[test]
fn different_shapes_share_a_scan_or_a_join() {
    let folder = tempfile::tempdir().unwrap();
    write_tables(folder.path());
    let forms = [
        "SELECT g, sum(x) AS a FROM t JOIN u ON t.k = u.k WHERE ?t GROUP BY g ORDER BY g",
        "SELECT g, min(s) AS a, count(*) AS c FROM u AS b, t WHERE b.k = t.k AND ?u GROUP BY g ORDER BY g",
        "SELECT max(w) AS a FROM t JOIN u ON t.k = u.k WHERE ?t OR ?u GROUP BY g ORDER BY a, g LIMIT 3",
        "SELECT id, s FROM t WHERE x = ?n AND g = 1 AND ?t ORDER BY id",
        "SELECT k, sum(m) AS a FROM t WHERE x = 40 + ?n AND g = 2 GROUP BY k ORDER BY k",
        "SELECT count(*) AS c FROM t WHERE k = ?n AND g = 3 AND ?t",
    ];
    let mut merged = 0;
    for (seed, each) in [(1, 1), (2, 1), (3, 5), (4, 5)] {
        let statements = statements(seed, &forms, each);
        check(folder.path(), &statements, &format!("seed {seed}"));
        let explained: Vec<_> = statements.iter().map(|sql| format!("EXPLAIN {sql}")).collect();
        merged += run(local(folder.path()), &explained, &["--batch"]).matches("of 3 template(s)").count();
    }
    // Whether each set of three is worth merging depends on the predicates that it drew.
    assert!(merged > 0);
    check(folder.path(), &all_forms(5, 3), "all forms");
}

#[test]
fn batches_of_any_size_work() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.csv"), (0..20_000).fold("x\n".to_owned(), |csv, x| csv + &format!("{x}\n")))
        .unwrap();
    for size in [1, 8, 129, 300, 1024, 10_000] {
        let padding = "-".repeat(100);
        let statements: Vec<_> =
            (0..size).map(|below| format!("SELECT count(*) AS n FROM t {padding}\nWHERE x < {below}")).collect();
        let expected: String = (0..size).map(|below| format!("n\n{below}\n")).collect();
        assert_same(&run(local(folder.path()), &statements, &["--batch"]), &expected, &format!("{size} queries"));
    }
}
