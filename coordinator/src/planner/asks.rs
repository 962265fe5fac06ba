//! What the operators above a node ask of it, and how that passes down through it.

use datafusion::logical_expr::{Join, LogicalPlan};

use super::{columns, pass_keys::PassedKeys};

#[derive(Clone, Default)]
pub(super) struct Asks {
    /// Rows that are not among these may be left out.
    pub(super) keys: Vec<PassedKeys>,
    /// Key ranges on any of these columns would save a later operator a stage.
    pub(super) ranges: Vec<usize>,
}

impl Asks {
    pub(super) fn beneath(&self, node: &LogicalPlan, input: usize) -> Self {
        let schema = node.inputs()[input].schema();
        let moved = |output: usize| {
            let column = beneath(node, input, output)?;
            (schema.field(column).data_type() == node.schema().field(output).data_type()).then_some(column)
        };
        let moved_keys = |keys: &PassedKeys| {
            let mut keys = keys.clone();
            keys.column = moved(keys.column)?;
            Some(keys)
        };
        let ranges = match node {
            LogicalPlan::Aggregate(_) => columns::sources(node).into_iter().flatten().collect(),
            _ => self.ranges.iter().copied().filter_map(moved).collect(),
        };
        Self { keys: self.keys.iter().filter_map(moved_keys).collect(), ranges }
    }
}

/// The column of a node's input whose pruning has no effect but to prune its `output` column.
pub(super) fn beneath(node: &LogicalPlan, input: usize, output: usize) -> Option<usize> {
    use LogicalPlan::{Aggregate, Filter, Projection, Repartition, SubqueryAlias, Union, Unnest};
    match node {
        Projection(_) | Filter(_) | Repartition(_) | SubqueryAlias(_) | Aggregate(_) | Unnest(_) => {
            columns::sources(node)[output]
        }
        Union(_) => Some(output),
        LogicalPlan::Join(join) => beneath_join(join, input, output),
        _ => None,
    }
}

fn beneath_join(join: &Join, side: usize, output: usize) -> Option<usize> {
    let own = |side: usize| {
        let width = [&join.left, &join.right][side].schema().fields().len();
        let column = output.checked_sub(columns::offsets(join)[side]?)?;
        (column < width && !columns::absence_matters(join, side)).then_some(column)
    };
    let equal = || {
        let other = own(1 - side).filter(|_| !join.null_aware)?;
        columns::equated(join).into_iter().find(|pair| pair[1 - side] == other).map(|pair| pair[side])
    };
    own(side).or_else(equal)
}
