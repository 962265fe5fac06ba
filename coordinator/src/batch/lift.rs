//! Takes literals out of a query's syntax tree, and puts parameters of exactly their types in their place.
//!
//! While DataFusion plans and types the query, a parameter is a call of a function with no arguments.
//! It then becomes a placeholder, which the optimiser moves about as it would a literal but cannot fold.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use arrow::datatypes::{DataType, Field};
use datafusion::{
    common::{
        DFSchema, ScalarValue, internal_err, not_impl_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    execution::{FunctionRegistry, SessionState},
    logical_expr::{
        Expr, LogicalPlan, ScalarUDF, Signature, SimpleScalarUDF, Volatility, expr::Placeholder,
        expr_rewriter::NamePreserver,
    },
    sql::sqlparser::{
        ast::{self, CastKind, Value, ValueWithSpan, Visit, VisitMut, Visitor, VisitorMut},
        dialect::GenericDialect,
        parser::Parser,
        tokenizer::{Location, Token},
    },
};

use super::parameters::{has_parameter, is_constant};

/// Their types and their plans do not depend on whether an argument is a literal, or on which.
const PLAIN_FUNCTIONS: [&str; 31] = [
    "abs",
    "avg",
    "btrim",
    "coalesce",
    "concat",
    "contains",
    "cos",
    "count",
    "ends_with",
    "exp",
    "greatest",
    "least",
    "left",
    "ln",
    "lower",
    "make_date",
    "max",
    "min",
    "nullif",
    "nvl",
    "regexp_like",
    "replace",
    "right",
    "sin",
    "sqrt",
    "starts_with",
    "strpos",
    "substr",
    "sum",
    "to_date",
    "upper",
];

/// The literal, if `expr` is nothing but one.
fn literal(expr: &mut ast::Expr) -> Option<&mut ValueWithSpan> {
    match expr {
        ast::Expr::Value(value) => Some(value),
        ast::Expr::TypedString(typed) => Some(&mut typed.value),
        ast::Expr::Interval(interval) if matches!(*interval.value, ast::Expr::Value(_)) => literal(&mut interval.value),
        _ => None,
    }
}

/// The literals that a parameter could stand for, each by its place.
#[derive(Default)]
pub(super) struct Sites {
    found: HashMap<Location, ast::Expr>,
    limits: Vec<Location>,
}

impl Sites {
    pub(super) fn of(statement: &ast::Statement) -> Self {
        let mut sites = Self::default();
        _ = statement.visit(&mut sites);
        sites.found.retain(|place, _| !sites.limits.contains(place));
        sites
    }

    /// What `token` would be at `place`.
    pub(super) fn value(&self, place: Location, token: &Token, session: &SessionState) -> Option<ScalarValue> {
        let mut expr = self.found.get(&place)?.clone();
        literal(&mut expr)?.value = match token {
            Token::Number(digits, is_long) => Value::Number(digits.clone(), *is_long),
            Token::SingleQuotedString(text) => Value::SingleQuotedString(text.clone()),
            _ => return None,
        };
        let expr = if let ast::Expr::TypedString(typed) = expr { ast::Expr::Value(typed.value) } else { expr };
        let expr = ast::ExprWithAlias { expr, alias: None };
        match session.create_logical_expr_from_sql_expr(expr, &DFSchema::empty()) {
            Ok(Expr::Literal(value, None)) => Some(value),
            _ => None,
        }
    }
}

impl Visitor for Sites {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        ast::visit_expressions(&query.limit_clause, |expr| {
            self.limits.extend(literal(&mut expr.clone()).map(|value| value.span.start));
            ControlFlow::Continue(())
        })
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        if matches!(expr, ast::Expr::Value(_) | ast::Expr::TypedString(_) | ast::Expr::Interval(_))
            && let Some(place) = literal(&mut expr.clone()).map(|value| value.span.start)
        {
            self.found.entry(place).or_insert_with(|| expr.clone());
        }
        ControlFlow::Continue(())
    }
}

struct Lifter(HashMap<Location, ast::Expr>);

impl VisitorMut for Lifter {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if let Some(call) = literal(expr).and_then(|value| self.0.remove(&value.span.start)) {
            *expr = match expr {
                ast::Expr::TypedString(typed) => {
                    let (data_type, expr) = (typed.data_type.clone(), Box::new(call));
                    ast::Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None }
                }
                _ => call,
            };
        }
        ControlFlow::Continue(())
    }
}

/// Puts the named parameter at each place, and has `session` know it.
pub(super) fn lift(
    statement: &mut ast::Statement,
    parameters: &[(Location, String, DataType)],
    session: &mut SessionState,
) -> Result<()> {
    let mut calls = HashMap::new();
    for (place, name, kind) in parameters {
        let (signature, body) = (Signature::nullary(Volatility::Immutable), |_: &_| internal_err!("a parameter ran"));
        let function = SimpleScalarUDF::new_with_signature(name, signature, kind.clone(), Arc::new(body));
        session.register_udf(Arc::new(ScalarUDF::from(function)))?;
        calls.insert(*place, Parser::new(&GenericDialect).try_with_sql(&format!("\"{name}\"()"))?.parse_expr()?);
    }
    let mut lifter = Lifter(calls);
    _ = VisitMut::visit(statement, &mut lifter);
    if lifter.0.is_empty() { Ok(()) } else { internal_err!("a literal was not found again") }
}

pub(super) fn placeholder(name: &str, kind: DataType) -> Expr {
    Expr::Placeholder(Placeholder::new_with_field(name.to_owned(), Some(Field::new("", kind, true).into())))
}

/// Turns the calls that [`lift`] made into placeholders, unless one is where a literal means more than its value.
pub(super) fn into_placeholders(plan: LogicalPlan, kinds: &HashMap<String, DataType>) -> Result<LogicalPlan> {
    let is_varying = |expr: &Expr| is_constant(expr) && has_parameter(expr);
    let replace = |expr: Expr| {
        let (name, arguments) = match &expr {
            Expr::ScalarFunction(call) if let Some(kind) = kinds.get(call.name()) => {
                return Ok(Transformed::yes(placeholder(call.name(), kind.clone())));
            }
            Expr::Placeholder(_) => return not_impl_err!("it has a placeholder"),
            Expr::ScalarFunction(call) => (call.name(), &call.args[..]),
            Expr::AggregateFunction(call) => (call.func.name(), &call.params.args[..]),
            Expr::WindowFunction(call) => (call.fun.name(), &call.params.args[..]),
            _ => ("", &[][..]),
        };
        if arguments.iter().any(is_varying) && !PLAIN_FUNCTIONS.contains(&name) {
            return not_impl_err!("a literal that varies is an argument of {name}");
        }
        Ok(Transformed::no(expr))
    };
    let plan = replace_expressions(plan, |expr| expr.transform_up(replace))?;
    plan.apply_with_subqueries(|node| {
        let is_by_position = match node {
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().any(is_varying),
            LogicalPlan::Sort(_) | LogicalPlan::Distinct(_) => node.expressions().iter().any(is_varying),
            _ => false,
        };
        if is_by_position {
            not_impl_err!("it groups or sorts by a literal that varies")
        } else {
            Ok(TreeNodeRecursion::Continue)
        }
    })?;
    Ok(plan)
}

/// In every node and subquery, keeping the names of columns.
pub(crate) fn replace_expressions(
    plan: LogicalPlan,
    replace: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let replaced = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(replace(expr)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(replaced?.data)
}
