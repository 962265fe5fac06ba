//! Turns a predicate with parameters into a rule: an index where its form allows, and otherwise the
//! predicate itself, once for each distinct set of values.

use arrow::{
    array::{ArrayRef, AsArray},
    compute::cast,
    datatypes::DataType,
};
use datafusion::{
    common::{DFSchema, ScalarValue, not_impl_err},
    error::Result,
    logical_expr::{BinaryExpr, Expr, ExprSchemable, Like, Operator, binary_expr, expr::InList, lit},
    logical_expr_common::casts::try_cast_literal_to_type,
};
use gleaner_operators::shared::{Patterns, QuerySet, Rungs, keys};

use super::rule::Rule;
use crate::batch::parameters::{Parameters, has_parameter, is_constant, replace_constants};

/// DataFusion prunes by no longer a list.
const MOST_LISTED: usize = 20;
/// Each takes two sets, which every unit decodes.
const MOST_CONSTANTS: usize = 32 << 10;

pub(super) struct Index<'a> {
    pub(super) parameters: &'a Parameters<'a>,
    pub(super) schema: &'a DFSchema,
}

/// `value <operator> constant`.
struct Comparison {
    value: Expr,
    operator: Operator,
    constants: ArrayRef,
}

impl Index<'_> {
    pub(super) fn rule(&self, predicate: &Expr) -> Result<Rule> {
        let members = &self.parameters.members;
        let each = |parts: Vec<Expr>| parts.iter().map(|part| self.rule(part)).collect::<Result<Vec<_>>>();
        let indexed = match predicate {
            _ if !has_parameter(predicate) => Some(Rule::Flag(predicate.clone(), members.clone())),
            _ if is_constant(predicate) => {
                let passed = cast(&self.parameters.evaluate(predicate)?, &DataType::Boolean)?;
                let passed: Vec<_> = passed.as_boolean().iter().collect();
                Some(Rule::Always(members.of(members.iter().filter(|&query| passed[query] == Some(true)))))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let sides = each(vec![*left.clone(), *right.clone()])?;
                if *op == Operator::And { Rule::all(sides) } else { Rule::any(sides) }
            }
            Expr::InList(InList { expr: value, list, negated }) if !has_parameter(value) => {
                let (own, common): (Vec<_>, Vec<_>) = list.iter().cloned().partition(has_parameter);
                if own.len() * members.count() > MOST_CONSTANTS {
                    return not_impl_err!("its lists hold more than {MOST_CONSTANTS} values in all");
                }
                let operator = if *negated { Operator::NotEq } else { Operator::Eq };
                let own = own.into_iter().map(|item| binary_expr(*value.clone(), operator, item));
                let common = (!common.is_empty()).then(|| value.clone().in_list(common, *negated));
                let parts = each(own.chain(common).collect())?;
                if *negated { Rule::all(parts) } else { Rule::any(parts) }
            }
            Expr::Like(like) => self.patterns(like)?,
            _ => self.ladder(predicate)?,
        };
        indexed.map_or_else(|| self.one_by_one(predicate), Ok)
    }

    fn ladder(&self, predicate: &Expr) -> Result<Option<Rule>> {
        let Some(Comparison { value, operator, constants }) = self.comparison(predicate)? else { return Ok(None) };
        let rungs = keys(&constants)?.and_then(|keys| Rungs::compare(operator, &keys, &self.parameters.members));
        Ok(rungs.map(|rungs| Rule::Ladder(value, rungs)))
    }

    fn patterns(&self, like: &Like) -> Result<Option<Rule>> {
        let Like { negated, expr: text, pattern, escape_char: None, case_insensitive: false } = like else {
            return Ok(None);
        };
        if has_parameter(text) || !is_constant(pattern) || !text.get_type(self.schema)?.is_string() {
            return Ok(None);
        }
        let patterns = cast(&self.parameters.evaluate(pattern)?, &DataType::Utf8)?;
        let patterns: Vec<_> = patterns.as_string::<i32>().iter().collect();
        let patterns = Patterns::new(&patterns, &self.parameters.members, *negated).map(Box::new);
        Ok(patterns.map(|patterns| Rule::Patterns { text: *text.clone(), patterns, negated: *negated }))
    }

    fn one_by_one(&self, predicate: &Expr) -> Result<Rule> {
        let mut constants = Vec::new();
        self.parameters.bind(predicate.clone(), |values| {
            constants.push(values);
            Ok(lit(true))
        })?;
        let flag = |class: QuerySet| {
            let (query, mut constants) = (class.iter().next().unwrap_or_default(), constants.iter());
            let own = replace_constants(predicate.clone(), |constant| match constants.next() {
                Some(values) => ScalarValue::try_from_array(values, query).map(lit),
                None => Ok(constant),
            });
            Ok(Rule::Flag(own?, class))
        };
        let classes = self.parameters.classes(std::slice::from_ref(predicate))?;
        classes.into_iter().map(flag).collect::<Result<_>>().map(Rule::Any)
    }

    fn comparison(&self, predicate: &Expr) -> Result<Option<Comparison>> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else { return Ok(None) };
        let (value, operator, constant) = match op.swap() {
            Some(swapped) if is_constant(left) => (right, swapped, left),
            _ => (left, *op, right),
        };
        if has_parameter(value) || !is_constant(constant) {
            return Ok(None);
        }
        let constants = self.parameters.evaluate(constant)?;
        if value.get_type(self.schema)? != *constants.data_type() {
            return Ok(None);
        }
        let narrowed = match &**value {
            Expr::Cast(widened) => narrow(&constants, &widened.expr.get_type(self.schema)?).zip(Some(&widened.expr)),
            _ => None,
        };
        let (constants, value) = narrowed.unwrap_or((constants, value));
        Ok(Some(Comparison { value: *value.clone(), operator, constants }))
    }

    /// Predicates with no parameter that hold wherever this one holds for any query. They prune splits.
    pub(super) fn hull(&self, predicate: &Expr) -> Result<Vec<Expr>> {
        let alternatives = match predicate {
            Expr::InList(list) if !list.negated => {
                list.list.iter().map(|x| Expr::eq(*list.expr.clone(), x.clone())).collect()
            }
            _ => vec![predicate.clone()],
        };
        let (mut tested, mut values) = (None, Vec::new());
        for alternative in &alternatives {
            let Some(Comparison { value: value @ Expr::Column(_), operator, constants }) =
                self.comparison(alternative)?
            else {
                return Ok(Vec::new());
            };
            if keys(&constants)?.is_none() {
                return Ok(Vec::new());
            }
            for query in self.parameters.members.iter().filter(|&query| constants.is_valid(query)) {
                values.push(ScalarValue::try_from_array(&constants, query)?);
            }
            tested = Some((value, operator));
        }
        values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        values.dedup();
        let (Some((value, operator)), Some(least), Some(most)) = (tested, values.first(), values.last()) else {
            return Ok(Vec::new());
        };
        let bound = |operator, constant: &ScalarValue| binary_expr(value.clone(), operator, lit(constant.clone()));
        Ok(match operator {
            Operator::Gt | Operator::GtEq => vec![bound(operator, least)],
            Operator::Lt | Operator::LtEq => vec![bound(operator, most)],
            Operator::Eq if values.len() > MOST_LISTED => {
                vec![bound(Operator::GtEq, least), bound(Operator::LtEq, most)]
            }
            Operator::Eq => vec![value.clone().in_list(values.iter().cloned().map(lit).collect(), false)],
            _ => Vec::new(),
        })
    }
}

/// The same constants as `kind`, if casting from that to their own type loses nothing.
fn narrow(constants: &ArrayRef, kind: &DataType) -> Option<ArrayRef> {
    let digits = |kind: &DataType| match *kind {
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((i16::from(precision) - i16::from(scale), scale)),
        _ => None,
    };
    let (from, to) = (digits(kind)?, digits(constants.data_type())?);
    let narrowed = |query| try_cast_literal_to_type(&ScalarValue::try_from_array(constants, query).ok()?, kind);
    let narrowed = (from.0 <= to.0 && from.1 <= to.1).then(|| (0..constants.len()).map(narrowed))?;
    ScalarValue::iter_to_array(narrowed.collect::<Option<Vec<_>>>()?).ok()
}
