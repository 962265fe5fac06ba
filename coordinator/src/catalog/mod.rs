//! Turns the names in a query into tables: declared ones, entries of the data roots, and paths.

mod definition;
mod open;
mod table;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    catalog::{SchemaProvider, TableProvider},
    common::plan_err,
    error::Result,
    logical_expr::{CreateExternalTable, DropTable, TableType},
};
use gleaner_operators::external;
use gleaner_shared_fs::Storage;

use self::{definition::Definition, open::Opener};
use crate::store::Store;

pub use table::{File, Provider, Split, Table};

pub struct Catalog {
    opener: Opener,
    store: Arc<Store>,
}

impl Catalog {
    pub fn new(storage: Arc<Storage>, store: Arc<Store>) -> Self {
        Self { opener: Opener::new(storage), store }
    }

    pub async fn create(&self, statement: &CreateExternalTable) -> Result<()> {
        let name = statement.name.table();
        if !statement.or_replace && self.table_exist(name) {
            return if statement.if_not_exists { Ok(()) } else { plan_err!("table {name} already exists") };
        }
        let definition = Definition::declared(statement)?;
        self.opener.open(name, &definition).await?;
        self.store.put_table(name, &serde_json::to_string(&definition).map_err(external)?).map_err(external)
    }

    /// Forgets a declared table. Its files stay.
    pub fn drop_table(&self, statement: &DropTable) -> Result<()> {
        let name = statement.name.table();
        match self.store.remove_table(name).map_err(external)? {
            true => Ok(()),
            false if self.table_exist(name) => plan_err!("{name} lies in a --data folder, which is read-only"),
            false if statement.if_exists => Ok(()),
            false => plan_err!("there is no table {name}"),
        }
    }

    fn define(&self, name: &str) -> Result<Option<Definition>> {
        if let Some(stored) = self.store.table(name).map_err(external)? {
            return serde_json::from_str(&stored).map(Some).map_err(external);
        }
        let mut entries = self.opener.storage.entries().map_err(external)?;
        // SQL lowers the case of a name that is not quoted.
        let paths: Vec<_> = entries.remove(name).unwrap_or_else(|| {
            entries.into_iter().filter(|(stem, _)| stem.to_lowercase() == name).flat_map(|(_, paths)| paths).collect()
        });
        match paths.len() {
            0 => Ok(name.contains(['/', '.', '*']).then(|| Definition::at(vec![name.to_owned()]))),
            1 => Ok(Some(Definition::at(paths))),
            _ => plan_err!("{name} could be any of {}; write the path in quotes", paths.join(", ")),
        }
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        let mut names = self.store.table_names().unwrap_or_default();
        names.extend(self.opener.storage.entries().unwrap_or_default().into_keys());
        names.sort();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(definition) = self.define(name)? else { return Ok(None) };
        Ok(Some(Arc::new(Provider(Arc::new(self.opener.open(name, &definition).await?)))))
    }

    /// Opens nothing, so that one bad file does not hide the other tables.
    async fn table_type(&self, _: &str) -> Result<Option<TableType>> {
        Ok(Some(TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        !matches!(self.define(name), Ok(None))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Catalog")
    }
}
