//! Joins with no equality, against DataFusion's own nested loop.

use std::{path::Path, sync::Arc};

use arrow::{
    array::{ArrayRef, FixedSizeListArray, Int64Array, RecordBatch},
    csv::WriterBuilder,
    datatypes::Float32Type,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;
use gleaner_bench::{lab::Lab, pairs};
use tempfile::TempDir;

use crate::fixtures::{BINARY, assert_refused, local, machine};

struct Tables {
    folder: TempDir,
    oracle: SessionContext,
}

impl Tables {
    fn new(tables: [RecordBatch; 2], group_rows: usize) -> Self {
        let oracle = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        let folder = tempfile::tempdir().unwrap();
        for (name, rows) in ["a", "b"].into_iter().zip(tables) {
            pairs::write(&folder.path().join(format!("{name}.parquet")), &rows, group_rows).unwrap();
            oracle.register_batch(name, rows).unwrap();
        }
        Self { folder, oracle }
    }

    fn awkward(seed: u64, rows: [usize; 2], dimension: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self::new(rows.map(|rows| pairs::table(&mut rng, rows, dimension).unwrap()), 100)
    }

    #[track_caller]
    fn assert_answer(&self, sql: &str, csv: &str) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let mut writer = WriterBuilder::new().with_header(false).build(Vec::new());
        for batch in runtime.block_on(async { self.oracle.sql(sql).await?.collect().await }).expect(sql) {
            writer.write(&batch).unwrap();
        }
        let expected = String::from_utf8(writer.into_inner()).unwrap();
        // The library's writer does not mark a row that is all NULL.
        let csv = csv.replace("\n\"\",", "\n,");
        let [mut expected, mut found] = [expected.lines().collect::<Vec<_>>(), csv.lines().skip(1).collect()];
        expected.sort_unstable();
        found.sort_unstable();
        let difference = expected.iter().zip(&found).find(|(expected, found)| expected != found);
        assert_eq!((found.len(), difference), (expected.len(), None), "{sql}");
    }

    /// Checks the answer of `gleaner sql --local`, and gives the log of its kernels.
    #[track_caller]
    fn check(&self, sql: &str) -> String {
        let mut command = local(self.folder.path());
        let output =
            command.env("GLEANER_LOG", "gleaner_kernels=trace").args(["--format", "csv", sql]).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{sql}: {log}");
        self.assert_answer(sql, &String::from_utf8(output.stdout).unwrap());
        log
    }
}

fn check_kernel(kernel: &str) {
    let (_, queries) = pairs::queries().into_iter().find(|(name, _)| *name == kernel).unwrap();
    for (seed, rows, dimension) in [(1, [150, 290], 3), (2, [260, 140], 24)] {
        let tables = Tables::awkward(seed, rows, dimension);
        for sql in &queries {
            assert!(tables.check(sql).contains(kernel), "seed {seed}: no {kernel} ran for {sql}");
        }
    }
}

#[test]
fn theta_joins_give_the_nested_loop_s_pairs() {
    check_kernel("theta join");
}

#[test]
fn similarity_joins_give_the_nested_loop_s_pairs() {
    check_kernel("similarity join");
}

#[test]
fn tiny_and_empty_sides() {
    let [(_, theta), (_, similar), (_, filters)] = pairs::queries();
    let tables = Tables::awkward(3, [5, 60], 2);
    for sql in [theta.last(), similar.first(), similar.last()].into_iter().flatten().chain(&filters) {
        tables.check(sql);
    }
    for on in ["abs(a.x - b.x) < 1", "cosine_distance(a.v, b.v) < 1"] {
        tables.check(&format!("SELECT b.id, a.x FROM (SELECT * FROM a WHERE id % 9 = 8) a FULL JOIN b ON {on}"));
    }
}

#[test]
fn windows_that_need_every_pair_get_every_pair() {
    let tables = Tables::awkward(4, [60, 70], 4);
    let order = "ORDER BY array_distance(a.v, b.v), a.id, b.id";
    for rest in [
        format!("FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id {order}) > 68"),
        format!("FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id, b.s {order}) <= 1"),
        format!("FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id {order}) <= 1 OR b.id = 0"),
        format!("FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.s, {}) <= 1", &order[9..]),
        format!("FROM a LEFT JOIN b ON a.s < b.s QUALIFY row_number() OVER (PARTITION BY a.id {order}) <= 2"),
        format!(
            ", count(*) OVER (PARTITION BY a.id) FROM a, b QUALIFY row_number() OVER (PARTITION BY a.id {order}) = 1"
        ),
        format!("FROM a, b, b c WHERE b.i = c.i + 1 QUALIFY row_number() OVER (PARTITION BY a.id {order}) <= 2"),
        "FROM a, b QUALIFY dense_rank() OVER (PARTITION BY a.id ORDER BY array_distance(a.v, b.v)) <= 3".to_owned(),
    ] {
        tables.check(&format!("SELECT a.id, b.id AS other {rest}"));
    }
}

#[test]
fn errors_are_not_ruled_out() {
    let tables = Tables::awkward(5, [200, 200], 4);
    for (on, cause) in [
        ("a.u / (a.u - b.u) > 200", "Divide by zero"),
        ("sqrt(a.lat - b.lat) > 1000", "square root of a negative"),
        ("array_distance(a.w, CASE WHEN b.id = 7 THEN [1.0] ELSE b.w END) < 0", "same length"),
    ] {
        assert_refused(local(tables.folder.path()).arg(format!("SELECT count(*) FROM a JOIN b ON {on}")), cause);
    }
}

#[test]
fn a_pool_with_little_memory_shares_out_large_joins() {
    let (_machine, mut rng) = (machine(), Rng::with_seed(6));
    let vectors = |rows: i64| {
        let mut vector = || Some(Vec::from_iter((0..128).map(|_| Some(rng.f32() - 0.5))));
        let lists = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>((0..rows).map(|_| vector()), 128);
        let ids = Int64Array::from_iter_values(0..rows);
        RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("v", Arc::new(lists))]).unwrap()
    };
    let tables = Tables::new([24, 60_000].map(vectors), 2000);
    let scratch = tempfile::tempdir().unwrap();
    let mut lab = Lab::start(Path::new(BINARY), tables.folder.path(), scratch.path(), &[]).unwrap();
    for name in ["a0", "a1"] {
        lab.add_agent(name, &["--threads", "1", "--memory", "64MiB"]).unwrap();
    }
    lab.wait_for_agents(2).unwrap();
    let nearest = "WITH pairs AS (SELECT a.id, b.id AS other, cosine_distance(a.v, b.v) AS d FROM a, b)
        SELECT * FROM pairs QUALIFY row_number() OVER (PARTITION BY id ORDER BY d) <= 5";
    let answer = lab.query(nearest).unwrap();
    tables.assert_answer(nearest, &answer.csv);
    let join = &answer.report.stages[0];
    assert!(join.attempts.iter().any(|attempt| attempt.unit.columns.start > 0), "one column: {}", join.axes);
    assert!(join.rows < 24 * 500, "{} pairs left the join", join.rows);
    for sql in [
        "SELECT a.id, b.id AS other FROM a JOIN b ON array_distance(a.v, b.v) < 3.9",
        "SELECT count(*), sum(c.id) FROM (SELECT * FROM b WHERE id % 100 = 0) c JOIN b ON abs(c.v[1] - b.v[2]) < 0.01",
    ] {
        let answer = lab.query(sql).unwrap();
        tables.assert_answer(sql, &answer.csv);
        assert!(answer.report.attempts().count() > 1, "{sql} was not spread");
    }
    // An outer join needs all of `b` at once, which does not fit, so DataFusion's loop takes over and spills.
    let outer = "SELECT a.id, b.id AS other FROM (SELECT * FROM a WHERE id < 3) a LEFT JOIN b ON array_distance(a.v, b.v) < 3.7";
    tables.assert_answer(outer, &lab.query(outer).unwrap().csv);
    assert!(lab.query(&format!("EXPLAIN ANALYZE {nearest}")).unwrap().csv.contains("among nearest"));
}
