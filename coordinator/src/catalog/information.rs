//! `information_schema`. DataFusion's own opens every table for `columns` and `views`, and fails if
//! one cannot be read. Here it is shown only the tables that the query asks after and that do open.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringArray},
    datatypes::SchemaRef,
};
use async_trait::async_trait;
use datafusion::{
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
        SchemaProvider, Session, TableProvider,
        information_schema::{INFORMATION_SCHEMA, InformationSchemaProvider},
    },
    common::{DFSchema, internal_datafusion_err},
    error::Result,
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, expr_rewriter::unnormalize_col},
    physical_plan::ExecutionPlan,
};

#[derive(Debug)]
pub(super) struct Information(pub(super) InformationSchemaProvider);

#[async_trait]
impl SchemaProvider for Information {
    fn table_names(&self) -> Vec<String> {
        self.0.table_names()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(match (self.0.table(name).await?, name.to_ascii_lowercase()) {
            (Some(standard), name) if name == "columns" || name == "views" => {
                Some(Arc::new(OfOpened { name, schema: standard.schema() }))
            }
            (other, _) => other,
        })
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.table_exist(name)
    }
}

#[derive(Debug)]
struct OfOpened {
    name: String,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for OfOpened {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (opened, catalog_name) = (MemoryCatalogProvider::new(), &session.config_options().catalog.default_catalog);
        let missing = || internal_datafusion_err!("{INFORMATION_SCHEMA}.{} is missing", self.name);
        let catalog = session.catalog_list().catalog(catalog_name).ok_or_else(missing)?;
        for schema_name in catalog.schema_names().into_iter().filter(|name| name != INFORMATION_SCHEMA) {
            let Some(schema) = catalog.schema(&schema_name) else { continue };
            let tables = MemorySchemaProvider::new();
            for name in asked_after(session, filters, &schema_name, schema.table_names())? {
                if (self.name == "columns" || schema.table_type(&name).await? == Some(TableType::View))
                    && let Ok(Some(table)) = schema.table(&name).await
                {
                    tables.register_table(name, table)?;
                }
            }
            opened.register_schema(&schema_name, Arc::new(tables))?;
        }
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(catalog_name.clone(), Arc::new(opened));
        let standard = InformationSchemaProvider::new(Arc::new(catalogs)).table(&self.name).await?;
        standard.ok_or_else(missing)?.scan(session, projection, &[], None).await
    }
}

/// Those of a schema's tables that no filter on the two names alone rules out.
fn asked_after(session: &dyn Session, filters: &[Expr], schema: &str, names: Vec<String>) -> Result<Vec<String>> {
    let rows = RecordBatch::try_from_iter([
        ("table_schema", Arc::new(StringArray::from(vec![schema; names.len()])) as ArrayRef),
        ("table_name", Arc::new(StringArray::from(names.clone())) as ArrayRef),
    ])?;
    let columns = DFSchema::try_from(rows.schema())?;
    let verdict = |filter: &Expr| {
        let filter = session.create_physical_expr(unnormalize_col(filter.clone()), &columns).ok()?;
        filter.evaluate(&rows).ok()?.into_array(names.len()).ok()?.as_boolean_opt().cloned()
    };
    let verdicts: Vec<_> = filters.iter().filter(|filter| !filter.is_volatile()).filter_map(verdict).collect();
    let passes = |row: usize| verdicts.iter().all(|passed| passed.iter().nth(row) == Some(Some(true)));
    Ok(names.into_iter().enumerate().filter(|(row, _)| passes(*row)).map(|(_, name)| name).collect())
}
