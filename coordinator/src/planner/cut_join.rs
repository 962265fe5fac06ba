//! Cuts a join: its sides first, then the cheapest [`Meeting`] of them.

use datafusion::{
    error::Result,
    logical_expr::{Join, LogicalPlan},
};
use futures::future::try_join;
use gleaner_protocol::BucketRule;

use super::{
    Planner,
    asks::Asks,
    columns::{self, LEFT, RIGHT},
    cost,
    estimate::Estimate,
    fragment::{Axis, Costs, Fragment, Key, Reason},
    join_fragments::{Sides, assemble, best_build, in_place, match_work, outputs, pick, smaller},
    meeting::{Choice, Meeting},
    pairs,
};

impl Planner<'_> {
    pub(super) async fn cut_join(&self, join: &Join, asks: Asks) -> Result<Fragment> {
        let (mut sides, output) = self.cut_sides(join, &asks).await?;
        let mut joined = loop {
            let choice = Choice { pool: &self.pool, join, sides: &sides, ranges: &asks.ranges, output };
            break match choice.cheapest()? {
                // The side's true size may show a better way.
                Meeting::SpoolFirst(side) => {
                    sides[side] = self.spool(sides[side].clone()).await?;
                    continue;
                }
                Meeting::Small => assemble(join, sides.clone(), best_build(join, &sides), Reason::Small)?,
                Meeting::InPlace(keys) => in_place(join, sides, keys)?,
                Meeting::Cross { build, grid } => cross(join, sides, build, grid)?,
                Meeting::Ranges { dealt, on, key, starts } => {
                    let [moved, kept] = pick(sides, dealt);
                    let (moved, moved_key) = self.deal(moved, &[on], BucketRule::Ranges { starts }).await?;
                    in_place(join, pick([moved, kept], dealt), pick([moved_key, key], dealt))?
                }
                Meeting::Buckets { on: [left_on, right_on] } => {
                    let rule = self.pool.hash_buckets(sides[smaller(&sides)].estimate.bytes());
                    let [left, right] = sides;
                    let dealt = try_join(self.deal(left, &left_on, rule.clone()), self.deal(right, &right_on, rule));
                    let ((left, left_key), (right, right_key)) = dealt.await?;
                    self.in_buckets(join, [left, right], [left_key, right_key])?
                }
                Meeting::OneUnit => self.in_one_join(join, sides).await?,
            };
        };
        joined.estimate.rows = output;
        joined.charge(cost::work(output * cost::VALUE * joined.estimate.columns.len() as f64));
        Ok(joined)
    }

    /// Cuts the smaller side first if its keys may prune the other. Also estimates the output.
    async fn cut_sides(&self, join: &Join, asks: &Asks) -> Result<(Sides, f64)> {
        let node = LogicalPlan::Join(join.clone());
        let plans = [&join.left, &join.right];
        let mut estimates = plans.map(|plan| Estimate::of(plan));
        let mut asks = [LEFT, RIGHT].map(|side| asks.beneath(&node, side));
        for pair in columns::equated(join)
            .iter()
            .filter(|pair| (0..2).all(|side| estimates[side].columns[pair[side]].clustered))
        {
            (0..2).for_each(|side| asks[side].ranges.push(pair[side]));
        }
        let large = usize::from(estimates[RIGHT].rows > estimates[LEFT].rows);
        let (small, pairs) = (1 - large, self.prunable(join, large));
        let first = self.cut(plans[small], std::mem::take(&mut asks[small]));
        let (first, second) = if pairs.is_empty() {
            let (first, second) = try_join(first, self.cut(plans[large], std::mem::take(&mut asks[large]))).await?;
            estimates[large] = second.estimate.clone();
            (first, second)
        } else {
            let (first, keys) = self.collect_keys(join, first.await?, large, &estimates[large], &pairs).await?;
            let pruned = !keys.is_empty();
            asks[large].keys.extend(keys);
            let second = self.cut(plans[large], std::mem::take(&mut asks[large])).await?;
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

    /// If one bucket of the larger side would hold up the stage, that side is cut by its pieces.
    fn in_buckets(&self, join: &Join, sides: Sides, keys: [Key; 2]) -> Result<Fragment> {
        let large = 1 - smaller(&sides);
        let is_hot = sides[large].as_spooled().is_some_and(|spooled| {
            let fair = spooled.rows() as f64 / (2.0 * self.pool.threads);
            let buckets = spooled.pieces.chunk_by(|a, b| a.bucket == b.bucket);
            buckets.map(|pieces| pieces.iter().map(|piece| piece.rows).sum::<u64>()).any(|rows| rows as f64 > fair)
        });
        let (streamed, other) = (sides[large].inputs[0].id, sides[1 - large].inputs[0].id);
        let mut joined = in_place(join, sides, keys)?;
        if is_hot && !columns::absence_matters(join, large) {
            (joined.rows, joined.keys) = (Axis::Pieces { streamed, other }, Vec::new());
        }
        Ok(joined)
    }

    async fn in_one_join(&self, join: &Join, [left, right]: Sides) -> Result<Fragment> {
        let reason = Reason::NoRule("a FULL join has no equality that it can be cut on");
        let sides = try_join(self.gather(left, reason), self.gather(right, reason)).await?.into();
        let (build, work) = (smaller(&sides), match_work(join, &sides, smaller(&sides)));
        let mut joined = assemble(join, sides, build, reason)?;
        joined.charge(cost::work(work));
        Ok(joined)
    }
}

fn cross(join: &Join, sides: Sides, build: usize, grid: bool) -> Result<Fragment> {
    let [mut table, mut probe] = pick(sides, build);
    let hashed = pairs::table(join, &table.estimate);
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
