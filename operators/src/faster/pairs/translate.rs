//! Translates as much of a predicate as kernels understand.

use arrow::datatypes::{DataType, Schema};
use datafusion::{
    common::ScalarValue,
    logical_expr::Operator as Sign,
    physical_expr::{
        ScalarFunctionExpr,
        expressions::{BinaryExpr, CastExpr, Column, Literal, NegativeExpr, NotExpr},
        utils::collect_columns,
    },
};
use gleaner_kernels::{Condition, Form, Function, Kind, Operator, Side, Value};

use super::Expr;

/// The side of each column.
pub(super) type Sides<'a> = &'a dyn Fn(usize) -> Side;

pub(super) struct Translator<'a> {
    schema: &'a Schema,
    /// In a join, whatever reads one side is an input. In a filter, only columns are.
    sides: Option<Sides<'a>>,
    inputs: [Vec<Expr>; 2],
}

pub(super) fn only_side(expr: &Expr, sides: Sides) -> Option<Side> {
    let mut read = collect_columns(expr).into_iter().map(|column| sides(column.index()));
    read.next().filter(|&first| read.all(|side| side == first))
}

pub(super) fn number(expr: &Expr) -> Option<f64> {
    if let &ScalarValue::Float64(number) = expr.downcast_ref::<Literal>()?.value() { number } else { None }
}

impl<'a> Translator<'a> {
    pub(super) fn new(schema: &'a Schema, sides: Option<Sides<'a>>) -> Self {
        Self { schema, sides, inputs: Default::default() }
    }

    /// A condition that holds wherever the predicate does, and each side's inputs to it.
    pub(super) fn translate(mut self, predicate: &Expr) -> Option<(Condition, [Vec<Expr>; 2])> {
        Some((self.condition(predicate, false)?, self.inputs))
    }

    fn condition(&mut self, expr: &Expr, negated: bool) -> Option<Condition> {
        let before = self.inputs.each_ref().map(Vec::len);
        let condition = self.try_condition(expr, negated);
        if condition.is_none() {
            self.inputs.iter_mut().zip(before).for_each(|(inputs, before)| inputs.truncate(before));
        }
        condition
    }

    fn try_condition(&mut self, expr: &Expr, negated: bool) -> Option<Condition> {
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.condition(not.arg(), !negated);
        }
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let (left, sign, right) = (binary.left(), *binary.op(), binary.right());
        if matches!(sign, Sign::And | Sign::Or) {
            let parts = [left, right].map(|part| self.condition(part, negated));
            return match (sign == Sign::And) != negated {
                true => {
                    parts.iter().any(Option::is_some).then(|| Condition::All(parts.into_iter().flatten().collect()))
                }
                false => parts.into_iter().collect::<Option<_>>().map(Condition::Any),
            };
        }
        if self.kind(left)? != self.kind(right)? {
            return None;
        }
        let (left, right) = (self.value(left)?, self.value(right)?);
        match if negated { sign.negate()? } else { sign } {
            Sign::Lt | Sign::LtEq => Some(Condition::AtMost(left, right)),
            Sign::Gt | Sign::GtEq => Some(Condition::AtMost(right, left)),
            Sign::Eq => Some(Condition::All(vec![
                Condition::AtMost(left.clone(), right.clone()),
                Condition::AtMost(right, left),
            ])),
            _ => None,
        }
    }

    fn kind(&self, expr: &Expr) -> Option<DataType> {
        expr.data_type(self.schema).ok()
    }

    fn value(&mut self, expr: &Expr) -> Option<Value> {
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            return Value::literal(&literal.value().to_array().ok()?);
        }
        let output = self.kind(expr)?;
        let kind = Kind::of(&output)?;
        let side = match self.sides {
            Some(sides) => only_side(expr, sides),
            None => expr.is::<Column>().then_some(Side::Probe),
        };
        let form = match side {
            Some(side) => {
                let inputs = &mut self.inputs[side as usize];
                let known = inputs.iter().position(|input| input == expr);
                inputs.extend(known.is_none().then(|| expr.clone()));
                Form::Input(side, known.unwrap_or(inputs.len() - 1))
            }
            None if output.is_numeric() => self.computed(expr, &output, kind)?,
            None => return None,
        };
        Some(Value { kind, form })
    }

    fn computed(&mut self, expr: &Expr, output: &DataType, kind: Kind) -> Option<Form> {
        let operands: Vec<_> = expr.children().into_iter().map(|child| self.kind(child)).collect::<Option<_>>()?;
        let binary = expr.downcast_ref::<BinaryExpr>();
        let is_days_apart = binary.is_some() && operands == [DataType::Date32, DataType::Date32];
        if !operands.iter().all(DataType::is_numeric) && !is_days_apart {
            return None;
        }
        if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let places = |kind: &DataType| if let &DataType::Decimal128(_, scale) = kind { scale } else { 0 };
            let rounds = operands[0].is_floating() || places(output) < places(&operands[0]);
            return (output.is_floating() || !rounds).then_some(Form::Cast(Box::new(self.value(cast.expr())?)));
        }
        if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            return self.call(Function::Negate, negative.arg());
        }
        let Some(binary) = binary else { return self.function(expr.downcast_ref()?, kind) };
        let operator = match binary.op() {
            Sign::Multiply if binary.left() == binary.right() => return self.call(Function::Square, binary.left()),
            Sign::Plus => Operator::Add,
            Sign::Minus => Operator::Subtract,
            Sign::Multiply => Operator::Multiply,
            Sign::Divide if output.is_floating() || output.is_integer() => Operator::Divide,
            _ => return None,
        };
        Some(Form::Binary(operator, Box::new([self.value(binary.left())?, self.value(binary.right())?])))
    }

    fn function(&mut self, call: &ScalarFunctionExpr, kind: Kind) -> Option<Form> {
        let function = match (call.name(), call.args()) {
            ("abs", [_]) => Function::Abs,
            ("least", values) => return self.fold(Operator::Least, values, kind),
            ("greatest", values) => return self.fold(Operator::Greatest, values, kind),
            _ if matches!(kind, Kind::Exact { .. }) => return None,
            ("atan2", values @ [_, _]) => return self.fold(Operator::Atan2, values, kind),
            ("power", [_, power]) if number(power) == Some(2.0) => Function::PowerTwo,
            ("power", [_, power]) if number(power) == Some(0.5) => Function::PowerHalf,
            ("floor", [_]) => Function::Floor,
            ("ceil", [_]) => Function::Ceil,
            ("sqrt", [_]) => Function::Sqrt,
            ("radians", [_]) => Function::Radians,
            ("degrees", [_]) => Function::Degrees,
            ("sin", [_]) => Function::Sin,
            ("cos", [_]) => Function::Cos,
            ("asin", [_]) => Function::Asin,
            ("acos", [_]) => Function::Acos,
            ("atan", [_]) => Function::Atan,
            ("exp", [_]) => Function::Exp,
            ("ln", [_]) => Function::Ln,
            _ => return None,
        };
        self.call(function, &call.args()[0])
    }

    fn call(&mut self, function: Function, argument: &Expr) -> Option<Form> {
        Some(Form::Call(function, Box::new(self.value(argument)?)))
    }

    fn fold(&mut self, operator: Operator, values: &[Expr], kind: Kind) -> Option<Form> {
        let values: Vec<_> = values.iter().map(|value| self.value(value)).collect::<Option<_>>()?;
        Some(values.into_iter().reduce(|a, b| Value { kind, form: Form::Binary(operator, Box::new([a, b])) })?.form)
    }
}
