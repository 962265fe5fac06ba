//! The part of a SQL predicate that kernels understand.

use arrow::{
    array::{Array, AsArray, Float64Array},
    compute::cast,
    datatypes::DataType,
    error::ArrowError,
};

use crate::Side;

/// Holds wherever the predicate does. So `<` is written as `AtMost`, and a `NOT` is pushed inward.
#[derive(Clone, Debug)]
pub enum Condition {
    AtMost(Value, Value),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub kind: Kind,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// By its position among that side's inputs.
    Input(Side, usize),
    Literal(f64),
    /// To a float, or to an exact kind with no fewer decimal places.
    Cast(Box<Value>),
    Call(Function, Box<Value>),
    Binary(Operator, Box<[Value; 2]>),
}

/// How SQL rounds a value and when it overflows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Float64,
    Float32,
    /// An integer, a decimal or a time. Values strictly between the two have not overflowed.
    Exact {
        above: f64,
        below: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Negate,
    Abs,
    Floor,
    Ceil,
    Sqrt,
    /// `x * x`.
    Square,
    /// `power(x, 2)`, which need not round as `x * x` does.
    PowerTwo,
    PowerHalf,
    Radians,
    Degrees,
    Sin,
    Cos,
    Asin,
    Acos,
    Atan,
    Exp,
    Ln,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Of floats or of integers.
    Divide,
    Least,
    Greatest,
    Atan2,
}

impl Kind {
    pub fn of(kind: &DataType) -> Option<Self> {
        use DataType::{Date32, Date64, Decimal128, Duration, Float32, Float64, Time64, Timestamp};
        let bits = 8 * kind.primitive_width()? as i32;
        let within = |limit: f64| Self::Exact { above: -limit, below: limit };
        Some(match kind {
            Float64 => Self::Float64,
            Float32 => Self::Float32,
            Date32 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => within(2f64.powi(bits - 1)),
            &Decimal128(precision, scale @ 0..) => within(0.99 * 10f64.powi(i32::from(precision) - i32::from(scale))),
            _ if kind.is_signed_integer() => within(2f64.powi(bits - 1)),
            _ if kind.is_unsigned_integer() => Self::Exact { above: -1.0, below: 2f64.powi(bits) },
            _ => return None,
        })
    }
}

impl Value {
    /// `values` holds one that is not NULL.
    pub fn literal(values: &dyn Array) -> Option<Self> {
        let kind = Kind::of(values.data_type())?;
        Some(Self { kind, form: Form::Literal(numbers(values).ok()?.iter().next()??) })
    }

    fn is_null(&self, null: &impl Fn(Side, usize) -> bool) -> bool {
        match &self.form {
            Form::Input(side, input) => null(*side, *input),
            Form::Literal(_) => false,
            Form::Cast(value) | Form::Call(_, value) => value.is_null(null),
            Form::Binary(Operator::Least | Operator::Greatest, values) => values.iter().all(|v| v.is_null(null)),
            Form::Binary(_, values) => values.iter().any(|value| value.is_null(null)),
        }
    }
}

impl Condition {
    /// Whether it cannot hold when those inputs are NULL, whatever the others are.
    pub(super) fn fails_on(&self, null: &impl Fn(Side, usize) -> bool) -> bool {
        match self {
            Self::AtMost(low, high) => low.is_null(null) || high.is_null(null),
            Self::All(conditions) => conditions.iter().any(|condition| condition.fails_on(null)),
            Self::Any(conditions) => conditions.iter().all(|condition| condition.fails_on(null)),
        }
    }
}

/// Values of any [`Kind`], to within a few roundings.
pub(super) fn numbers(values: &dyn Array) -> Result<Float64Array, ArrowError> {
    let floats = match values.data_type().is_temporal() {
        true => cast(&cast(values, &DataType::Int64)?, &DataType::Float64),
        false => cast(values, &DataType::Float64),
    };
    Ok(floats?.as_primitive().clone())
}
