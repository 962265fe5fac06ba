use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray},
    datatypes::Float64Type,
};
use fastrand::Rng;
use gleaner_kernels::{Join, Metric, Nearest, Search, Similarity, Wanted};

use crate::{Pairs, assert_covers, candidates, on_each_processor, pairs_where};

const BUILDS: usize = 1100;
const PROBES: usize = 140;

struct Case {
    name: String,
    metric: Metric,
    low: bool,
    sides: [ArrayRef; 2],
    /// Of each probe row with each build row, negated if high values are wanted.
    values: Vec<Vec<f64>>,
}

fn value(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match metric {
        Metric::CosineDistance => 1.0 - dot(a, b) / (dot(a, a).sqrt() * dot(b, b).sqrt()),
        Metric::InnerProduct => dot(a, b),
        Metric::Distance => a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt(),
    }
}

fn cases() -> Vec<Case> {
    let (mut rng, mut cases) = (Rng::with_seed(7), Vec::new());
    for metric in [Metric::CosineDistance, Metric::InnerProduct, Metric::Distance] {
        for (dimension, scale, low) in
            [(2, 1e9, true), (21, 1.0, false), (22, 1e-9, true), (100, 1.0, false), (384, 1.0, true)]
        {
            let offset = if metric == Metric::Distance { 1000.0 } else { -0.5 };
            let mut vector = |_| Vec::from_iter((0..dimension).map(|_| scale * (offset + rng.f64())));
            let [build, probe] = [BUILDS, PROBES].map(|rows| Vec::from_iter((0..rows).map(&mut vector)));
            let sign = if low { 1.0 } else { -1.0 };
            let values = probe.iter().map(|p| build.iter().map(|b| sign * value(metric, b, p)).collect()).collect();
            let sides = [build, probe].map(|rows| lists(rows.into_iter().map(Some)));
            cases.push(Case { name: format!("{metric:?} of {dimension}"), metric, low, sides, values });
        }
    }
    cases
}

fn lists(rows: impl IntoIterator<Item = Option<Vec<f64>>>) -> ArrayRef {
    let rows = rows.into_iter().map(|row| row.map(|values| values.into_iter().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(rows))
}

fn ranked(mut values: Vec<f64>, rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

#[test]
fn a_threshold_loses_no_pair_and_adds_few() {
    let cases = cases();
    on_each_processor(|gpus| {
        for Case { name, metric, low, sides: [build, probe], values } in &cases {
            let limit = ranked(values.concat(), 2000);
            let kernel = Similarity::new(*metric, *low, Wanted::Threshold(if *low { limit } else { -limit }), gpus);
            let found = candidates(kernel, gpus, std::slice::from_ref(build), std::slice::from_ref(probe));
            assert_covers(&found, &pairs_where(BUILDS, PROBES, |b, p| values[p][b] <= limit), 300, name);
        }
    });
}

#[test]
fn the_nearest_are_among_a_few_candidates() {
    let cases = cases();
    on_each_processor(|gpus| {
        for Case { name, metric, low, sides, values } in &cases {
            let wanted = Wanted::Best { count: 5, nulls_first: false, ties: true };
            let join = Join::new(Similarity::new(*metric, *low, wanted, gpus), gpus);
            let (block, mut probe) = (join.block(&sides[..1]).unwrap(), join.probe(&sides[1..]).unwrap());
            let mut nearest = Nearest::new(&probe);
            for rows in [0..3, 3..130, 130..700, 700..BUILDS] {
                let mut search = Search::new(&block, rows, &probe);
                while let Some(pairs) = join.step(&block, &mut probe, &mut search) {
                    nearest.note(&join, (0, &block), &mut probe, &pairs);
                }
            }
            let found = nearest.take(&join).into_iter().flat_map(|(_, pairs)| pairs);
            let found: Pairs = found.map(|pair| (pair.build as usize, pair.probe as usize)).collect();
            let limits: Vec<_> = values.iter().map(|values| ranked(values.clone(), 4)).collect();
            assert_covers(&found, &pairs_where(BUILDS, PROBES, |b, p| values[p][b] <= limits[p]), 3 * PROBES, name);
        }
    });
}

#[test]
fn more_pairs_than_a_buffer_holds_all_come() {
    on_each_processor(|gpus| {
        let [build, probe] = [3000, 300].map(|rows| lists((0..rows).map(|row| Some(vec![1.0, f64::from(row)]))));
        let kernel = Similarity::new(Metric::CosineDistance, true, Wanted::Threshold(2.0), gpus);
        assert_eq!(candidates(kernel, gpus, &[build], &[probe]).len(), 900_000);
    });
}

#[test]
fn odd_vectors_match_everything_and_null_ones_nothing() {
    on_each_processor(|gpus| {
        let regular = [Some(vec![1.0, 0.0]), Some(vec![0.0, 1.0])];
        let odd = [vec![f64::NAN, 1.0], vec![1e200, 1.0], vec![1e-200, 0.0], vec![1.0], vec![]].map(Some);
        let side = [lists(regular.into_iter().chain([None, Some(vec![0.0, 0.0])]).chain(odd))];
        let kernel = Similarity::new(Metric::CosineDistance, true, Wanted::Threshold(0.5), gpus);
        let expected = pairs_where(9, 9, |b, p| b >= 4 || p >= 4 || b == p && b < 2);
        assert_covers(&candidates(kernel, gpus, &side, &side), &expected, 0, "extremes");
    });
}
