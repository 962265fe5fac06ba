use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use fastrand::Rng;
use gleaner_kernels::{Condition, Filter, Form, Function, Kind, Operator, Side, Theta, Value};

use crate::{assert_covers, candidates, on_each_processor, pairs_where};

type Meaning = fn(f64) -> f64;
type Operation = fn(f64, f64) -> f64;

pub(crate) const FUNCTIONS: [(Function, Meaning); 17] = [
    (Function::Negate, |x| -x),
    (Function::Abs, f64::abs),
    (Function::Floor, f64::floor),
    (Function::Ceil, f64::ceil),
    (Function::Sqrt, f64::sqrt),
    (Function::Square, |x| x * x),
    (Function::PowerTwo, |x| x.powf(2.0)),
    (Function::PowerHalf, |x| x.powf(0.5)),
    (Function::Radians, f64::to_radians),
    (Function::Degrees, f64::to_degrees),
    (Function::Sin, f64::sin),
    (Function::Cos, f64::cos),
    (Function::Asin, f64::asin),
    (Function::Acos, f64::acos),
    (Function::Atan, f64::atan),
    (Function::Exp, f64::exp),
    (Function::Ln, f64::ln),
];

pub(crate) const OPERATORS: [(Operator, Operation); 7] = [
    (Operator::Add, |a, b| a + b),
    (Operator::Subtract, |a, b| a - b),
    (Operator::Multiply, |a, b| a * b),
    (Operator::Divide, |a, b| a / b),
    (Operator::Least, f64::min),
    (Operator::Greatest, f64::max),
    (Operator::Atan2, f64::atan2),
];

pub(crate) fn double(form: Form) -> Value {
    Value { kind: Kind::Float64, form }
}

fn binary(operator: Operator, a: Value, b: Value) -> Value {
    double(Form::Binary(operator, Box::new([a, b])))
}

fn call(function: Function, x: Value) -> Value {
    double(Form::Call(function, Box::new(x)))
}

fn across(operator: Operator, input: usize) -> Value {
    binary(operator, double(Form::Input(Side::Build, input)), double(Form::Input(Side::Probe, input)))
}

pub(crate) fn within(radius: f64) -> Theta {
    let [x, y] = [0, 1].map(|input| call(Function::Square, across(Operator::Subtract, input)));
    let near = Condition::AtMost(binary(Operator::Add, x, y), double(Form::Literal(radius * radius)));
    Theta::new(near, [2, 2]).unwrap()
}

fn column(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

#[test]
fn a_distance_join_gives_exactly_its_pairs_however_many_they_are() {
    on_each_processor(|gpus| {
        for (builds, probes, radius) in [(1, 1, 2.0), (129, 33, 0.3), (17_000, 150, 0.02), (3000, 300, 2.0)] {
            let mut rng = Rng::with_seed(builds as u64);
            let [bx, by, px, py] = [builds, builds, probes, probes].map(|n| Vec::from_iter((0..n).map(|_| rng.f64())));
            let found = candidates(within(radius), gpus, &[column(&bx), column(&by)], &[column(&px), column(&py)]);
            let near = |b: usize, p: usize| (bx[b] - px[p]).powi(2) + (by[b] - py[p]).powi(2) <= radius * radius;
            assert_covers(&found, &pairs_where(builds, probes, near), 0, &format!("{builds} x {probes}"));
        }
    });
}

/// The limits are values that the expression takes, so the least error in a bound loses a pair.
#[test]
fn no_function_or_operator_loses_a_pair_at_its_limit() {
    on_each_processor(|gpus| {
        let mut rng = Rng::with_seed(1);
        for (&(function, meaning), &(operator, operation)) in FUNCTIONS.iter().zip(OPERATORS.iter().cycle()) {
            let [mut builds, probes] = [700, 60].map(|n| Vec::from_iter((0..n).map(|_| 3.0 * rng.f64() - 1.0)));
            builds[..3].copy_from_slice(&[0.0, 1e29, -1e-300]);
            let (value, of) =
                (call(function, across(operator, 0)), |b: usize, p: usize| meaning(operation(builds[b], probes[p])));
            let limit = (3..700).map(|b| of(b, b % 60)).find(|value| value.is_finite()).unwrap();
            let literal = double(Form::Literal(limit));
            let equal = [Condition::AtMost(value.clone(), literal.clone()), Condition::AtMost(literal, value)];
            let kernel = Theta::new(Condition::All(equal.into()), [1, 1]).unwrap();
            let found = candidates(kernel, gpus, &[column(&builds)], &[column(&probes)]);
            let expected = pairs_where(700, 60, |b, p| of(b, p) == limit || of(b, p).is_nan());
            let unbounded =
                pairs_where(3, 60, |_, _| true).len() + if operator == Operator::Atan2 { 700 * 30 } else { 0 };
            assert_covers(&found, &expected, unbounded + 700, &format!("{function:?} of {operator:?}"));
        }
    });
}

#[test]
fn nulls_match_nothing_and_what_cannot_be_bounded_matches_everything() {
    on_each_processor(|gpus| {
        let xs = [Some(0.0), None, Some(f64::NAN), Some(f64::INFINITY), Some(1e200), Some(5.0)];
        let sides: [ArrayRef; 2] = [Arc::new(Float64Array::from(xs.to_vec())), column(&[0.0; 6])];
        let is_odd = |row| (2..5).contains(&row);
        let expected = pairs_where(6, 6, |b, p| is_odd(b) || is_odd(p) || b == p && xs[b].is_some());
        assert_covers(&candidates(within(1.0), gpus, &sides, &sides), &expected, 0, "extremes");
    });
}

pub(crate) fn low_sine() -> Condition {
    Condition::AtMost(call(Function::Sin, double(Form::Input(Side::Probe, 0))), double(Form::Literal(-0.5)))
}

#[test]
fn a_filter_gives_candidates_only_on_a_gpu() {
    on_each_processor(|gpus| {
        let xs: Vec<_> = (0..1000).map(f64::from).chain([f64::NAN]).collect();
        let found = Filter::new(low_sine(), 1, gpus).unwrap().run(&[column(&xs)], |candidates| candidates);
        let expected = xs.iter().map(|x| x.is_nan() || x.sin() <= -0.5).collect::<Vec<_>>().into();
        assert_eq!(found, gpus.is_present().then_some(expected));
    });
}
