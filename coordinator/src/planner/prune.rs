//! Finds the splits that may hold a row that passes a scan's predicates.

use std::{collections::HashSet, sync::Arc};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::{
    common::{Column, ScalarValue, pruning::PruningStatistics},
    error::Result,
    physical_expr::{
        PhysicalExpr, conjunction,
        utils::{collect_columns, reassign_expr_columns},
    },
    physical_optimizer::pruning::PruningPredicateBuilder,
};
use gleaner_operators::{is_integer, scan::Scan};
use gleaner_shared_fs::Bounds;

use crate::catalog::Table;

pub(super) struct Pruned {
    pub(super) splits: Vec<usize>,
    /// Of each of the scan's columns that is tested or could be a key.
    pub(super) bounds: Vec<Option<Bounds>>,
    /// The predicates that some rows of those splits may still fail.
    pub(super) unsettled: Vec<Arc<dyn PhysicalExpr>>,
}

/// `columns` are the scan's, by their positions in the table.
pub(super) fn prune(table: &Table, scan: &Scan, columns: &[usize]) -> Result<Pruned> {
    let tested: HashSet<_> = scan.predicates.iter().flat_map(collect_columns).map(|column| column.index()).collect();
    let bounds =
        |(at, &column): (usize, &usize)| match tested.contains(&at) || is_integer(scan.columns.field(at).data_type()) {
            true => table.bounds(column),
            false => Ok(None),
        };
    let bounds = columns.iter().enumerate().map(bounds).collect::<Result<Vec<_>>>()?;
    let builder = PruningPredicateBuilder::new().with_file_schema(scan.columns.clone());
    let predicate = builder.build(conjunction(scan.predicates.iter().cloned()));
    let may_match = predicate.and_then(|predicate| predicate.prune(&Statistics { table, scan, bounds: &bounds }).ok());
    let mut splits: Vec<_> = (0..table.splits.len())
        .filter(|&split| table.splits[split].rows > 0 && may_match.as_ref().is_none_or(|may| may[split]))
        .collect();
    let mut unsettled = Vec::new();
    for predicate in &scan.predicates {
        match by_folders(table, scan, columns, predicate) {
            Some(passed) => splits.retain(|&split| passed.is_valid(split) && passed.value(split)),
            None => unsettled.push(predicate.clone()),
        }
    }
    Ok(Pruned { splits, bounds, unsettled })
}

/// Any predicate on partition columns alone can be tried on each split's values. One that fails is left to the scan.
fn by_folders(
    table: &Table,
    scan: &Scan,
    columns: &[usize],
    predicate: &Arc<dyn PhysicalExpr>,
) -> Option<BooleanArray> {
    let tested: Vec<_> = collect_columns(predicate).iter().map(|column| column.index()).collect();
    let values = tested.iter().map(|&at| table.constants(columns[at]).ok()?).collect::<Option<Vec<_>>>()?;
    let values = RecordBatch::try_new(Arc::new(scan.columns.project(&tested).ok()?), values).ok()?;
    let passed = reassign_expr_columns(predicate.clone(), &values.schema()).ok()?.evaluate(&values).ok()?;
    passed.into_array(values.num_rows()).ok()?.as_boolean_opt().cloned()
}

struct Statistics<'a> {
    table: &'a Table,
    scan: &'a Scan,
    bounds: &'a [Option<Bounds>],
}

impl Statistics<'_> {
    fn bounds(&self, column: &Column) -> Option<&Bounds> {
        self.bounds.get(self.scan.columns.index_of(column.name()).ok()?)?.as_ref()
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds(column)?.min.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds(column)?.max.clone())
    }

    fn num_containers(&self) -> usize {
        self.table.splits.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds(column)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.table.splits.iter().map(|split| split.rows).collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
