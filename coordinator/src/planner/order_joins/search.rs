//! Finds the cheapest way to join each set of relations from the cheapest for its subsets.

use super::graph::{Class, Graph, Set};
use crate::planner::{PoolModel, cost, estimate::SELECTIVITY};

/// Of the rows that a join emits.
const OUTPUT_BYTE: f64 = cost::VALUE / 8.0;

#[derive(Clone, Copy)]
pub(super) struct Choice {
    /// One side of the last join.
    pub(super) left: Set,
    rows: f64,
    /// Of one row. Counting it makes wide columns wait until the rows are few.
    width: f64,
    work: f64,
    /// The relations whose order of storage the result keeps.
    streamed: Set,
}

/// The choice for each set, at the set's own index.
pub(super) fn search(graph: &Graph, pool: &PoolModel) -> Vec<Choice> {
    let mut best =
        vec![Choice { left: 0, rows: 0.0, width: 0.0, work: f64::INFINITY, streamed: 0 }; 1 << graph.relations.len()];
    for set in 1..best.len() {
        if set.is_power_of_two() {
            let estimate = &graph.relations[set.trailing_zeros() as usize].estimate;
            let (rows, width) = (estimate.rows.max(1.0), estimate.columns.iter().map(|column| column.width).sum());
            best[set] = Choice { left: 0, rows, width, work: 0.0, streamed: set };
            continue;
        }
        let subsets = std::iter::successors(Some((set - 1) & set), |left| Some(left.checked_sub(1)? & set));
        for left in subsets.take_while(|&left| left > set ^ left) {
            let choice = join(graph, pool, &best, [left, set ^ left]);
            if best[set].left == 0 || choice.work < best[set].work {
                best[set] = choice;
            }
        }
    }
    best
}

fn join(graph: &Graph, pool: &PoolModel, best: &[Choice], sets: [Set; 2]) -> Choice {
    let [left, right] = sets.map(|set| best[set]);
    let (build, probe) = if left.rows < right.rows { (left, right) } else { (right, left) };
    let keys = || graph.classes.iter().filter(|class| sets.iter().all(|set| class.relations & set != 0));
    let mut rows = left.rows * right.rows / domain(graph, keys(), sets);
    let mut hashed = keys().next().is_some();
    for predicate in graph.predicates_between(sets) {
        hashed |= graph.is_hashable(predicate);
        rows *= if graph.is_hashable(predicate) { 1.0 / build.rows } else { SELECTIVITY };
    }
    let co_clustered =
        keys().any(|class| class.clustered & left.streamed != 0 && class.clustered & right.streamed != 0);
    let moving = |side: Choice| pool.price(cost::transfer(side.rows * side.width * cost::COMPRESSION));
    let building = build.rows * cost::BUILD_ROW;
    let (broadcast, dealt) =
        ((moving(build) + building) * pool.agents, 2.0 * (moving(build) + moving(probe)) + building);
    let meeting = if co_clustered { building } else { broadcast.min(dealt) };
    // A key is kept once, and is rarely wanted after its last join.
    let width = (left.width + right.width - 12.0 * keys().count() as f64).max(8.0);
    let probe_row = if hashed { cost::PROBE_ROW } else { cost::PROBE_ROW + cost::PAIR * build.rows };
    Choice {
        left: sets[0],
        rows: rows.max(1.0),
        width,
        work: left.work + right.work + meeting + probe.rows * probe_row + rows * width * OUTPUT_BYTE,
        streamed: if co_clustered { left.streamed | right.streamed } else { probe.streamed },
    }
}

/// How many values the joint key has: at most the rows of a table that holds all of it, if each
/// side has such a table.
fn domain<'a>(graph: &Graph, keys: impl Iterator<Item = &'a Class>, sets: [Set; 2]) -> f64 {
    let (mut product, mut largest, mut holders) = (1.0, 1.0_f64, Set::MAX);
    for class in keys {
        (product, largest, holders) = (product * class.domain, largest.max(class.domain), holders & class.relations);
    }
    if product == largest || sets.iter().any(|set| holders & set == 0) {
        return product;
    }
    let tables =
        graph.relations.iter().enumerate().filter(|(index, _)| (holders & (sets[0] | sets[1])) >> index & 1 == 1);
    let table_rows = tables.map(|(_, r)| r.estimate.columns.iter().map(|column| column.table_rows).fold(1.0, f64::max));
    table_rows.fold(product, f64::min).max(largest)
}
