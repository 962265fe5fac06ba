//! The tiling law: however each stage's space is tiled, the answer is single-process DataFusion's.
//!
//! A seed picks the data, how it is laid out in files, the pool that the planner believes in, and
//! the tilings. `GLEANER_SEEDS=a..b` runs other seeds.

mod cases;
mod data;
mod tiler;

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use arrow::{
    array::RecordBatch,
    util::display::{ArrayFormatter, FormatOptions},
};
use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;
use gleaner_coordinator::{
    catalog::Catalog,
    planner::{Planner, PoolModel},
    store::Store,
};
use gleaner_operators::Worker;
use gleaner_protocol::{ByteCount, OutputSpec};
use gleaner_shared_fs::{Mount, Roots, Storage, Workspace};

use self::tiler::Tiler;

/// Each row as text. A query whose rows have no stated order is compared as a multiset.
pub(crate) fn rows(batches: &[RecordBatch], ordered: bool) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()));
    }
    if !ordered {
        rows.sort();
    }
    rows
}

fn seeds() -> Range<u64> {
    let given = std::env::var("GLEANER_SEEDS").unwrap_or("0..24".into());
    let (start, end) = given.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

/// Pools that make the planner choose each of its strategies for tiny tables.
fn pool(rng: &mut Rng) -> PoolModel {
    let agents = rng.choice([1.0, 3.0, 40.0]).unwrap();
    PoolModel {
        agents,
        threads: agents.min(4.0),
        memory: ByteCount(rng.choice([3000, 1 << 30]).unwrap()),
        work_per_byte: rng.choice([0.0, 1e-8, 1e-6]).unwrap(),
        relayed: 0.0,
        small_work: rng.choice([0.0, 0.0, 0.0, 3e-6]).unwrap(),
        placement: Default::default(),
    }
}

/// Checks each query under each seed, and gives the axes of all stages that had several units.
fn check(queries: &[String]) -> BTreeSet<String> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let mut axes = BTreeSet::new();
    let mut failures = Vec::new();
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let oracle = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        for name in ["a", "b", "c"] {
            oracle.register_batch(name, data::write_table(&mut rng, seed, &folder.path().join(name))).unwrap();
        }
        let storage = Arc::new(Storage::new(Roots::Data(vec![Mount::shared(folder.path()).unwrap()])).unwrap());
        let worker = Worker::new(storage.clone(), ByteCount::mib(1024), folder.path(), Default::default()).unwrap();
        let workspace = Workspace::open(folder.path(), true).unwrap();
        let session = Catalog::new(&worker, Arc::new(Store::in_memory().unwrap()), workspace).unwrap().session();
        for sql in queries {
            let ordered = sql.ends_with("-- ordered");
            let tiler = Tiler::new(worker.clone(), rng.fork());
            let pool = pool(&mut rng);
            let (expected, found) = runtime.block_on(async {
                let expected = oracle.sql(sql).await.unwrap().collect().await.unwrap();
                let planner = Planner::new(&session, &storage, &tiler, pool);
                let run = planner.run(session.create_logical_plan(sql).await.unwrap(), OutputSpec::Rows);
                (expected, tokio::time::timeout(Duration::from_secs(60), run).await.expect("no deadlock"))
            });
            let (expected, found) =
                (rows(&expected, ordered), found.map(|found| rows(&found.batches().unwrap(), ordered)));
            let stages = tiler.into_axes();
            if found.as_ref().ok() != Some(&expected) {
                let (expected, found) = (expected.len(), found.map(|found| found.len()));
                failures.push(format!(
                    "seed {seed}: {sql}\n  {expected} rows expected, found {found:?}; stages {stages:?}"
                ));
            }
            axes.extend(stages);
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures[..failures.len().min(12)].join("\n"));
    axes
}

fn assert_used(axes: &BTreeSet<String>, kinds: &[&str]) {
    for kind in kinds {
        assert!(axes.iter().any(|axis| axis.contains(kind)), "no stage was cut by '{kind}': {axes:?}");
    }
}

fn check_text(queries: &str) -> BTreeSet<String> {
    check(&queries.trim().lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>())
}

#[test]
fn every_join_type_under_every_kind_of_predicate() {
    assert_used(&check(&cases::joins()), &["splits", " x ", "key ranges", "hash buckets", " = stage", "pieces"]);
}

#[test]
fn random_trees_of_joins() {
    assert_used(&check(&cases::join_trees()), &["splits", " x ", "key ranges", "hash buckets"]);
}

#[test]
fn what_must_not_be_cut() {
    assert_used(&check_text(cases::COUNTER_EXAMPLES), &["splits", "key ranges", "hash buckets"]);
}

#[test]
fn aggregates_windows_and_limits() {
    assert_used(&check_text(cases::AGGREGATES), &["splits", "key ranges", "hash buckets", "sort ranges"]);
}

#[test]
fn faults_that_other_engines_have_shipped() {
    assert_used(&check_text(cases::SHIPPED_FAULTS), &["splits", "key ranges", "hash buckets"]);
}
