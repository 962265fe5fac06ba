//! Replaces each table scan with a [`Leaf`]: its splits pruned by statistics, its size estimated.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    common::{
        Column, DFSchema,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    datasource::source_as_provider,
    error::Result,
    logical_expr::{LogicalPlan, TableScan, expr_rewriter::unnormalize_col, utils::split_conjunction},
    physical_expr::create_physical_expr,
};
use gleaner_operators::{InputExec, Source, scan::Scan};
use gleaner_protocol::Encoding;

use super::{
    Planner,
    describe_column::describe_column,
    estimate::{Estimate, SELECTIVITY},
    input::{Data, Files, Input},
    leaf::Leaf,
    prune::{Pruned, prune},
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
            bound.push(match (provider.downcast_ref::<Provider>(), provider.downcast_ref::<Provider<Shared>>()) {
                (Some(Provider(table)), _) => Some(self.bind_table(scan, table.clone(), sample).await?.into_plan()),
                (_, Some(Provider(shared))) => Some(self.read_shared(shared, scan)?),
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

    async fn bind_table(&self, node: &TableScan, mut table: Arc<Table>, sample: bool) -> Result<Leaf> {
        let (scan, positions) = self.scan_of(node, &table)?;
        let mut pruned = prune(&table, &scan, &positions)?;
        if let Some(opened) = table.open_only(&pruned.splits).await? {
            (pruned, table) = (prune(&opened, &scan, &positions)?, Arc::new(opened));
        }
        let (Pruned { splits, bounds, unsettled }, outputs) = (pruned, node.projected_schema.fields().len());
        let described = positions.iter().zip(&bounds).take(outputs);
        let (columns, spans): (Vec<_>, Vec<_>) =
            described.map(|(&column, bounds)| describe_column(&table, column, bounds.as_ref(), &splits)).unzip();
        let clusters = spans.into_iter().enumerate().filter_map(|(column, spans)| Some((column, spans?))).collect();
        let files = Files::new(table.clone(), &scan, positions, splits, clusters)?;
        let rows: f64 = files.rows().sum();

        // Each file of a folder is a split whose bounds are exact, so pruning has been the test.
        let is_sifted = unsettled.is_empty() || table.encoding == Encoding::Files;
        let mut selectivity = if is_sifted { 1.0 } else { SELECTIVITY };
        if let Some(&middle) = files.splits.get(files.splits.len() / 2)
            && (sample && !is_sifted && table.export.is_none())
        {
            let split = table.file_splits(&[table.splits[middle]], &files.projection);
            // A predicate that fails here fails again in a unit, unless a join spares it the row.
            let sampled = Scan { predicates: unsettled, ..scan.clone() }.sample_selectivity(self.storage, &split).await;
            selectivity = sampled.unwrap_or(selectivity);
        }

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

    /// The scan, and where its columns are in the table.
    fn scan_of(&self, node: &TableScan, table: &Table) -> Result<(Scan, Vec<usize>)> {
        let mut positions = node.projection.clone().unwrap_or_else(|| (0..table.schema.fields().len()).collect());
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
        Ok((Scan { columns, predicates, encoding: table.encoding, export: table.export.clone() }, positions))
    }
}
