//! The tables that a statement names, each opened once.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use arrow::datatypes::Fields;
use datafusion::{
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
        TableProvider,
    },
    common::{Diagnostic, ResolvedTableReference, TableReference, plan_datafusion_err},
    error::{DataFusionError, Result},
    execution::SessionState,
    sql::{parser::Statement, planner::object_name_to_table_reference, sqlparser::ast::ObjectName},
};

/// Of Jaro and Winkler's measure, from which a name is offered in place of another.
const NEAR: f64 = 0.8;

pub(super) struct Tables<'a> {
    session: &'a SessionState,
    opened: HashMap<ResolvedTableReference, Option<Arc<dyn TableProvider>>>,
    /// The statement asks what the catalog holds.
    lists: bool,
}

impl<'a> Tables<'a> {
    pub(super) async fn open(session: &'a SessionState, statement: &Statement) -> Result<Self> {
        let mut tables = Self { session, opened: HashMap::new(), lists: false };
        for name in session.resolve_table_references(statement)? {
            let name = tables.resolve(name);
            tables.lists |= &*name.schema == "information_schema";
            let Entry::Vacant(entry) = tables.opened.entry(name.clone()) else { continue };
            entry.insert(match session.schema_for_ref(name.clone()) {
                Ok(schema) => schema.table(&name.table).await.map_err(without_place)?,
                Err(_) => None,
            });
        }
        Ok(tables)
    }

    fn resolve(&self, name: TableReference) -> ResolvedTableReference {
        let defaults = &self.session.config_options().catalog;
        name.resolve(&defaults.default_catalog, &defaults.default_schema)
    }

    pub(super) fn fields(&self, name: &ObjectName) -> Option<Fields> {
        let name = self.resolve(object_name_to_table_reference(name.clone(), true).ok()?);
        Some(self.opened.get(&name)?.as_ref()?.schema().fields().clone())
    }

    /// One that finds these tables without opening them again.
    pub(super) fn session(&self) -> Result<SessionState> {
        let mut session = self.session.clone();
        if self.lists {
            return Ok(session);
        }
        let catalogs = MemoryCatalogProviderList::new();
        for (name, table) in &self.opened {
            let Some(table) = table else { continue };
            let catalog = catalogs.catalog(&name.catalog).unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
            let schema = catalog.schema(&name.schema).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.register_table(name.table.to_string(), table.clone())?;
            CatalogProvider::register_schema(&*catalog, &name.schema, schema)?;
            catalogs.register_catalog(name.catalog.to_string(), catalog);
        }
        session.register_catalog_list(Arc::new(catalogs));
        Ok(session)
    }

    /// Names a table that was not found as the user wrote it, and offers the nearest that there is.
    pub(super) fn explain(&self, error: DataFusionError) -> DataFusionError {
        let said = error.find_root().message().into_owned();
        let mut missing = self.opened.keys().filter(|name| said == format!("table '{name}' not found"));
        let Some(name) = missing.next() else { return error };
        let is_usual = *name == self.resolve(TableReference::bare(name.table.clone()));
        let written = if is_usual { name.table.to_string() } else { format!("{}.{}", name.schema, name.table) };
        let known = self.session.schema_for_ref(name.clone()).map(|schema| schema.table_names()).unwrap_or_default();
        let near = known.into_iter().map(|known| (strsim::jaro_winkler(&name.table, &known.to_lowercase()), known));
        let advice = match near.filter(|(nearness, _)| *nearness >= NEAR).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => format!("Did you mean '{nearest}'?"),
            None => "SHOW TABLES lists them.".to_owned(),
        };
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        plan_datafusion_err!("table '{written}' not found. {advice}").with_diagnostic(Diagnostic::new_error("", span))
    }
}

/// The place of an error in a view is not in this statement.
fn without_place(error: DataFusionError) -> DataFusionError {
    match error.diagnostic() {
        Some(_) => plan_datafusion_err!("{}", error.find_root().message()),
        None => error,
    }
}
