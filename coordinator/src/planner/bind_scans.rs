//! Replaces each table scan with a [`Leaf`]: its splits pruned by statistics, its size estimated.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, UInt64Array},
    datatypes::SchemaRef,
};
use datafusion::{
    common::{
        Column, DFSchema, ScalarValue,
        pruning::PruningStatistics,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    datasource::source_as_provider,
    error::Result,
    logical_expr::{LogicalPlan, TableScan, expr_rewriter::unnormalize_col, utils::split_conjunction},
    physical_expr::{conjunction, create_physical_expr},
    physical_optimizer::pruning::PruningPredicateBuilder,
};
use gleaner_operators::{
    InputExec, Source,
    scan::{CsvColumns, Scan, files, sample_selectivity},
};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::Bounds;

use super::{
    Planner, cost,
    describe_column::describe_column,
    estimate::{Estimate, SELECTIVITY},
    input::{Data, Files, Input},
    leaf::Leaf,
    share_subplans::Shared,
};
use crate::catalog::{Provider, Table};

impl Planner<'_> {
    pub(super) async fn bind_scans(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        // Only the choices made for joins are worth a sample.
        let sample = plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
        self.bind_scans_sampled(plan, sample).await
    }

    pub(super) async fn bind_scans_sampled(&self, plan: LogicalPlan, sample: bool) -> Result<LogicalPlan> {
        let mut scans = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.push(scan.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut bound = Vec::new();
        for scan in &scans {
            let provider = source_as_provider(&scan.source)?;
            bound.push(match (provider.downcast_ref(), provider.downcast_ref::<Shared>()) {
                (Some(Provider(table)), _) => Some(self.bind_table(scan, table, sample).await?.into_plan()),
                (_, Some(shared)) => Some(self.read_shared(shared, scan)?),
                _ => None,
            });
        }
        let mut bound = bound.into_iter();
        let replaced = plan.transform_down_with_subqueries(|node| {
            let leaf = matches!(node, LogicalPlan::TableScan(_)).then(|| bound.next()).flatten().flatten();
            Ok(leaf.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(replaced?.data)
    }

    async fn bind_table(&self, node: &TableScan, table: &Arc<Table>, sample: bool) -> Result<Leaf> {
        let (scan, outputs) = self.scan_of(node, table)?;
        let bounds = scan.columns.fields().iter().map(|field| table.bounds(field)).collect::<Result<Vec<_>>>()?;
        let splits = prune(&scan, &Statistics { table, columns: &scan.columns, bounds: &bounds })?;
        let rows: f64 = splits.iter().map(|&split| table.splits[split].rows as f64).sum();

        // Each file of a folder is a split whose bounds are exact, so pruning has been the test.
        let is_sifted = scan.predicates.is_empty() || table.encoding == Encoding::Files;
        let is_sampled = table.encoding == Encoding::Parquet && table.export.is_none();
        let mut selectivity = if is_sifted { 1.0 } else { SELECTIVITY };
        if let Some(&middle) = splits.get(splits.len() / 2).filter(|_| sample && selectivity < 1.0 && is_sampled) {
            let split = table.splits[middle];
            // A predicate that fails here fails again in a unit, unless a join spares it the row.
            let sampled = sample_selectivity(self.storage, &scan, &table.files[split.file].version, split.index).await;
            selectivity = sampled.unwrap_or(selectivity);
        }

        let fields = scan.columns.fields().iter().zip(&bounds).take(outputs);
        let (columns, spans): (Vec<_>, Vec<_>) =
            fields.map(|(f, bounds)| describe_column(table, f, bounds, &splits)).unzip();
        let clusters = spans.into_iter().enumerate().filter_map(|(column, spans)| Some((column, spans?))).collect();
        let work = read_work(table, &scan.columns) * rows / table.rows().max(1.0)
            + rows * cost::VALUE * (scan.columns.fields().len() + scan.predicates.len()) as f64;
        let files = Files { table: table.clone(), columns: scan.columns.clone(), splits, work, clusters };
        let id = self.next_input();
        let output = Arc::new(scan.columns.project(&(0..outputs).collect::<Vec<_>>())?);
        Ok(Leaf {
            input: Input { id, data: Data::Files(Arc::new(files)), key_filters: Vec::new() },
            plan: Arc::new(InputExec::new(id, Source::Files(Arc::new(scan)), output)),
            schema: node.projected_schema.clone(),
            estimate: Estimate { rows: rows * selectivity, columns, measures: Some(self.measures.clone()) },
            merged: Vec::new(),
        })
    }

    /// The scan, and how many of its columns are output.
    fn scan_of(&self, node: &TableScan, table: &Table) -> Result<(Scan, usize)> {
        let mut positions = node.projection.clone().unwrap_or_else(|| (0..table.schema.fields().len()).collect());
        let outputs = positions.len();
        let filters: Vec<_> = node.filters.iter().flat_map(split_conjunction).cloned().map(unnormalize_col).collect();
        let tested: HashSet<_> = filters.iter().flat_map(|filter| filter.column_refs()).map(Column::name).collect();
        for (position, field) in table.schema.fields().iter().enumerate() {
            if tested.contains(field.name().as_str()) && !positions.contains(&position) {
                positions.push(position);
            }
        }
        let columns = Arc::new(table.schema.project(&positions)?);
        let named = DFSchema::try_from(columns.clone())?;
        let lower = |filter| create_physical_expr(filter, &named, self.session.execution_props(), &Default::default());
        let predicates = filters.iter().map(lower).collect::<Result<_>>()?;
        let positions = table.by_position.then(|| positions.iter().map(|&position| position as u32).collect());
        let (encoding, csv) = (table.encoding, CsvColumns { options: table.csv, positions });
        Ok((Scan { columns, predicates, encoding, csv, export: table.export.clone() }, outputs))
    }
}

fn read_work(table: &Table, columns: &SchemaRef) -> f64 {
    match table.encoding {
        Encoding::Csv => return table.bytes() * cost::PARSE_BYTE,
        Encoding::Files if columns.index_of(files::CONTENT).is_ok() => {
            return table.bytes() * cost::READ_BYTE + table.rows() * cost::OPEN_FILE;
        }
        _ => {}
    }
    let chunks =
        table.footers().flat_map(|footer| columns.fields().iter().flat_map(|field| footer.chunks(field.name())));
    chunks.map(|chunk| chunk.compressed_size() as f64 * cost::READ_BYTE).sum()
}

/// The splits that may hold a row that passes the scan's predicates.
fn prune(scan: &Scan, statistics: &Statistics) -> Result<Vec<usize>> {
    let splits = &statistics.table.splits;
    let builder = PruningPredicateBuilder::new().with_file_schema(scan.columns.clone());
    let predicate = builder.build(conjunction(scan.predicates.iter().cloned()));
    let may_match = predicate.and_then(|predicate| predicate.prune(statistics).ok());
    Ok((0..splits.len())
        .filter(|&split| splits[split].rows > 0 && may_match.as_ref().is_none_or(|may| may[split]))
        .collect())
}

struct Statistics<'a> {
    table: &'a Table,
    columns: &'a SchemaRef,
    bounds: &'a [Bounds],
}

impl Statistics<'_> {
    fn bounds(&self, column: &Column) -> Option<&Bounds> {
        self.bounds.get(self.columns.index_of(column.name()).ok()?)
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
