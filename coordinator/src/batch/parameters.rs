//! The values that a shared plan's placeholders have for each of its queries.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions},
    compute::nullif,
    datatypes::{Field, Schema},
};
use datafusion::{
    common::{
        Column, DFSchema, ScalarValue, internal_datafusion_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    execution::SessionState,
    logical_expr::{Expr, LogicalPlan, lit},
    physical_expr::create_physical_expr,
};
use gleaner_operators::shared::QuerySet;

use super::{lift::replace_expressions, step::Step, template::grouped};

pub(super) fn has_parameter(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::Placeholder(_)))).unwrap_or(true)
}

/// Whether it has one value for each query.
pub(super) fn is_constant(expr: &Expr) -> bool {
    use Expr::{
        AggregateFunction, Column, Exists, GroupingSet, InSubquery, Lambda, LambdaVariable, OuterReferenceColumn,
        ScalarSubquery, SetComparison, Unnest, WindowFunction,
    };
    let reads_rows = |expr: &Expr| {
        Ok(matches!(expr, Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_))
            || matches!(expr, ScalarSubquery(_) | Exists(_) | InSubquery(_) | SetComparison(_))
            || matches!(expr, GroupingSet(_) | Unnest(_) | Lambda(_) | LambdaVariable(_)))
    };
    matches!(expr.exists(reads_rows), Ok(false))
}

/// Replaces each largest constant that has a parameter.
pub(super) fn replace_constants(expr: Expr, mut replace: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|expr| {
        if matches!(expr, Expr::Alias(_)) || !is_constant(&expr) || !has_parameter(&expr) {
            return Ok(Transformed::no(expr));
        }
        Ok(Transformed::new(replace(expr)?, true, TreeNodeRecursion::Jump))
    });
    Ok(replaced?.data)
}

/// Those that are computed from parameters.
pub(super) fn constants(plan: &LogicalPlan) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|node| {
        for expr in node.expressions() {
            replace_constants(expr, |constant| {
                found.extend((!matches!(constant, Expr::Placeholder(_))).then(|| constant.clone()));
                Ok(constant)
            })?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Whether its rows may differ from one query to another.
pub(super) fn varies(plan: &LogicalPlan) -> bool {
    let found = plan.apply_with_subqueries(|node| {
        let is_step = matches!(node, LogicalPlan::TableScan(scan) if Step::is_read_by(scan));
        let varies = is_step || node.expressions().iter().any(has_parameter);
        Ok(if varies { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(found, Ok(TreeNodeRecursion::Continue))
}

#[derive(Clone)]
pub(super) struct Parameters<'a> {
    pub(super) session: &'a SessionState,
    /// How many values each has.
    pub(super) queries: usize,
    /// The queries that count.
    pub(super) members: QuerySet,
    pub(super) values: HashMap<String, ArrayRef>,
}

impl Parameters<'_> {
    /// A constant's value for each query. Only those of members are computed, so no other can fail.
    pub(super) fn evaluate(&self, constant: &Expr) -> Result<ArrayRef> {
        let strangers: BooleanArray = (0..self.queries).map(|query| Some(!self.members.contains(query))).collect();
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        let over_columns = constant.clone().transform_up(|expr| {
            let Expr::Placeholder(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
            let values =
                self.values.get(&placeholder.id).ok_or_else(|| internal_datafusion_err!("{expr} is unknown"))?;
            let name = fields.len().to_string();
            fields.push(Field::new(&name, values.data_type().clone(), true));
            columns.push(nullif(values, &strangers)?);
            Ok(Transformed::yes(Expr::Column(Column::from_name(name))))
        });
        let (expr, rows) = (over_columns?.data, RecordBatchOptions::new().with_row_count(Some(self.queries)));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?;
        let schema = DFSchema::try_from(batch.schema())?;
        let physical = create_physical_expr(&expr, &schema, self.session.execution_props(), &Default::default())?;
        physical.evaluate(&batch)?.into_array(self.queries)
    }

    /// Puts what `bound` makes of its values in place of each constant.
    pub(super) fn bind(&self, expr: Expr, mut bound: impl FnMut(ArrayRef) -> Result<Expr>) -> Result<Expr> {
        replace_constants(expr, |constant| bound(self.evaluate(&constant)?))
    }

    /// Cuts the members into the sets for which `exprs` are the same.
    pub(super) fn classes(&self, exprs: &[Expr]) -> Result<Vec<QuerySet>> {
        let mut keys: Vec<_> = self.members.iter().map(|query| (query, Vec::new())).collect();
        for expr in exprs {
            self.bind(expr.clone(), |values| {
                for (query, key) in &mut keys {
                    key.push(ScalarValue::try_from_array(&values, *query)?);
                }
                Ok(lit(true))
            })?;
        }
        let classes = grouped(&keys, |(_, key)| key).into_iter();
        Ok(classes.map(|class| self.members.of(class.iter().map(|(query, _)| *query))).collect())
    }

    /// The plan of one member alone.
    pub(super) fn instance(&self, plan: LogicalPlan, query: usize) -> Result<LogicalPlan> {
        let own = |values: ArrayRef| ScalarValue::try_from_array(&values, query).map(lit);
        replace_expressions(plan, |expr| self.bind(expr, own).map(Transformed::yes))
    }
}
