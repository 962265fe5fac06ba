//! A table as one query sees it: pinned files, cut into splits.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray},
    compute::concat,
    datatypes::{Field, SchemaRef},
};
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::internal_err,
    error::Result,
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_plan::ExecutionPlan,
};
use gleaner_operators::{Surveyed, scan::files};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::{Bounds, Footer, csv};

use crate::planner::for_scan;

#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub schema: SchemaRef,
    pub files: Vec<Surveyed>,
    /// In order of file, and within a file in its own order.
    pub splits: Vec<Split>,
    pub encoding: Encoding,
    pub csv: csv::Options,
    /// The user named the columns of a CSV table, so they are not matched to a header.
    pub by_position: bool,
    /// The export whose agent alone can read its files.
    pub export: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub file: usize,
    pub index: u32,
    pub rows: u64,
}

impl Table {
    pub fn rows(&self) -> f64 {
        self.splits.iter().map(|split| split.rows as f64).sum()
    }

    pub fn bytes(&self) -> f64 {
        self.files.iter().map(|file| file.version.size.0 as f64).sum()
    }

    pub fn footers(&self) -> impl Iterator<Item = &Footer> {
        self.files.iter().filter_map(|file| file.footer.as_deref())
    }

    /// One entry for each of `splits`.
    pub fn bounds(&self, field: &Field) -> Result<Bounds> {
        if self.encoding == Encoding::Files
            && let Some(values) = files::column(field.name(), self.files.iter().map(|file| &file.version))
        {
            return Ok(Bounds { min: values.clone(), max: values, nulls: vec![0; self.splits.len()].into() });
        }
        let parts: Vec<_> = self.footers().map(|f| f.bounds(field, 0..f.parquet().num_row_groups())).collect();
        if parts.is_empty() {
            return Ok(Bounds::unknown(field, self.splits.len()));
        }
        let all = |part: fn(&Bounds) -> &dyn Array| concat(&parts.iter().map(part).collect::<Vec<_>>());
        Ok(Bounds { min: all(|b| &b.min)?, max: all(|b| &b.max)?, nulls: all(|b| &b.nulls)?.as_primitive().clone() })
    }
}

/// Lets DataFusion plan over a [`Table`]. Gleaner's planner then replaces each scan with its own.
#[derive(Debug)]
pub struct Provider(pub Arc<Table>);

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        let reads_file = |filter: &Expr| {
            self.0.encoding == Encoding::Files
                && filter.column_refs().iter().any(|column| column.name == files::CONTENT)
        };
        let taken = for_scan(filters, |filter| !filter.is_volatile() && !reads_file(filter));
        Ok(taken.into_iter().map(|taken| if taken { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("the scan of {} was not planned by Gleaner", self.0.name)
    }
}
