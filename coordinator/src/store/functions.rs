//! Functions and types. Their code is in a folder beside the catalog.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Result, Store};

pub(super) const TABLES: &str = "
    CREATE TABLE declarations (kind TEXT, name TEXT, definition TEXT NOT NULL, PRIMARY KEY (kind, name)) STRICT;
";

impl Store {
    /// `None` for a catalog in memory.
    pub(crate) fn code_folder(&self) -> Option<PathBuf> {
        self.0.lock().path().filter(|path| !path.is_empty()).map(|path| Path::new(path).with_file_name("code"))
    }

    pub(crate) fn declarations<T: DeserializeOwned>(&self, kind: &str) -> Result<BTreeMap<String, T>> {
        let sql = "SELECT name, definition FROM declarations WHERE kind = ?";
        let rows: Vec<(String, String)> = self.rows(sql, [kind], |row| Ok((row.get(0)?, row.get(1)?)))?;
        rows.into_iter().map(|(name, json)| Ok((name, serde_json::from_str(&json)?))).collect()
    }

    /// `None` removes it.
    pub(crate) fn declare(&self, kind: &str, name: &str, definition: Option<&impl Serialize>) -> Result<()> {
        let connection = self.0.lock();
        match definition.map(serde_json::to_string).transpose()? {
            Some(json) => {
                connection.execute("INSERT OR REPLACE INTO declarations VALUES (?, ?, ?)", [kind, name, &json])?
            }
            None => connection.execute("DELETE FROM declarations WHERE kind = ? AND name = ?", [kind, name])?,
        };
        Ok(())
    }
}
