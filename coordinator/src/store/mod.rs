//! What a coordinator keeps across restarts, in SQLite: declared tables, tokens and identities.

mod functions;

use std::{
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use gleaner_protocol::transport::{Fingerprint, Role, TokenStatus};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};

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
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the catalog cannot be used: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the catalog has version {0}, which only a newer Gleaner can open")]
    Newer(u32),
}

type Result<T> = std::result::Result<T, Error>;

pub struct Store(Mutex<Connection>);

/// The holder of a certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub id: i64,
    pub name: String,
    pub role: Role,
    pub revoked: bool,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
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

    pub fn table(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT definition FROM tables WHERE name = ?";
        Ok(self.0.lock().query_row(sql, [name], |row| row.get(0)).optional()?)
    }

    pub fn table_names(&self) -> Result<Vec<String>> {
        let connection = self.0.lock();
        let mut names = connection.prepare("SELECT name FROM tables")?;
        Ok(names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn put_table(&self, name: &str, definition: &str) -> Result<()> {
        self.0.lock().execute("INSERT OR REPLACE INTO tables VALUES (?, ?)", [name, definition])?;
        Ok(())
    }

    pub fn remove_table(&self, name: &str) -> Result<()> {
        self.0.lock().execute("DELETE FROM tables WHERE name = ?", [name])?;
        Ok(())
    }

    pub fn add_token(&self, secret: Fingerprint, role: Role, lifetime: Duration) -> Result<()> {
        let expires = now().saturating_add(lifetime.as_secs().try_into().unwrap_or(i64::MAX));
        let sql = "INSERT INTO tokens (secret_hash, role, expires) VALUES (?, ?, ?)";
        self.0.lock().execute(sql, params![secret.0, role.to_string(), expires])?;
        Ok(())
    }

    /// All tokens, or the one with this secret.
    pub fn tokens(&self, secret: Option<Fingerprint>) -> Result<Vec<TokenStatus>> {
        let sql = "SELECT id, role, max(expires - ?1, 0), revoked,
            (SELECT count(*) FROM identities i WHERE i.token = t.id AND NOT i.revoked)
            FROM tokens t WHERE ?2 IS NULL OR secret_hash = ?2 ORDER BY id";
        let token = |row: &rusqlite::Row| {
            let left = Duration::from_secs(row.get(2)?);
            Ok(TokenStatus { id: row.get(0)?, role: role(row, 1)?, left, revoked: row.get(3)?, machines: row.get(4)? })
        };
        let connection = self.0.lock();
        let mut tokens = connection.prepare(sql)?;
        Ok(tokens.query_map(params![now(), secret.map(|secret| secret.0)], token)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Revokes a token with the machines that it admitted, or the machines of a name with their
    /// tokens. Gives the machines' ids, or `None` if there is no such token or name.
    pub fn revoke(&self, token: Option<i64>, name: Option<&str>) -> Result<Option<Vec<i64>>> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        let sql = "UPDATE tokens SET revoked = 1 WHERE id = ?1 OR id IN (SELECT token FROM identities WHERE name = ?2)";
        let tokens = transaction.execute(sql, params![token, name])?;
        // The coordinator's own identity has no token, and is never revoked.
        let sql = "UPDATE identities SET revoked = 1 WHERE token = ?1 OR name = ?2 AND token IS NOT NULL RETURNING id";
        let machines = transaction
            .prepare(sql)?
            .query_map(params![token, name], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        transaction.commit()?;
        Ok((tokens > 0).then_some(machines))
    }

    pub fn add_peer(&self, certificate: Fingerprint, name: &str, role: Role, token: Option<i64>) -> Result<()> {
        let sql = "INSERT INTO identities (certificate_hash, name, role, token) VALUES (?, ?, ?, ?)";
        self.0.lock().execute(sql, params![certificate.0, name, role.to_string(), token])?;
        Ok(())
    }

    pub fn peer(&self, certificate: Fingerprint) -> Result<Option<Peer>> {
        let sql = "SELECT id, name, role, revoked FROM identities WHERE certificate_hash = ?";
        let peer = |row: &rusqlite::Row| {
            Ok(Peer { id: row.get(0)?, name: row.get(1)?, role: role(row, 2)?, revoked: row.get(3)? })
        };
        Ok(self.0.lock().query_row(sql, [certificate.0], peer).optional()?)
    }
}

fn role(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Role> {
    let name: String = row.get(column)?;
    name.parse().map_err(|_| rusqlite::Error::InvalidColumnType(column, name, rusqlite::types::Type::Text))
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
