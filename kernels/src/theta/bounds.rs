//! Turns a condition into a program that rules pairs out, by bounding each value that SQL computes.
//!
//! Rounding to nearest never changes the order of two numbers, so an operation on bounds, rounded as
//! SQL rounds it, bounds SQL's result. For doubles the two bounds are then one number. Whatever is
//! not repeated exactly (integers, decimals, library functions) is blurred by more than its error.
//! A value that might be NaN, overflow or raise an error is not safe, and rules nothing out.

use std::f64::consts::PI;

use super::{
    Condition, Form, Function, Kind, Operator, Value,
    program::{Binary, Builder, Id, Program, Step, Unary},
};
use crate::Side;

/// Inputs and literals are below 2 to this power, and so are the reciprocals of safe divisors.
pub(super) const INPUT_SIZE: i32 = 100;
/// A condition whose values could pass 2 to this power is refused, so no bound is ever infinite.
const MOST_SIZE: i32 = 1000;

/// An error in proportion to a value, and one beyond that, as powers of 2.
#[derive(Clone, Copy)]
struct Blur(i32, i32);

/// Of an exact value that is held in a double: 128 roundings.
const EXACT: Blur = Blur(-46, -900);
/// Of a library function. Those of glibc and CUDA are within a few units in the last place.
const DOUBLE: Blur = Blur(-40, -900);
const SINGLE: Blur = Blur(-18, -120);

#[derive(Clone, Copy)]
struct Bounds {
    low: Id,
    high: Id,
    /// `None` if it always is. The bounds mean nothing where it is not.
    safe: Option<Id>,
    /// Safe bounds are no further from 0 than 2 to this power.
    size: i32,
}

struct Lowering<'a> {
    steps: Builder,
    literals: &'a mut Vec<f64>,
    /// Each build input is a least and a greatest value, so a whole tile is ruled out at once.
    boxes: bool,
}

pub(super) fn lower(condition: &Condition, boxes: bool, literals: &mut Vec<f64>) -> Option<Program> {
    let mut lowering = Lowering { steps: Builder::default(), literals, boxes };
    let result = lowering.ruled_out(condition)?;
    Some(lowering.steps.finish(result))
}

impl Lowering<'_> {
    fn ruled_out(&mut self, condition: &Condition) -> Option<Id> {
        match condition {
            Condition::AtMost(low, high) => {
                let (low, high) = (self.bounds(low)?, self.bounds(high)?);
                let above = self.binary(Binary::Above, low.low, high.high);
                self.fold(Binary::And, [Some(above), low.safe, high.safe].into_iter().flatten())
            }
            Condition::All(parts) => {
                let parts: Vec<_> = parts.iter().filter_map(|part| self.ruled_out(part)).collect();
                self.fold(Binary::Or, parts)
            }
            Condition::Any(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.ruled_out(part)).collect::<Option<_>>()?;
                self.fold(Binary::And, parts)
            }
        }
    }

    fn bounds(&mut self, value: &Value) -> Option<Bounds> {
        let bounds = match &value.form {
            Form::Input(side, input) => {
                let ends = match side {
                    Side::Build if self.boxes => [Step::Build(2 * input), Step::Build(2 * input + 1)],
                    Side::Build => [Step::Build(*input); 2],
                    Side::Probe => [Step::Probe(*input); 2],
                };
                return Some(self.given(ends, value.kind));
            }
            Form::Literal(number) => {
                let known = self.literals.iter().position(|known| known.to_bits() == number.to_bits());
                let literal = known.unwrap_or(self.literals.len());
                self.literals.extend(known.is_none().then_some(number));
                return is_regular(*number).then(|| self.given([Step::Literal(literal); 2], value.kind));
            }
            Form::Cast(from) => {
                let bounds = self.bounds(from)?;
                if matches!(from.kind, Kind::Exact { .. }) { self.blur(bounds, EXACT) } else { bounds }
            }
            Form::Call(function, argument) => {
                let argument = self.bounds(argument)?;
                self.call(*function, argument, value.kind)
            }
            Form::Binary(operator, operands) => {
                let operands = [self.bounds(&operands[0])?, self.bounds(&operands[1])?];
                self.operate(*operator, operands, value.kind)
            }
        };
        (bounds.size <= MOST_SIZE).then(|| self.fit(bounds, value.kind))
    }

    fn given(&mut self, ends: [Step; 2], kind: Kind) -> Bounds {
        let [low, high] = ends.map(|end| self.steps.step(end));
        let bounds = Bounds { low, high, safe: None, size: INPUT_SIZE };
        if matches!(kind, Kind::Exact { .. }) { self.blur(bounds, EXACT) } else { bounds }
    }

    /// Rounds a result as its kind does. It is safe only if it fits.
    fn fit(&mut self, bounds: Bounds, kind: Kind) -> Bounds {
        let (bounds, above, below) = match kind {
            Kind::Float64 => return bounds,
            Kind::Float32 => (self.rising(Unary::Narrow, bounds), f64::from(f32::MIN), f64::from(f32::MAX)),
            Kind::Exact { above, below } => (self.blur(bounds, EXACT), above, below),
        };
        let bounds = self.only_above(bounds, above);
        Bounds { size: bounds.size.min(128), ..self.only_below(bounds, below) }
    }

    fn call(&mut self, function: Function, x: Bounds, kind: Kind) -> Bounds {
        let error = library_error(kind);
        let inexact = match function {
            Function::Negate => return self.falling(Unary::Negate, x),
            Function::Abs => return self.abs(x),
            Function::Floor => return self.rising(Unary::Floor, x),
            Function::Ceil => return self.rising(Unary::Ceil, x),
            Function::Sqrt => return self.sqrt(x),
            Function::Sin => return self.wave(Unary::Sin, x, error),
            Function::Cos => return self.wave(Unary::Cos, x, error),
            Function::Square => return self.square(x),
            Function::PowerTwo => self.square(x),
            Function::PowerHalf => self.sqrt(x),
            Function::Radians | Function::Degrees => {
                let by = self.constant(if function == Function::Radians { PI / 180.0 } else { 180.0 / PI });
                let [low, high] = [x.low, x.high].map(|end| self.binary(Binary::Multiply, end, by));
                Bounds { low, high, size: x.size + 6, ..x }
            }
            Function::Asin | Function::Acos => {
                let x = self.only_above(x, (-1f64).next_down());
                let x = Bounds { size: 2, ..self.only_below(x, 1f64.next_up()) };
                if function == Function::Asin { self.rising(Unary::Asin, x) } else { self.falling(Unary::Acos, x) }
            }
            Function::Atan => Bounds { size: 1, ..self.rising(Unary::Atan, x) },
            Function::Exp => {
                let x = self.only_below(x, 69.0);
                Bounds { size: 100, ..self.rising(Unary::Exp, x) }
            }
            Function::Ln => {
                let x = self.only_above(x, 0.0);
                Bounds { size: 10, ..self.rising(Unary::Ln, x) }
            }
        };
        self.blur(inexact, error)
    }

    fn operate(&mut self, operator: Operator, [a, b]: [Bounds; 2], kind: Kind) -> Bounds {
        let (op, b_low, b_high) = match operator {
            Operator::Add => (Binary::Add, b.low, b.high),
            Operator::Subtract => (Binary::Subtract, b.high, b.low),
            Operator::Least => (Binary::Min, b.low, b.high),
            Operator::Greatest => (Binary::Max, b.low, b.high),
            Operator::Multiply => return self.corners(Binary::Multiply, a, b, a.size + b.size),
            Operator::Divide if matches!(kind, Kind::Exact { .. }) => {
                let quotient = self.divide(a, b);
                let quotient = self.blur(quotient, EXACT);
                return self.rising(Unary::Trunc, quotient);
            }
            Operator::Divide => return self.divide(a, b),
            Operator::Atan2 => {
                let b = self.only_above(b, 0.0);
                let quotient = self.divide(a, b);
                // A quotient that overflows is still the right end of the scale.
                return self.call(Function::Atan, quotient, kind);
            }
        };
        let (low, high) = (self.binary(op, a.low, b_low), self.binary(op, a.high, b_high));
        Bounds { low, high, safe: self.both_safe(a, b), size: a.size.max(b.size) + 1 }
    }

    fn square(&mut self, x: Bounds) -> Bounds {
        let x = if x.low == x.high { x } else { self.abs(x) };
        let [low, high] = [x.low, x.high].map(|end| self.binary(Binary::Multiply, end, end));
        Bounds { low, high, size: 2 * x.size, ..x }
    }

    fn divide(&mut self, a: Bounds, b: Bounds) -> Bounds {
        let distance = self.abs(b);
        let safe = self.only_above(distance, 2f64.powi(-INPUT_SIZE)).safe;
        self.corners(Binary::Divide, a, Bounds { safe, ..b }, a.size + INPUT_SIZE)
    }

    fn corners(&mut self, op: Binary, a: Bounds, b: Bounds, size: i32) -> Bounds {
        let [w, x, y, z] =
            [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)].map(|(a, b)| self.binary(op, a, b));
        let [low, high] = [Binary::Min, Binary::Max].map(|pick| {
            let [first, second] = [(w, x), (y, z)].map(|(a, b)| self.binary(pick, a, b));
            self.binary(pick, first, second)
        });
        Bounds { low, high, safe: self.both_safe(a, b), size }
    }

    fn abs(&mut self, x: Bounds) -> Bounds {
        if x.low == x.high {
            return self.rising(Unary::Abs, x);
        }
        let (negated, zero) = (self.falling(Unary::Negate, x), self.constant(0.0));
        let nearest = self.binary(Binary::Max, x.low, negated.low);
        Bounds {
            low: self.binary(Binary::Max, nearest, zero),
            high: self.binary(Binary::Max, x.high, negated.high),
            ..x
        }
    }

    fn sqrt(&mut self, x: Bounds) -> Bounds {
        let x = self.only_above(x, 0f64.next_down());
        Bounds { size: x.size / 2 + 1, ..self.rising(Unary::Sqrt, x) }
    }

    /// A sine or cosine moves no further than its argument does.
    fn wave(&mut self, op: Unary, x: Bounds, Blur(error, _): Blur) -> Bounds {
        let (mut middle, mut reach) = (x.low, self.constant(2f64.powi(error)));
        if x.low != x.high {
            let (sum, half) = (self.binary(Binary::Add, x.low, x.high), self.constant(0.5));
            middle = self.binary(Binary::Multiply, sum, half);
            let [down, up] = [(middle, x.low), (x.high, middle)].map(|(a, b)| self.binary(Binary::Subtract, a, b));
            let radius = self.binary(Binary::Max, down, up);
            reach = self.binary(Binary::Add, radius, reach);
        }
        let value = self.steps.step(Step::Unary(op, middle));
        let [low, high] =
            [(Binary::Subtract, Binary::Max, -1.0), (Binary::Add, Binary::Min, 1.0)].map(|(by, clamp, end)| {
                let (moved, end) = (self.binary(by, value, reach), self.constant(end));
                self.binary(clamp, moved, end)
            });
        Bounds { low, high, size: 1, ..x }
    }

    fn blur(&mut self, x: Bounds, Blur(relative, absolute): Blur) -> Bounds {
        let [relative, absolute] = [relative, absolute].map(|power| self.constant(2f64.powi(power)));
        let [low, high] = [(Binary::Subtract, x.low), (Binary::Add, x.high)].map(|(by, end)| {
            let distance = self.steps.step(Step::Unary(Unary::Abs, end));
            let error = self.binary(Binary::Multiply, distance, relative);
            let error = self.binary(Binary::Add, error, absolute);
            self.binary(by, end, error)
        });
        Bounds { low, high, size: x.size + 1, ..x }
    }

    fn rising(&mut self, op: Unary, x: Bounds) -> Bounds {
        let [low, high] = [x.low, x.high].map(|end| self.steps.step(Step::Unary(op, end)));
        Bounds { low, high, ..x }
    }

    fn falling(&mut self, op: Unary, x: Bounds) -> Bounds {
        self.rising(op, Bounds { low: x.high, high: x.low, ..x })
    }

    fn only_above(&mut self, x: Bounds, limit: f64) -> Bounds {
        let limit = self.constant(limit);
        let safe = Some(self.binary(Binary::Above, x.low, limit));
        Bounds { safe: self.both_safe(x, Bounds { safe, ..x }), ..x }
    }

    fn only_below(&mut self, x: Bounds, limit: f64) -> Bounds {
        let limit = self.constant(limit);
        let safe = Some(self.binary(Binary::Above, limit, x.high));
        Bounds { safe: self.both_safe(x, Bounds { safe, ..x }), ..x }
    }

    fn both_safe(&mut self, a: Bounds, b: Bounds) -> Option<Id> {
        self.fold(Binary::And, a.safe.into_iter().chain(b.safe))
    }

    fn fold(&mut self, op: Binary, ids: impl IntoIterator<Item = Id>) -> Option<Id> {
        ids.into_iter().reduce(|a, b| self.binary(op, a, b))
    }

    fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.steps.step(Step::Binary(op, a, b))
    }

    fn constant(&mut self, value: f64) -> Id {
        self.steps.step(Step::Constant(value.to_bits()))
    }
}

fn library_error(kind: Kind) -> Blur {
    if kind == Kind::Float32 { SINGLE } else { DOUBLE }
}

/// False for NaN too.
pub(super) fn is_regular(number: f64) -> bool {
    number.abs() < (1u128 << INPUT_SIZE) as f64
}
