//! Short ways to make a database and read it.

use std::{path::PathBuf, sync::Arc};

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    util::display::{ArrayFormatter, FormatOptions},
};
use futures::TryStreamExt;
use gleaner_sources::{Database, Error, Select, Snapshot};
use rusqlite::Connection;
use tempfile::TempDir;

pub(crate) struct Sqlite {
    pub path: PathBuf,
    pub writer: Connection,
    pub database: Database,
    _folder: TempDir,
}

impl Sqlite {
    pub(crate) fn with(setup: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("lab.db");
        let writer = Connection::open(&path).unwrap();
        writer.execute_batch(&format!("PRAGMA synchronous = OFF; {setup}")).unwrap();
        Self { database: at(path.to_str().unwrap()), path, writer, _folder: folder }
    }
}

pub(crate) fn at(target: &str) -> Database {
    Database::at(target).unwrap().unwrap()
}

pub(crate) async fn snapshot(database: &Database) -> Arc<Snapshot> {
    Arc::new(database.snapshot().await.unwrap())
}

/// Every row and column.
pub(crate) async fn whole(database: &Database, table: &str) -> Select {
    let table = database.describe(table).await.unwrap().unwrap();
    Select { columns: (0..table.columns.len()).collect(), table, filters: Vec::new(), aggregates: None, limit: None }
}

pub(crate) async fn read(snapshot: &Arc<Snapshot>, select: &Select) -> Result<RecordBatch, Error> {
    let batches: Vec<_> = snapshot.select(select).try_collect().await?;
    assert!(batches.iter().all(|batch| *batch.schema() == select.schema()));
    Ok(concat_batches(&Arc::new(select.schema()), &batches)?)
}

pub(crate) fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}

/// The rows, or the error.
pub(crate) async fn answer(snapshot: &Arc<Snapshot>, select: &Select) -> String {
    read(snapshot, select).await.map_or_else(|error| error.to_string(), |batch| lines(&batch).join("; "))
}

/// The type of a table's first column, and its values or its error.
pub(crate) async fn column(database: &Database, table: &str) -> (String, String) {
    let select = whole(database, table).await;
    (select.schema().field(0).data_type().to_string(), answer(&snapshot(database).await, &select).await)
}
