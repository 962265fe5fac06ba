//! Files written by agents in parallel.

use std::{fs::File, os::unix::fs::symlink, path::Path};

use arrow::{array::AsArray, datatypes::Int64Type};
use gleaner_bench::lab::Lab;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::fixtures::{BINARY, SF1, assert_refused, machine};

#[test]
fn an_ordered_copy_is_clustered_and_only_the_workspace_is_written() {
    let _machine = machine();
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let workspace = folder.path().join("workspace");
    let flags = ["--workspace", workspace.to_str().unwrap(), "--memory", "64MiB"];
    let mut lab = Lab::start(Path::new(BINARY), &SF1, folder.path(), &flags).unwrap();
    for name in ["a0", "a1"] {
        lab.add_agent(name, &["--threads", "1"]).unwrap();
    }
    lab.wait_for_agents(2).unwrap();

    let copy = "COPY (SELECT l_partkey, l_quantity, l_shipmode FROM lineitem ORDER BY l_partkey) TO 'by_part.parquet'";
    let answer = lab.query(copy).unwrap();
    assert_eq!(answer.csv, "count\n6001215\n");
    assert!(answer.report.stages.last().unwrap().axes.contains("sort ranges"));
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(File::open(workspace.join("by_part.parquet")).unwrap()).unwrap();
    let keys = reader
        .build()
        .unwrap()
        .flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec());
    let keys: Vec<_> = keys.collect();
    assert!(keys.len() == 6_001_215 && keys.is_sorted());

    let sums = |table| {
        lab.query(&format!("SELECT l_partkey, sum(l_quantity) AS q FROM {table} GROUP BY 1 ORDER BY q DESC, 1 LIMIT 9"))
    };
    let (copied, original) = (sums("by_part").unwrap(), sums("lineitem").unwrap());
    assert!(copied.report.stages[0].axes.contains("key ranges of by_part.l_partkey"));
    assert_eq!(copied.csv, original.csv);

    lab.query("CREATE TABLE kept AS SELECT * FROM region").unwrap();
    assert_eq!(workspace.join(".tables").read_dir().unwrap().count(), 1);
    lab.query("DROP TABLE kept").unwrap();
    assert_eq!(workspace.join(".tables").read_dir().unwrap().count(), 0);

    symlink(elsewhere.path(), workspace.join("door")).unwrap();
    assert_refused(lab.command("head").args(["sql", "COPY region TO 'door/new/r.csv'"]), "outside the workspace");
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}
