//! Lets DataFusion plan over what Gleaner reads. Gleaner's planner then replaces each scan with its own.

use std::{fmt::Debug, sync::Arc};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::internal_err,
    error::Result,
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_plan::ExecutionPlan,
};

use super::Table;

pub trait Relation: Debug + Send + Sync + 'static {
    fn schema(&self) -> SchemaRef;

    /// For each filter, whether the scan applies it.
    fn takes(&self, filters: &[&Expr]) -> Vec<bool> {
        vec![false; filters.len()]
    }
}

#[derive(Debug)]
pub struct Provider<R = Arc<Table>>(pub R);

#[async_trait]
impl<R: Relation> TableProvider for Provider<R> {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(self.0.takes(filters).into_iter().map(|taken| if taken { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("the scan of {:?} was not planned by Gleaner", self.0)
    }
}
