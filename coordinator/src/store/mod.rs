//! What a coordinator keeps across restarts, in SQLite.

mod functions;
mod history;
mod learnt;
mod members;

use std::{
    fs::{File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Row, types::Type};

pub use self::{
    history::{Job, Unfinished},
    members::Peer,
};

/// Each entry takes the file from one version to the next. The version is `user_version`.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE tables (name TEXT PRIMARY KEY, definition TEXT NOT NULL) STRICT;
    CREATE TABLE tokens (
        id INTEGER PRIMARY KEY, secret_hash BLOB NOT NULL UNIQUE, role TEXT NOT NULL, expires INTEGER NOT NULL,
        revoked INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE TABLE identities (
        id INTEGER PRIMARY KEY, certificate_hash BLOB NOT NULL UNIQUE, name TEXT NOT NULL, role TEXT NOT NULL,
        token INTEGER REFERENCES tokens, revoked INTEGER NOT NULL DEFAULT 0
    ) STRICT;
",
    functions::TABLES,
    include_str!("version_3.sql"),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the catalog cannot be used: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the catalog cannot be used: {0}")]
    File(#[from] std::io::Error),
    #[error("the catalog cannot be used: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the catalog has version {0}, which only a newer Gleaner can open")]
    Newer(u32),
}

type Result<T> = std::result::Result<T, Error>;

pub struct Store(Mutex<Connection>);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives its other files the mode of this one.
        File::options().create(true).append(true).open(path)?.set_permissions(Permissions::from_mode(0o600))?;
        Self::migrated(Connection::open(path)?)
    }

    pub fn in_memory() -> Result<Self> {
        Self::migrated(Connection::open_in_memory()?)
    }

    fn migrated(mut connection: Connection) -> Result<Self> {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction()?;
        let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for migration in MIGRATIONS.get(version as usize..).ok_or(Error::Newer(version))? {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
        Ok(Self(Mutex::new(connection)))
    }

    /// For the thread that serves the network, which must wait for neither the disk nor the lock.
    pub async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || work(&store)).await.map_err(std::io::Error::from)?
    }

    /// Writes without waiting for the disk. That outlasts the process, but perhaps not a power cut.
    fn unsynced<T>(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = self.0.lock();
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        let written = write(&connection);
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(written?)
    }

    /// Moves all that has been written into the main file, and onto the disk.
    pub fn checkpoint(&self) -> Result<()> {
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).map(drop)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        let connection = self.0.lock();
        Ok(connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn table(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT definition FROM tables WHERE name = ?";
        Ok(self.0.lock().query_row(sql, [name], |row| row.get(0)).optional()?)
    }

    pub fn table_names(&self) -> Result<Vec<String>> {
        self.rows("SELECT name FROM tables", [], |row| row.get(0))
    }

    pub fn put_table(&self, name: &str, definition: &str) -> Result<()> {
        self.0.lock().execute("INSERT OR REPLACE INTO tables VALUES (?, ?)", [name, definition])?;
        Ok(())
    }

    pub fn remove_table(&self, name: &str) -> Result<()> {
        self.0.lock().execute("DELETE FROM tables WHERE name = ?", [name])?;
        Ok(())
    }
}

/// A column of text that stands for something else.
fn word<T>(row: &Row, column: usize, parse: impl FnOnce(&str) -> Option<T>) -> rusqlite::Result<T> {
    let text: String = row.get(column)?;
    parse(&text).ok_or(rusqlite::Error::InvalidColumnType(column, text, Type::Text))
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_from_a_newer_release_is_refused() {
        let connection = Connection::open_in_memory().unwrap();
        connection.pragma_update(None, "user_version", 99).unwrap();
        assert!(matches!(Store::migrated(connection), Err(Error::Newer(99))));
    }
}
