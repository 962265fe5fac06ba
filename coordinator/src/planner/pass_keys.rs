//! Passes the keys of a join's finished side down to the scans of its other side.

use std::sync::Arc;

use datafusion::{
    common::NullEquality,
    error::Result,
    logical_expr::{Join, LogicalPlan},
};
use gleaner_operators::{is_hashable, key_set};
use gleaner_protocol::{KeyFilter, KeySet};

use super::{
    Planner,
    asks::beneath,
    calls::calls_in,
    columns,
    estimate::{Estimate, shared_domain},
    fragment::{Axis, Fragment, Key},
    input::Data,
    leaf::Leaf,
};

/// Keys are passed if they are expected to keep less than this share of the rows.
const WORTH_PASSING: f64 = 0.5;
/// Sides that key ranges can join in place pay for a stage only below this share.
const WORTH_LEAVING_RANGES: f64 = 0.002;
const MOST_KEYS: f64 = 8e6;

/// A later join drops the rows whose `column` is not among `keys`.
#[derive(Clone)]
pub(super) struct PassedKeys {
    pub(super) column: usize,
    keys: Arc<KeySet>,
    selectivity: f64,
}

pub(super) fn into_leaf(leaf: &Leaf, mut passed: Vec<PassedKeys>) -> Leaf {
    let mut leaf = leaf.clone();
    if !matches!(leaf.input.data, Data::Spool(_)) {
        passed.sort_by(|a, b| a.selectivity.total_cmp(&b.selectivity));
        // Sets on one column often come from the same keys, so they are not independent.
        let first_on_column =
            |&(index, keys): &(usize, &PassedKeys)| passed[..index].iter().all(|p| p.column != keys.column);
        leaf.estimate.rows *=
            passed.iter().enumerate().filter(first_on_column).map(|(_, p)| p.selectivity).product::<f64>();
        leaf.input.key_filters =
            passed.into_iter().map(|p| KeyFilter { column: p.column as u32, keys: p.keys }).collect();
    }
    leaf
}

/// The work of the scans that keys passed to `column` would reach. Sparing a link or a function is
/// always worth it.
fn reached(plan: &LogicalPlan, column: usize) -> f64 {
    match Leaf::of(plan).map(|leaf| &leaf.input) {
        Some(input) if matches!(input.data, Data::Spool(_)) => 0.0,
        Some(input) if input.export().is_some() => f64::INFINITY,
        Some(input) => input.cost().work,
        None => {
            let inputs = plan.inputs().into_iter().enumerate();
            let scans: f64 =
                inputs.filter_map(|(index, input)| Some(reached(input, beneath(plan, index, column)?))).sum();
            if scans > 0.0 && !calls_in(plan).is_empty() { f64::INFINITY } else { scans }
        }
    }
}

impl Planner<'_> {
    /// The join's equalities along which keys could prune `side`.
    pub(super) fn prunable(&self, join: &Join, side: usize) -> Vec<[usize; 2]> {
        if !columns::discards_unmatched(join, side) {
            return Vec::new();
        }
        let plans = [&join.left, &join.right];
        let mut pairs = columns::equated(join);
        pairs.retain(|pair| {
            let [kind, other] = [side, 1 - side].map(|side| plans[side].schema().field(pair[side]).data_type());
            kind == other && is_hashable(kind) && reached(plans[side], pair[side]) > self.pool.small_work
        });
        pairs
    }

    /// Finishes `source` if its keys would prune the join's other `side` well, and gives those keys.
    pub(super) async fn collect_keys(
        &self,
        join: &Join,
        mut source: Fragment,
        side: usize,
        target: &Estimate,
        pairs: &[[usize; 2]],
    ) -> Result<(Fragment, Vec<PassedKeys>)> {
        let domain = |source: &Fragment, pair: &[usize; 2]| {
            shared_domain(&[source.estimate.columns[pair[1 - side]], target.columns[pair[side]]])
        };
        let in_range = |pair: &[usize; 2]| {
            let holds = |key: &Key| matches!(key.axis, Axis::Range(_)) && key.parts[0].contains(&pair[1 - side]);
            target.columns[pair[side]].clustered && source.keys.iter().any(holds)
        };
        let bar = if pairs.iter().any(in_range) { WORTH_LEAVING_RANGES } else { WORTH_PASSING };
        let selective = |source: &Fragment, bar: f64| -> Vec<[usize; 2]> {
            let few = |pair: &&[usize; 2]| source.estimate.distinct(pair[1 - side]) < bar * domain(source, pair);
            pairs.iter().filter(few).filter(|_| source.estimate.rows <= MOST_KEYS).copied().collect()
        };
        if selective(&source, bar).is_empty() {
            return Ok((source, Vec::new()));
        }
        source = self.spool(source).await?;
        let (pairs, mut passed) = (selective(&source, 4.0 * WORTH_PASSING), Vec::new());
        let Some(spooled) = source.as_spooled() else {
            return Ok((source, passed));
        };
        for pair in pairs {
            let keys = spooled.column(pair[1 - side])?;
            // A key set holds no NULL, which here would match.
            if join.null_equality == NullEquality::NullEqualsNull
                && keys.iter().any(|keys| keys.logical_null_count() > 0)
            {
                continue;
            }
            let (keys, distinct) = key_set(&keys)?;
            let distinct = if spooled.is_pretended() { source.estimate.distinct(pair[1 - side]) } else { distinct };
            let selectivity = distinct / domain(&source, &pair);
            if selectivity < WORTH_PASSING {
                passed.push(PassedKeys { column: pair[side], keys: Arc::new(keys), selectivity });
            }
        }
        Ok((source, passed))
    }
}
