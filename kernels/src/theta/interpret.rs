//! Runs a program on the CPU, for one probe row and a tile's worth of build values at a time.

use super::{
    program::{Binary, Id, Program, Step, Unary},
    tiles::{Lanes, TILE},
};

/// A truth is 1 or 0.
pub(super) struct Interpreter<'a> {
    steps: &'a [Step],
    results: Vec<Lanes>,
    /// The steps that compute something.
    operations: Vec<Id>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(Program(steps): &'a Program, literals: &[f64]) -> Self {
        let start = |step: &Step| match *step {
            Step::Literal(literal) => Lanes([literals[literal]; TILE]),
            Step::Constant(bits) => Lanes([f64::from_bits(bits); TILE]),
            _ => Lanes([0.0; TILE]),
        };
        let operations = (0..steps.len()).filter(|&id| matches!(steps[id], Step::Unary(..) | Step::Binary(..)));
        Self { steps, results: steps.iter().map(start).collect(), operations: operations.collect() }
    }

    #[inline(always)]
    pub(super) fn set_probe(&mut self, row: &[f64]) {
        for (step, result) in self.steps.iter().zip(&mut self.results) {
            if let Step::Probe(input) = *step {
                result.0.fill(row[input]);
            }
        }
    }

    /// A bit for each lane that is not ruled out.
    #[inline(always)]
    pub(super) fn run(&mut self, build: &[Lanes]) -> u128 {
        for &id in &self.operations {
            let (earlier, later) = self.results.split_at_mut(id);
            let value = |id: Id| match self.steps[id] {
                Step::Build(input) => &build[input],
                _ => &earlier[id],
            };
            match self.steps[id] {
                Step::Unary(op, a) => unary(op, value(a), &mut later[0]),
                Step::Binary(op, a, b) => binary(op, value(a), value(b), &mut later[0]),
                _ => {}
            }
        }
        let Lanes(ruled_out) = &self.results[self.steps.len() - 1];
        let mut left = 0;
        if ruled_out.iter().fold(u64::MAX, |all, truth| all & truth.to_bits()) == 0 {
            for (group, lanes) in ruled_out.as_chunks::<16>().0.iter().enumerate() {
                if lanes.iter().fold(u64::MAX, |all, truth| all & truth.to_bits()) == 0 {
                    let bits = (0..16).fold(0u16, |bits, lane| bits | u16::from(lanes[lane] == 0.0) << lane);
                    left |= u128::from(bits) << (16 * group);
                }
            }
        }
        left
    }
}

#[inline(always)]
fn unary(op: Unary, a: &Lanes, result: &mut Lanes) {
    match op {
        Unary::Negate => each(a, a, result, |a, _| -a),
        Unary::Abs => each(a, a, result, |a, _| a.abs()),
        Unary::Narrow => each(a, a, result, |a, _| f64::from(a as f32)),
        Unary::Trunc => each(a, a, result, |a, _| a.trunc()),
        Unary::Floor => each(a, a, result, |a, _| a.floor()),
        Unary::Ceil => each(a, a, result, |a, _| a.ceil()),
        Unary::Sqrt => each(a, a, result, |a, _| a.sqrt()),
        Unary::Sin => library(a, result, f64::sin),
        Unary::Cos => library(a, result, f64::cos),
        Unary::Asin => library(a, result, f64::asin),
        Unary::Acos => library(a, result, f64::acos),
        Unary::Atan => library(a, result, f64::atan),
        Unary::Exp => library(a, result, f64::exp),
        Unary::Ln => library(a, result, f64::ln),
    }
}

#[inline(always)]
fn binary(op: Binary, a: &Lanes, b: &Lanes, result: &mut Lanes) {
    match op {
        Binary::Add => each(a, b, result, |a, b| a + b),
        Binary::Subtract => each(a, b, result, |a, b| a - b),
        Binary::Multiply => each(a, b, result, |a, b| a * b),
        Binary::Divide => each(a, b, result, |a, b| a / b),
        Binary::Min | Binary::And => each(a, b, result, |a, b| if a < b { a } else { b }),
        Binary::Max | Binary::Or => each(a, b, result, |a, b| if a > b { a } else { b }),
        Binary::Above => each(a, b, result, |a, b| if a > b { 1.0 } else { 0.0 }),
    }
}

#[inline(always)]
fn each(a: &Lanes, b: &Lanes, result: &mut Lanes, op: impl Fn(f64, f64) -> f64) {
    for lane in 0..TILE {
        result.0[lane] = op(a.0[lane], b.0[lane]);
    }
}

#[inline(never)]
fn library(a: &Lanes, result: &mut Lanes, function: fn(f64) -> f64) {
    *result = Lanes(a.0.map(function));
}
