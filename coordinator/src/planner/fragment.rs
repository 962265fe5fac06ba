//! A plan that has not run yet, and the ways in which it may be cut.
//!
//! The invariant: however the axes are tiled, the units' outputs together are the plan's output.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    logical_expr::{Expr, LogicalPlan},
};
use gleaner_protocol::InputId;

use super::{
    PoolModel, Spooled,
    calls::has_call,
    columns, cost,
    estimate::Estimate,
    input::{Data, Input},
    leaf::Leaf,
};
use crate::scheduler::Cost;

#[derive(Clone)]
pub(super) struct Fragment {
    pub(super) plan: LogicalPlan,
    pub(super) estimate: Estimate,
    /// Those on no axis are read whole by every unit.
    pub(super) inputs: Vec<Input>,
    pub(super) rows: Axis,
    /// The build input that is cut across `rows`, making the space a cross product.
    pub(super) columns: Option<InputId>,
    /// What `rows` is keyed on, or could be made to be.
    pub(super) keys: Vec<Key>,
    /// Only deterministic scans, filters, projections and joins, with no call and no database: several
    /// units may each compute it.
    pub(super) repeatable: bool,
    pub(super) costs: Costs,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Axis {
    /// Not cut, for this reason.
    Whole(Reason),
    /// By the parts of these inputs, one input after another.
    Split(Vec<InputId>),
    /// By ranges of one column of each of these inputs: files clustered on it, or stages dealt by it.
    Range(Vec<(InputId, usize)>),
    Buckets(Vec<InputId>),
    /// By the pieces of one input, so that a hot key's rows can be shared among units. Each unit
    /// reads the same buckets of the other input whole.
    Pieces {
        streamed: InputId,
        other: InputId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    Small,
    /// It brings the units of earlier stages together.
    Merge,
    NoRule(&'static str),
}

/// On `axis`, all rows that agree on some columns are in one unit.
#[derive(Clone, Debug)]
pub(super) struct Key {
    pub(super) axis: Axis,
    /// For each part of the key, the output columns that hold it.
    pub(super) parts: Vec<Vec<usize>>,
}

/// As in [`crate::scheduler::Shape`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Costs {
    pub(super) setup: Cost,
    pub(super) build: Cost,
    pub(super) probe: Cost,
    pub(super) area: Cost,
}

impl Costs {
    /// Of doing everything once.
    pub(super) fn total(&self) -> Cost {
        cost::sum([self.setup, self.build, self.probe, self.area])
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            setup: cost::sum([self.setup, other.setup]),
            build: cost::sum([self.build, other.build]),
            probe: cost::sum([self.probe, other.probe]),
            area: cost::sum([self.area, other.area]),
        }
    }
}

impl Fragment {
    pub(super) fn of_leaf(leaf: Leaf) -> Self {
        let id = leaf.input.id;
        let keys = match &leaf.input.data {
            Data::Files(files) => {
                files.clusters.keys().map(|&c| Key { axis: Axis::Range(vec![(id, c)]), parts: vec![vec![c]] }).collect()
            }
            Data::Spool(_) | Data::Database(_) => Vec::new(),
        };
        Self {
            estimate: leaf.estimate.clone(),
            inputs: vec![leaf.input.clone()],
            rows: Axis::Split(vec![id]),
            columns: None,
            keys,
            repeatable: !matches!(leaf.input.data, Data::Database(_)),
            costs: Costs { probe: leaf.input.cost(), ..Costs::default() },
            plan: leaf.into_plan(),
        }
    }

    /// `node` over several fragments, or none, in one unit.
    pub(super) fn uncut(node: &LogicalPlan, children: Vec<Self>, reason: Reason) -> Result<Self> {
        let estimates: Vec<_> = children.iter().map(|child| child.estimate.clone()).collect();
        Ok(Self {
            estimate: Estimate::after(node, &estimates),
            inputs: children.iter().flat_map(|child| child.inputs.clone()).collect(),
            rows: Axis::Whole(reason),
            columns: None,
            keys: Vec::new(),
            repeatable: is_repeatable(node) && children.iter().all(|child| child.repeatable),
            costs: children.iter().fold(Costs::default(), |costs, child| costs.plus(child.costs)),
            plan: with_inputs(node, children.into_iter().map(|child| child.plan))?,
        })
    }

    /// Runs `node` in each unit, at `work` for each of its input rows.
    pub(super) fn then(mut self, node: &LogicalPlan, work: f64) -> Result<Self> {
        self.charge(cost::work(work * self.estimate.rows + self.call_work(node)));
        let sources = columns::sources(node);
        self.map_keys(|input| (0..sources.len()).filter(|&output| sources[output] == Some(input)).collect());
        self.estimate = Estimate::after(node, &[self.estimate]);
        self.repeatable &= is_repeatable(node);
        self.plan = with_inputs(node, [self.plan])?;
        Ok(self)
    }

    /// Of the calls that `node` would make over these rows.
    pub(super) fn call_work(&self, node: &LogicalPlan) -> f64 {
        self.estimate.rows * self.estimate.node_call_work(node, self.plan.schema())
    }

    /// Adds a cost that grows with the fragment's output.
    pub(super) fn charge(&mut self, added: Cost) {
        let share = if self.columns.is_some() { &mut self.costs.area } else { &mut self.costs.probe };
        *share = cost::sum([*share, added]);
    }

    /// Follows the keys to the columns that `outputs` says each column becomes.
    pub(super) fn map_keys(&mut self, outputs: impl Fn(usize) -> Vec<usize>) {
        for part in self.keys.iter_mut().flat_map(|key| &mut key.parts) {
            *part = part.iter().flat_map(|&column| outputs(column)).collect();
        }
        self.keys.retain(|key| key.parts.iter().all(|part| !part.is_empty()));
    }

    /// Settles on one of the keys.
    pub(super) fn commit(&mut self, key: Key) {
        self.rows = key.axis.clone();
        self.keys = vec![key];
    }

    /// Makes each unit hold all rows that agree on `exprs`, if a key allows it.
    pub(super) fn try_key_on(&mut self, exprs: &[Expr]) -> bool {
        let given: Vec<_> = exprs.iter().filter_map(|expr| columns::position(expr, self.plan.schema())).collect();
        let covered = |key: &&Key| key.parts.iter().all(|part| part.iter().any(|column| given.contains(column)));
        self.keys.iter().find(covered).cloned().map(|key| self.commit(key)).is_some()
    }

    /// Where the ranges of `axis` begin, if that was settled when a stage was dealt by them.
    pub(super) fn settled_starts(&self, axis: &Axis) -> Option<&[i64]> {
        let Axis::Range(members) = axis else { return None };
        self.inputs.iter().filter(|input| members.iter().any(|(id, _)| *id == input.id)).find_map(Input::dealt_starts)
    }

    /// The finished stage that it does nothing but hand on.
    pub(super) fn as_spooled(&self) -> Option<&Arc<Spooled>> {
        match &Leaf::of(&self.plan).filter(|_| self.repeatable)?.input.data {
            Data::Spool(spooled) => Some(spooled),
            Data::Files(_) | Data::Database(_) => None,
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        matches!(self.rows, Axis::Whole(_))
    }

    pub(super) fn is_small(&self, pool: &PoolModel) -> bool {
        self.costs.total().work <= pool.small_work
    }

    /// The same plan with no axis.
    pub(super) fn into_whole(self, reason: Reason) -> Self {
        Self { rows: Axis::Whole(reason), columns: None, keys: Vec::new(), ..self }
    }
}

fn is_repeatable(node: &LogicalPlan) -> bool {
    use LogicalPlan::{EmptyRelation, Filter, Join, Projection, SubqueryAlias, Union, Unnest, Values};
    matches!(
        node,
        EmptyRelation(_) | Filter(_) | Join(_) | Projection(_) | SubqueryAlias(_) | Union(_) | Unnest(_) | Values(_)
    ) && !node.expressions().iter().any(|expr| expr.is_volatile() || has_call(expr))
}

/// `node` over other inputs that have the same columns.
pub(super) fn with_inputs(node: &LogicalPlan, inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    Ok(node.clone().map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data)
}
