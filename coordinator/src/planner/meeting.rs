//! Prices the ways in which a join's two sides can meet, counting both work and bytes moved.

use datafusion::{
    common::JoinType,
    error::Result,
    logical_expr::{Expr, ExprSchemable, Join},
};
use gleaner_operators::is_hashable;

use super::{
    PoolModel,
    columns::{self, LEFT, RIGHT},
    cost,
    estimate::Estimate,
    fragment::{Axis, Fragment, Key},
    input::Input,
    join_fragments::{Sides, best_build, co_keyed, match_work, outputs, smaller},
    pairs,
    space::range_starts,
};

/// The extra cost of computing a build in place: it is one long piece of work for each agent,
/// which stealing cannot even out.
const UNEVEN_BUILDS: f64 = 0.5;

pub(super) enum Meeting {
    /// Nothing is worth spreading.
    Small,
    /// Both sides are keyed on what the join equates.
    InPlace([Key; 2]),
    /// One side is streamed past the other, which is whole or, in a `grid`, cut in columns.
    Cross {
        build: usize,
        grid: bool,
    },
    /// A cross product, once this side has been computed into the spool.
    SpoolFirst(usize),
    /// One side is dealt by `on` into the ranges of the other's `key`, which stays where it is.
    Ranges {
        dealt: usize,
        on: Expr,
        key: Key,
        starts: Vec<i64>,
    },
    /// Both sides are dealt into hash buckets.
    Buckets {
        on: [Vec<Expr>; 2],
    },
    OneUnit,
}

/// Each price is what a meeting costs beyond computing each side once.
type Priced = (f64, Meeting);

pub(super) struct Choice<'a> {
    pub(super) pool: &'a PoolModel,
    pub(super) join: &'a Join,
    pub(super) sides: &'a Sides,
    /// The output columns on which key ranges are asked for.
    pub(super) ranges: &'a [usize],
    pub(super) output: f64,
}

impl Choice<'_> {
    pub(super) fn cheapest(&self) -> Result<Meeting> {
        let Self { join, sides, .. } = *self;
        let small = best_build(join, sides);
        if sides[LEFT].costs.plus(sides[RIGHT].costs).total().work
            + match_work(join, sides, small)
            + self.output * cost::VALUE
            <= self.pool.small_work
        {
            return Ok(Meeting::Small);
        }
        if let Some(keys) = co_keyed(join, sides) {
            return Ok(Meeting::InPlace(keys));
        }
        let mut options = Vec::new();
        if let Some(build) = [small, 1 - small].into_iter().find(|&build| !columns::absence_matters(join, 1 - build)) {
            options.extend(self.crosses(build));
        }
        // A key that is dealt by is computed again in the join, and must come out the same.
        if !join.null_aware && !join.on.iter().any(|(left, right)| left.is_volatile() || right.is_volatile()) {
            options.extend([LEFT, RIGHT].into_iter().filter_map(|dealt| self.ranges(dealt)));
            options.extend(self.buckets());
        }
        Ok(options.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Meeting::OneUnit, |(_, meeting)| meeting))
    }

    fn move_price(&self, rows: &Estimate) -> f64 {
        self.pool.price(cost::transfer(cost::spooled_bytes(rows)))
    }

    /// Of one more copy of the side's files, on agents that cannot see them.
    fn relay_price(&self, side: &Fragment) -> f64 {
        let bytes = || side.inputs.iter().map(Input::file_bytes).sum::<f64>();
        if self.pool.relayed > 0.0 { bytes() * self.pool.relayed * self.pool.work_per_byte } else { 0.0 }
    }

    fn deal_price(&self, side: &Fragment) -> f64 {
        2.0 * (self.move_price(&side.estimate) + self.pool.small_work) + side.estimate.rows * cost::BUILD_ROW
    }

    /// What a later operator saves if these keys of `side` outlast the join.
    fn saving(&self, side: usize, keys: &[Key]) -> f64 {
        let held = keys.iter().filter(|key| matches!(key.axis, Axis::Range(_))).flat_map(|key| &key.parts[0]);
        let asked =
            held.flat_map(|&column| outputs(self.join, side, column)).any(|column| self.ranges.contains(&column));
        let output =
            Estimate { rows: self.output, ..Estimate::joined(self.join, self.sides.each_ref().map(|s| &s.estimate)) };
        if asked { 2.0 * self.move_price(&output) } else { 0.0 }
    }

    fn buckets(&self) -> Option<Priced> {
        let hashable =
            |(left, _): &&(Expr, Expr)| left.get_type(self.join.left.schema()).is_ok_and(|kind| is_hashable(&kind));
        let on: (Vec<_>, Vec<_>) = self.join.on.iter().filter(hashable).cloned().unzip();
        let price = self.sides.iter().map(|side| self.deal_price(side)).sum::<f64>()
            + cost::hash_table(&self.sides[smaller(self.sides)].estimate).work;
        (!on.0.is_empty()).then(|| (price, Meeting::Buckets { on: on.into() }))
    }

    fn ranges(&self, dealt: usize) -> Option<Priced> {
        let (kept, table) = (&self.sides[1 - dealt], cost::hash_table(&self.sides[smaller(self.sides)].estimate));
        let mut equalities = self.join.on.iter().map(|(left, right)| [left, right]);
        let (on, key, members) = equalities.find_map(|pair| {
            let column = columns::position(pair[1 - dealt], kept.plan.schema())?;
            kept.keys.iter().find_map(|key| match &key.axis {
                Axis::Range(members) if key.parts[0].contains(&column) => {
                    Some((pair[dealt].clone(), key.clone(), members))
                }
                _ => None,
            })
        })?;
        let member =
            |(id, column): &(_, usize)| Some((kept.inputs.iter().find(|input| input.id == *id)?.clone(), *column));
        let mut starts = range_starts(&members.iter().filter_map(member).collect::<Vec<_>>(), self.pool.wanted_atoms());
        if kept.settled_starts(&key.axis).is_none() {
            let most = self.pool.buckets(table.memory.0 as f64).max(4 * self.pool.units() as usize);
            starts = starts.iter().copied().step_by(starts.len().div_ceil(most).max(1)).collect();
        }
        let fits = table.memory.0 as f64 / (starts.len() + 1) as f64 <= self.pool.build_memory() / 2.0;
        let price =
            self.deal_price(&self.sides[dealt]) + table.work - self.saving(1 - dealt, std::slice::from_ref(&key));
        fits.then_some((price, Meeting::Ranges { dealt, on, key, starts }))
    }

    /// With each number of columns, were agents alike. The scheduler then picks the number for the
    /// pool as it is.
    fn crosses(&self, build: usize) -> Vec<Priced> {
        let (side, probe) = (&self.sides[build], &self.sides[1 - build]);
        let table = pairs::table(self.join, &side.estimate);
        let is_inner = self.join.join_type == JoinType::Inner;
        let may_cut = is_inner && probe.columns.is_none() && probe.repeatable;
        let splits = matches!(&side.rows, Axis::Split(cut) if cut.len() == 1) && side.columns.is_none();
        let relays = [side, probe].map(|side| self.relay_price(side));
        let option = |columns: f64| -> Priced {
            let (copies, grid) = ((self.pool.agents / columns).max(1.0), columns > 1.0);
            let uneven = if side.as_spooled().is_none() && self.pool.agents > 1.0 { UNEVEN_BUILDS } else { 0.0 };
            let recomputed = self.pool.price(side.costs.total()) * (copies - 1.0 + uneven) + relays[0] * (copies - 1.0);
            let spooled =
                self.move_price(&side.estimate) * (copies + 1.0) + self.pool.small_work.min(side.costs.total().work);
            let in_place =
                (splits || !grid) && (side.as_spooled().is_some() || side.repeatable && recomputed <= spooled);
            let misses = cost::cache_misses(table.memory.0 as f64 / columns);
            let price = if in_place { recomputed } else { spooled }
                + (table.work + side.estimate.rows * misses) * copies
                + (self.pool.price(probe.costs.total()) + relays[1] + probe.estimate.rows * cost::PROBE_ROW)
                    * (columns - 1.0)
                + probe.estimate.rows * misses
                - if grid { 0.0 } else { self.saving(1 - build, &probe.keys) };
            match (probe.is_whole(), in_place) {
                (true, _) => (price, Meeting::SpoolFirst(1 - build)),
                (_, false) => (price, Meeting::SpoolFirst(build)),
                _ => (price, Meeting::Cross { build, grid }),
            }
        };
        let fewest = (table.memory.0 as f64 / self.pool.build_memory()).ceil().max(1.0);
        // With no equality the work is area, and a second axis gives the scheduler finer atoms.
        let is_area =
            self.join.on.is_empty() && match_work(self.join, self.sides, build) > 100.0 * self.pool.small_work;
        match may_cut {
            // In a grid each column would compute the streamed side again.
            false if is_inner && probe.columns.is_none() && !probe.is_whole() && (is_area || fewest > 1.0) => {
                vec![(self.move_price(&probe.estimate) + option(fewest.max(2.0)).0, Meeting::SpoolFirst(1 - build))]
            }
            false if fewest > 1.0 => vec![(f64::MAX, option(1.0).1)],
            false => vec![option(1.0)],
            true if is_area => vec![option(fewest.max(2.0))],
            true => (0..self.pool.agents as usize).map(|more| option(fewest + more as f64)).collect(),
        }
    }
}
