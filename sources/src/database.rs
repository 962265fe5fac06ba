//! One face for both kinds of database.

use std::{fmt, path::Path, sync::Arc};

use arrow::array::RecordBatch;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::{
    Select, TableInfo,
    error::{Error, Result},
    postgres, sqlite,
    table::Dialect,
};

#[derive(Clone)]
pub struct Database(Place);

#[derive(Clone)]
enum Place {
    Postgres(Arc<postgres::Server>),
    Sqlite(sqlite::File),
}

/// A read-only view of a database at one moment. Dropping it ends its transaction.
pub struct Snapshot(Held);

enum Held {
    Postgres(postgres::Snapshot),
    Sqlite(sqlite::Snapshot),
}

impl Database {
    /// `None` if the target is neither a PostgreSQL URL nor a file. It does not connect.
    pub fn at(target: &str) -> Result<Option<Self>> {
        Ok(if target.starts_with("postgres://") || target.starts_with("postgresql://") {
            Some(Self(Place::Postgres(Arc::new(postgres::Server::at(target)?))))
        } else if Path::new(target).is_file() {
            Some(Self(Place::Sqlite(sqlite::File::at(Path::new(target))?)))
        } else {
            None
        })
    }

    /// Tables and views. Those outside PostgreSQL's search path are called `schema.table`.
    pub async fn table_names(&self) -> Result<Vec<String>> {
        match &self.0 {
            Place::Postgres(server) => server.ask(postgres::table_names).await,
            Place::Sqlite(file) => file.ask(sqlite::table_names).await,
        }
    }

    /// The table of that name, or else the only one that has it in lower case.
    pub async fn describe(&self, table: &str) -> Result<Option<TableInfo>> {
        let table = table.to_owned();
        match &self.0 {
            Place::Postgres(server) => server.ask(async move |client| postgres::describe(client, &table).await).await,
            Place::Sqlite(file) => file.ask(move |connection| sqlite::describe(connection, &table)).await,
        }
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(match &self.0 {
            Place::Postgres(server) => Held::Postgres(postgres::Snapshot::take(server.clone()).await?),
            Place::Sqlite(file) => Held::Sqlite(sqlite::Snapshot::take(file.clone()).await?),
        }))
    }
}

impl Snapshot {
    /// Starts when first polled. Several may run at once or in turn, and all see the same data.
    /// Dropping the stream stops the database's work.
    pub fn select(self: &Arc<Self>, select: &Select) -> BoxStream<'static, Result<RecordBatch>> {
        let (snapshot, select) = (self.clone(), select.clone());
        let start = async move {
            let results = match (&snapshot.0, select.table.dialect, select.is_pushable()) {
                (Held::Postgres(held), Dialect::Postgres, true) => held.select(select)?,
                (Held::Sqlite(held), Dialect::Sqlite, true) => held.select(select)?,
                _ => return Err(Error::NotPushable(select.table.name)),
            };
            // The stream keeps the transaction open.
            Ok(results.stream().inspect(move |_| {
                let _held = &snapshot;
            }))
        };
        stream::once(start).try_flatten().boxed()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Place::Postgres(_) => f.write_str("PostgreSQL"),
            Place::Sqlite(_) => f.write_str("SQLite"),
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Snapshot")
    }
}
