//! Finds a wide table's first rows by their sort key alone, before reading their other columns.
//!
//! The first `n` rows all have one of the first `n` keys, so a semi-join with those keys changes
//! nothing. Its key set then lets the wide scan pass over nearly every page.

use std::sync::Arc;

use datafusion::{
    common::{Column, JoinConstraint, JoinType, NullEquality},
    datasource::source_as_provider,
    error::Result,
    logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr},
};
use gleaner_operators::is_hashable;
use gleaner_protocol::Encoding;

use super::{PoolModel, columns, cost};
use crate::catalog::Provider;

const LEAST_COLUMNS: usize = 5;
/// Each row fetched costs a page of every column, which holds about this many.
const PAGE_ROWS: f64 = 20_000.0;
const KEY: &str = "first keys";

pub(super) fn fetch_late(sort: &Sort, pool: &PoolModel) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::TableScan(scan) = &**columns::beneath_selections(&sort.input) else { return Ok(None) };
    let (Some(fetch), Some(first @ SortExpr { expr: key @ Expr::Column(_), .. })) = (sort.fetch, sort.expr.first())
    else {
        return Ok(None);
    };
    let provider = source_as_provider(&scan.source)?;
    let Some(Provider(table)) = provider.downcast_ref::<Provider>() else { return Ok(None) };
    let (rows, width) = (table.rows(), sort.input.schema().fields().len());
    let spared = (rows - 2.0 * fetch as f64 * PAGE_ROWS.min(rows / table.splits.len().max(1) as f64))
        * width as f64
        * cost::VALUE;
    if table.encoding != Encoding::Parquet
        || width < LEAST_COLUMNS
        || spared <= pool.small_work
        || !is_hashable(&key.get_type(sort.input.schema())?)
    {
        return Ok(None);
    }
    let named = Expr::Column(Column::from_name(KEY));
    let keys = LogicalPlanBuilder::from(sort.input.clone()).project([key.clone().alias(KEY)])?;
    let keys = keys.sort_with_limit([first.with_expr(named.clone())], Some(fetch))?.build()?;
    let (on, kind, nulls) = (vec![(key.clone(), named)], JoinType::LeftSemi, NullEquality::NullEqualsNull);
    let join = Join::try_new(sort.input.clone(), Arc::new(keys), on, None, kind, JoinConstraint::On, nulls, false)?;
    Ok(Some(LogicalPlan::Sort(Sort { input: Arc::new(LogicalPlan::Join(join)), ..sort.clone() })))
}
