//! Drops the columns that nothing reads. DataFusion's rule for this also merges projections, which
//! would leave no place between two calls for a transfer.

use std::sync::Arc;

use datafusion::{
    common::DFSchema,
    error::Result,
    logical_expr::{Expr, LogicalPlan, Projection},
};

use crate::planner::{columns, cut::is_opaque, fragment::with_inputs};

pub(super) fn prune(plan: LogicalPlan) -> Result<LogicalPlan> {
    keep(&plan, &vec![true; plan.schema().fields().len()])
}

fn read(exprs: &[Expr], schema: &DFSchema) -> Vec<bool> {
    let mut read = vec![false; schema.fields().len()];
    let columns = exprs.iter().flat_map(Expr::column_refs);
    columns.filter_map(|column| schema.maybe_index_of_column(column)).for_each(|position| read[position] = true);
    read
}

/// The plan with at least the `wanted` ones of its columns.
fn keep(plan: &LogicalPlan, wanted: &[bool]) -> Result<LogicalPlan> {
    use LogicalPlan::{Aggregate, Filter, Join, Limit, Sort, SubqueryAlias};
    if let LogicalPlan::Projection(projection) = plan {
        let exprs: Vec<_> = projection.expr.iter().zip(wanted).filter(|(_, w)| **w).map(|(e, _)| e.clone()).collect();
        let input = keep(&projection.input, &read(&exprs, projection.input.schema()))?;
        let repeats = exprs.iter().cloned().eq(input.schema().columns().into_iter().map(Expr::Column));
        return if repeats {
            Ok(input)
        } else {
            Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
        };
    }
    let offsets = match plan {
        _ if is_opaque(plan) => return Ok(plan.clone()),
        Join(join) => columns::offsets(join),
        Filter(_) | Limit(_) | Sort(_) | SubqueryAlias(_) => [Some(0), None],
        Aggregate(_) => [None, None],
        _ => {
            let inputs = plan.inputs().into_iter().map(|input| prune(input.clone()));
            return with_inputs(plan, inputs.collect::<Result<Vec<_>>>()?);
        }
    };
    let inputs = plan.inputs().into_iter().zip(offsets).map(|(input, offset)| {
        let mut needed = read(&plan.expressions(), input.schema());
        if let Some(offset) = offset {
            needed.iter_mut().zip(&wanted[offset..]).for_each(|(needed, wanted)| *needed |= wanted);
        }
        keep(input, &needed)
    });
    with_inputs(plan, inputs.collect::<Result<Vec<_>>>()?)?.recompute_schema()
}
