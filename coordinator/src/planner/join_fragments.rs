//! Puts two fragments under a join, and follows their keys through it.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, internal_err},
    error::Result,
    logical_expr::{Join, LogicalPlan, Projection, build_join_schema},
};

use super::{
    calls::has_call,
    columns::{self, LEFT, RIGHT},
    cost,
    estimate::Estimate,
    fragment::{Axis, Fragment, Key, Reason},
    pairs,
};

pub(super) type Sides = [Fragment; 2];

pub(super) fn smaller(sides: &Sides) -> usize {
    usize::from(sides[RIGHT].estimate.rows < sides[LEFT].estimate.rows)
}

pub(super) fn best_build(join: &Join, sides: &Sides) -> usize {
    pairs::required_build(join).unwrap_or_else(|| smaller(sides))
}

/// Puts `sides[first]` first. Done twice, it changes nothing.
pub(super) fn pick<T>([left, right]: [T; 2], first: usize) -> [T; 2] {
    if first == LEFT { [left, right] } else { [right, left] }
}

pub(super) fn match_work(join: &Join, sides: &Sides, build: usize) -> f64 {
    let [built, streamed] = [build, 1 - build].map(|side| sides[side].estimate.rows);
    let (work, tested) = match join.on.is_empty() {
        true => (pairs::work(join, sides.each_ref().map(|side| &side.estimate), build), built * streamed),
        false => (streamed * cost::PROBE_ROW, streamed),
    };
    work + tested * pair_call_work(join, sides)
}

/// Of the calls in a join's condition, for one pair of rows.
fn pair_call_work(join: &Join, [left, right]: &Sides) -> f64 {
    let Some(filter) = join.filter.as_ref().filter(|filter| has_call(filter)) else { return 0.0 };
    let columns = [&left.estimate.columns[..], &right.estimate.columns].concat();
    let pair = Estimate { columns, ..left.estimate.clone() };
    join.left.schema().join(join.right.schema()).map_or(0.0, |schema| pair.call_work(filter, &schema))
}

/// A key of each side such that rows that match are in the same unit.
pub(super) fn co_keyed(join: &Join, sides: &Sides) -> Option<[Key; 2]> {
    let pairs = columns::equated(join);
    let agree = |left: &Key, right: &Key| {
        let equated = |(l, r): (&Vec<usize>, &Vec<usize>)| {
            pairs.iter().any(|pair| l.contains(&pair[LEFT]) && r.contains(&pair[RIGHT]))
        };
        std::mem::discriminant(&left.axis) == std::mem::discriminant(&right.axis)
            && sides[LEFT]
                .settled_starts(&left.axis)
                .zip(sides[RIGHT].settled_starts(&right.axis))
                .is_none_or(|(l, r)| l == r)
            && left.parts.len() == right.parts.len()
            && left.parts.iter().zip(&right.parts).all(equated)
    };
    let mut options = sides[LEFT].keys.iter().flat_map(|left| sides[RIGHT].keys.iter().map(move |right| [left, right]));
    // NOT IN needs to know of a NULL anywhere in its subquery.
    options.find(|[left, right]| !join.null_aware && agree(left, right)).map(|keys| keys.map(Key::clone))
}

pub(super) fn in_place(join: &Join, sides: Sides, keys: [Key; 2]) -> Result<Fragment> {
    let build = smaller(&sides);
    let work = [cost::hash_table(&sides[build].estimate), cost::work(match_work(join, &sides, build))];
    let axis = match (&keys[LEFT].axis, &keys[RIGHT].axis) {
        (Axis::Range(left), Axis::Range(right)) => Axis::Range([&left[..], right].concat()),
        (Axis::Buckets(left), Axis::Buckets(right)) => Axis::Buckets([&left[..], right].concat()),
        (left, right) => return internal_err!("{left:?} and {right:?} cannot be joined"),
    };
    let part = |index: usize| {
        let side = |side: usize| keys[side].parts[index].iter().flat_map(move |&column| outputs(join, side, column));
        side(LEFT).chain(side(RIGHT)).collect()
    };
    let mut joined = assemble(join, sides, build, Reason::Small)?;
    joined.commit(Key { axis, parts: (0..keys[LEFT].parts.len()).map(part).collect() });
    joined.map_keys(|column| vec![column]);
    joined.charge(cost::sum(work));
    Ok(joined)
}

/// The output columns that hold a side's `column` in every row. Null-extension leaves none.
pub(super) fn outputs(join: &Join, side: usize, column: usize) -> Vec<usize> {
    let offsets = columns::offsets(join);
    let own = offsets[side].filter(|_| !columns::absence_matters(join, side)).map(|offset| offset + column);
    let equal =
        columns::equated(join).into_iter().filter(|pair| join.join_type == JoinType::Inner && pair[side] == column);
    own.into_iter().chain(equal.filter_map(|pair| Some(offsets[1 - side]? + pair[1 - side]))).collect()
}

/// The join of two fragments, with no axis yet. DataFusion builds on a join's left side.
pub(super) fn assemble(join: &Join, sides: Sides, build: usize, reason: Reason) -> Result<Fragment> {
    let mut joined = Fragment::uncut(&LogicalPlan::Join(join.clone()), sides.into(), reason)?;
    // Kernels do not run beneath a hash table that units share, so such a join is spooled first.
    joined.repeatable &= pairs::kernel(join).is_none();
    if let LogicalPlan::Join(join) = &joined.plan
        && build == RIGHT
        && !join.null_aware
    {
        let join_type = join.join_type.swap();
        let reordered = columns::offsets(join).iter().all(Option::is_some);
        let swapped = LogicalPlan::Join(Join {
            left: join.right.clone(),
            right: join.left.clone(),
            on: join.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect(),
            schema: match reordered {
                true => Arc::new(build_join_schema(join.right.schema(), join.left.schema(), &join_type)?),
                false => join.schema.clone(),
            },
            join_type,
            ..join.clone()
        });
        joined.plan = LogicalPlan::Projection(Projection::new_from_schema(Arc::new(swapped), join.schema.clone()));
    }
    Ok(joined)
}
