//! What runs have shown, such as an agent's rates or a function's cost, as JSON under a key.
//!
//! All of it can be learnt again, so a failure is only logged and no write waits for the disk.

use super::{Result, Store};

/// Beyond this, those written longest ago are dropped.
const MOST_KEYS: u32 = 10_000;

impl Store {
    pub fn learnt(&self, key: &str) -> Option<String> {
        logged(self.rows("SELECT value FROM learnt WHERE key = ?", [key], |row| row.get(0))).pop()
    }

    /// The rest of each key that begins with `prefix`, and its value.
    pub fn learnt_under(&self, prefix: &str) -> Vec<(String, String)> {
        let sql = "SELECT substr(key, length(?1) + 1), value FROM learnt WHERE substr(key, 1, length(?1)) = ?1";
        logged(self.rows(sql, [prefix], |row| row.try_into()))
    }

    pub fn put_learnt(&self, key: &str, json: &str) {
        logged(self.unsynced(|connection| {
            connection.execute("INSERT OR REPLACE INTO learnt VALUES (?, ?)", [key, json])?;
            let sql = "DELETE FROM learnt WHERE rowid <= (SELECT rowid FROM learnt ORDER BY 1 DESC LIMIT 1 OFFSET ?)";
            connection.execute(sql, [MOST_KEYS])
        }));
    }
}

fn logged<T: Default>(result: Result<T>) -> T {
    result.inspect_err(|cause| tracing::warn!("{cause}")).unwrap_or_default()
}
