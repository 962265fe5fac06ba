//! Tells a client of tables and statements, and runs nothing.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::{
    catalog::{CatalogProvider, information_schema::INFORMATION_SCHEMA},
    common::internal_datafusion_err,
    error::Result,
    logical_expr::{LogicalPlan, TableType},
};
use gleaner_operators::classify;
use tokio_util::task::AbortOnDropHandle;

use super::{Client, Refusal, run::check_size};
use crate::{
    catalog::{Catalog, shown_columns},
    server::explain,
    sql::plan_unbound,
};

/// A statement, before it is given its parameters.
pub struct Description {
    /// With no field if it gives no rows of its own, as a write does not. `None` if they cannot be
    /// told without the parameters.
    pub columns: Option<SchemaRef>,
    /// A parameter whose type is open has `Null`.
    pub parameters: Schema,
}

pub struct TableName {
    /// `public`, or an export's name.
    pub schema: String,
    pub name: String,
    pub is_view: bool,
}

impl Client {
    pub async fn describe(&self, sql: String) -> super::Result<Description> {
        check_size(sql.len())?;
        self.look(async move |catalog| describe(&catalog, &sql).await).await
    }

    pub async fn schemas(&self) -> super::Result<Vec<String>> {
        self.look(async |catalog| Ok(listed(&*schemas(&catalog)?))).await
    }

    pub async fn tables(&self) -> super::Result<Vec<TableName>> {
        self.look(async |catalog| {
            let (schemas, mut tables) = (schemas(&catalog)?, Vec::new());
            for schema in listed(&*schemas) {
                let Some(provider) = schemas.schema(&schema) else { continue };
                for name in provider.table_names() {
                    let is_view = provider.table_type(&name).await? == Some(TableType::View);
                    tables.push(TableName { schema: schema.clone(), name, is_view });
                }
            }
            Ok(tables)
        })
        .await
    }

    pub async fn columns(&self, schema: String, name: String) -> super::Result<SchemaRef> {
        let missing = Refusal::Missing(format!("there is no table {schema}.{name}"));
        let found = self.look(async move |catalog| {
            let schemas = schemas(&catalog)?;
            let Some(provider) = schemas.schema(&schema).filter(|_| schemas.schema_names().contains(&schema)) else {
                return Ok(None);
            };
            Ok(provider.table(&name).await?.map(|table| table.schema()))
        });
        found.await?.ok_or(missing)
    }

    /// Planning reads files and recurses deeply, so it is for the compute threads.
    async fn look<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Catalog>) -> F,
    ) -> super::Result<T> {
        let (_place, engine) = (self.place()?, &self.shared.engine);
        let looked = AbortOnDropHandle::new(engine.compute.spawn(work(engine.catalog.clone()))).await;
        looked.map_err(Refusal::broken)?.map_err(|cause| Refusal::Invalid(classify(&cause).to_string()))
    }
}

fn schemas(catalog: &Catalog) -> Result<Arc<dyn CatalogProvider>> {
    let session = catalog.session();
    let own = session.catalog_list().catalog(&session.config_options().catalog.default_catalog);
    own.ok_or_else(|| internal_datafusion_err!("the session has no catalog"))
}

fn listed(schemas: &dyn CatalogProvider) -> Vec<String> {
    schemas.schema_names().into_iter().filter(|name| name != INFORMATION_SCHEMA).collect()
}

async fn describe(catalog: &Catalog, sql: &str) -> Result<Description> {
    use LogicalPlan::{Analyze, Copy, Ddl, Dml, Explain, Statement};

    if let columns @ Some(_) = catalog.functions.columns(sql)? {
        return Ok(Description { columns, parameters: Schema::empty() });
    }
    let session = catalog.session();
    let (plan, parameters) = plan_unbound(&session, sql).await?;
    let columns = match plan {
        None => None,
        Some(plan) if let shown @ Some(_) = shown_columns(&plan) => shown,
        Some(Copy(_) | Ddl(_) | Dml(_) | Statement(_)) => Some(Arc::new(Schema::empty())),
        Some(Explain(_) | Analyze(_)) => Some(explain::as_batch(Vec::new())?.schema()),
        Some(query) => match session.analyzer().execute_and_check(query, session.config_options(), |_, _| {}) {
            Err(_) if !parameters.fields().is_empty() => None,
            analyzed => Some(analyzed?.schema().inner().clone()),
        },
    };
    Ok(Description { columns, parameters })
}
