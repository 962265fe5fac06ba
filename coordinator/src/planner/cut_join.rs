//! Chooses how a join's two sides meet:
//!
//! - in place, if both are keyed on what the join equates;
//! - in a cross product, with one side streamed past the other, which is whole or cut in columns;
//! - in hash buckets, after both have been dealt through the spool.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, internal_err},
    error::Result,
    logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Projection, build_join_schema},
};
use futures::future::try_join;
use gleaner_operators::is_hashable;

use super::{
    Planner,
    close::Output,
    columns::{self, LEFT, RIGHT},
    cost,
    estimate::Estimate,
    fragment::{Axis, Costs, Fragment, Key, Reason},
    pass_keys::{self, PassedKeys},
};
use crate::scheduler::Cost;

type Sides = [Fragment; 2];

impl Planner<'_> {
    pub(super) async fn cut_join(&self, join: &Join, passed: Vec<PassedKeys>) -> Result<Fragment> {
        let (sides, output) = self.cut_sides(join, passed).await?;
        let mut joined = self.meet(join, sides).await?;
        joined.estimate.rows = output;
        joined.charge(cost::work(output * cost::VALUE * joined.estimate.columns.len() as f64));
        Ok(joined)
    }

    /// Cuts the smaller side first if its keys may prune the other. Also estimates the output.
    async fn cut_sides(&self, join: &Join, passed: Vec<PassedKeys>) -> Result<(Sides, f64)> {
        let node = LogicalPlan::Join(join.clone());
        let plans = [&join.left, &join.right];
        let mut estimates = plans.map(|plan| Estimate::of(plan));
        let mut passed = [LEFT, RIGHT].map(|side| pass_keys::through(&node, side, &passed));
        let large = usize::from(estimates[RIGHT].rows > estimates[LEFT].rows);
        let (small, pairs) = (1 - large, self.prunable(join, large));
        let first = self.cut(plans[small], std::mem::take(&mut passed[small]));
        let (first, second) = if pairs.is_empty() {
            let (first, second) = try_join(first, self.cut(plans[large], std::mem::take(&mut passed[large]))).await?;
            estimates[large] = second.estimate.clone();
            (first, second)
        } else {
            let (first, keys) = self.collect_keys(first.await?, large, &estimates[large], &pairs).await?;
            let pruned = !keys.is_empty();
            passed[large].extend(keys);
            let second = self.cut(plans[large], std::mem::take(&mut passed[large])).await?;
            // What the join's own keys prune is already counted in the join's selectivity.
            if !pruned {
                estimates[large] = second.estimate.clone();
            }
            (first, second)
        };
        estimates[small] = first.estimate.clone();
        let output = Estimate::joined(join, [&estimates[LEFT], &estimates[RIGHT]]).rows;
        Ok((if small == LEFT { [first, second] } else { [second, first] }, output))
    }

    async fn meet(&self, join: &Join, sides: Sides) -> Result<Fragment> {
        let smaller = usize::from(sides[RIGHT].estimate.rows < sides[LEFT].estimate.rows);
        let alone = assemble(join, sides.clone(), smaller, Reason::Small)?;
        if alone.costs.total().work + match_work(join, &sides, smaller) <= self.pool.small_work {
            return Ok(alone);
        }
        if let Some(keys) = co_keyed(join, &sides) {
            return in_place(join, sides, keys);
        }
        let hashable =
            |(left, _): &&(Expr, Expr)| left.get_type(join.left.schema()).is_ok_and(|kind| is_hashable(&kind));
        let keys: (Vec<_>, Vec<_>) = join.on.iter().filter(hashable).filter(|_| !join.null_aware).cloned().unzip();
        let buckets = (!keys.0.is_empty()).then(|| self.bucket_price(&sides, smaller));
        let builds = [LEFT, RIGHT].into_iter().filter(|&build| !columns::absence_matters(join, 1 - build));
        let cross =
            builds.map(|build| (build, self.cross_price(join, &sides, build))).min_by(|a, b| a.1.0.total_cmp(&b.1.0));
        match cross {
            Some((build, (price, grid))) if buckets.is_none_or(|buckets| price <= buckets) => {
                self.cross(join, sides, build, grid).await
            }
            _ if buckets.is_some() => {
                let bits = self.pool.bucket_bits(sides[smaller].estimate.bytes());
                let [left, right] = sides;
                let (left, right) = try_join(self.deal(left, &keys.0, bits), self.deal(right, &keys.1, bits)).await?;
                let keys = [left.1, right.1];
                in_place(join, [left.0, right.0], keys)
            }
            _ => {
                let reason = Reason::NoRule("a FULL join has no equality to cut on");
                let [left, right] = sides;
                let sides = try_join(self.gather(left, reason), self.gather(right, reason)).await?.into();
                let work = match_work(join, &sides, smaller);
                let mut joined = assemble(join, sides, smaller, reason)?;
                joined.charge(cost::work(work));
                Ok(joined)
            }
        }
    }

    /// What dealing both sides into buckets costs, beyond computing each once.
    fn bucket_price(&self, sides: &Sides, build: usize) -> f64 {
        let moved = sides.iter().map(|side| 2.0 * self.pool.price(cost::transfer(cost::spooled_bytes(&side.estimate))));
        moved.sum::<f64>() + cost::hash_table(&sides[build].estimate).work + 4.0 * self.pool.small_work
    }

    /// The price of each agent computing `build` for itself, and whether to spool it instead.
    fn copy_price(&self, build: &Fragment, copies: f64) -> (f64, bool) {
        let moved = self.pool.price(cost::transfer(cost::spooled_bytes(&build.estimate)));
        let spooled = moved * (copies + 1.0) + self.pool.small_work.min(build.costs.total().work);
        let recomputed = self.pool.price(build.costs.total()) * (copies - 1.0);
        match build.is_spooled() {
            true => (recomputed, false),
            false if build.repeatable && recomputed <= spooled => (recomputed, false),
            false => (spooled, true),
        }
    }

    /// What the best cross product costs beyond computing each side once, were agents alike, and
    /// whether it has several columns. The scheduler picks their number for the pool as it is.
    fn cross_price(&self, join: &Join, sides: &Sides, build: usize) -> (f64, bool) {
        let (probe, table) = (&sides[1 - build], cost::hash_table(&sides[build].estimate));
        let may_cut = join.join_type == JoinType::Inner && probe.columns.is_none() && probe.repeatable;
        let fewest = (table.memory.0 as f64 / self.pool.build_memory()).ceil().max(1.0);
        let price = |columns: f64| {
            let copies = (self.pool.agents / columns).max(1.0);
            let rescans = self.pool.price(probe.costs.total()) + probe.estimate.rows * cost::PROBE_ROW;
            self.copy_price(&sides[build], copies).0 + table.work * copies + rescans * (columns - 1.0)
        };
        if !may_cut {
            return (if fewest > 1.0 { f64::MAX } else { price(1.0) }, false);
        }
        let counts = (0..self.pool.agents as usize).map(|more| fewest + more as f64);
        let columns = counts.min_by(|&a, &b| price(a).total_cmp(&price(b))).unwrap_or(fewest);
        // With no equality the work is area, and a second axis gives a short probe side more atoms.
        (price(columns), columns > 1.0 || join.on.is_empty() && !sides[build].is_small(&self.pool))
    }

    async fn cross(&self, join: &Join, sides: Sides, build: usize, grid: bool) -> Result<Fragment> {
        let [mut table, mut probe] = pick(sides, build);
        if probe.is_whole() {
            probe = self.spool(probe, Output::default()).await?;
        }
        let splits = matches!(&table.rows, Axis::Split(cut) if cut.len() == 1) && table.columns.is_none();
        if self.copy_price(&table, self.pool.agents).1 || grid && !splits {
            table = self.spool(table, Output::default()).await?;
        }
        let hashed = cost::hash_table(&table.estimate);
        let mut columns = probe.columns;
        table.costs = match &table.rows {
            Axis::Split(cut) if grid => {
                columns = Some(cut[0]);
                probe.keys.clear();
                Costs { setup: table.costs.setup, build: cost::sum([table.costs.probe, hashed]), ..Costs::default() }
            }
            _ => Costs { setup: cost::sum([table.costs.total(), hashed]), ..Costs::default() },
        };
        let (rows, keys) = (probe.rows.clone(), probe.keys.clone());
        let sides = pick([table, probe], build);
        let work = cost::work(match_work(join, &sides, build));
        let mut joined = Fragment { rows, keys, columns, ..assemble(join, sides, build, Reason::Small)? };
        joined.map_keys(|column| outputs(join, 1 - build, column));
        match join.on.is_empty() {
            true => joined.charge(work),
            false => joined.costs.probe = cost::sum([joined.costs.probe, work]),
        }
        Ok(joined)
    }
}

/// Puts `sides[first]` first. Done twice, it changes nothing.
fn pick<T>([left, right]: [T; 2], first: usize) -> [T; 2] {
    if first == LEFT { [left, right] } else { [right, left] }
}

fn match_work(join: &Join, sides: &Sides, build: usize) -> f64 {
    let each = if join.on.is_empty() { cost::PAIR * sides[build].estimate.rows } else { cost::PROBE_ROW };
    sides[1 - build].estimate.rows * each
}

/// A key of each side such that rows that match are in the same unit.
fn co_keyed(join: &Join, sides: &Sides) -> Option<[Key; 2]> {
    let pairs = columns::equated(join);
    let agree = |left: &Key, right: &Key| {
        let equated = |(l, r): (&Vec<usize>, &Vec<usize>)| {
            pairs.iter().any(|pair| l.contains(&pair[LEFT]) && r.contains(&pair[RIGHT]))
        };
        std::mem::discriminant(&left.axis) == std::mem::discriminant(&right.axis)
            && left.parts.len() == right.parts.len()
            && left.parts.iter().zip(&right.parts).all(equated)
    };
    let mut options = sides[LEFT].keys.iter().flat_map(|left| sides[RIGHT].keys.iter().map(move |right| [left, right]));
    // NOT IN needs to know of a NULL anywhere in its subquery.
    options.find(|[left, right]| !join.null_aware && agree(left, right)).map(|keys| keys.map(Key::clone))
}

fn in_place(join: &Join, sides: Sides, keys: [Key; 2]) -> Result<Fragment> {
    let build = usize::from(sides[RIGHT].estimate.rows < sides[LEFT].estimate.rows);
    let work: [Cost; 2] = [cost::hash_table(&sides[build].estimate), cost::work(match_work(join, &sides, build))];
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
fn outputs(join: &Join, side: usize, column: usize) -> Vec<usize> {
    let offsets = columns::offsets(join);
    let own = offsets[side].filter(|_| !columns::absence_matters(join, side)).map(|offset| offset + column);
    let equal =
        columns::equated(join).into_iter().filter(|pair| join.join_type == JoinType::Inner && pair[side] == column);
    own.into_iter().chain(equal.filter_map(|pair| Some(offsets[1 - side]? + pair[1 - side]))).collect()
}

/// The join of two fragments, with no axis yet. DataFusion builds on a join's left side.
fn assemble(join: &Join, sides: Sides, build: usize, reason: Reason) -> Result<Fragment> {
    let mut joined = Fragment::uncut(&LogicalPlan::Join(join.clone()), sides.into(), reason)?;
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
