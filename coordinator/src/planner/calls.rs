//! Finds the calls of shipped functions in a plan, and says what they cost and give.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        DFSchema,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Expr, ExprSchemable, LogicalPlan, WindowFunctionDefinition},
};
use gleaner_functions::{Definition, GpuUse};
use gleaner_operators::function::{shipped_aggregate, shipped_scalar};
use gleaner_protocol::{Ability, FunctionUse};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    estimate::{ColumnEstimate, Estimate, SELECTIVITY},
    leaf::Leaf,
};
use crate::scheduler::Needs;

/// For a row and for each of its bytes, of a function that could not be sampled.
const GUESSED_WORK: [f64; 2] = [1e-6, 2e-9];
/// In reference cores, until the agent has been measured.
const GUESSED_GPU_RATE: f64 = 30.0;

/// What is known of one version of a function, for each row. Stored as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub work: f64,
    pub bytes_in: f64,
    pub bytes_out: f64,
    /// The share of rows for which it is true.
    pub passed: f64,
    /// How many rows this comes from.
    pub rows: u64,
}

impl Measure {
    /// `thread_rate` is that of the threads that made the calls.
    pub fn of(used: &FunctionUse, thread_rate: f64) -> Option<Self> {
        let each = |total: f64| total / used.rows as f64;
        (used.rows > 0).then(|| Self {
            work: each(used.seconds * thread_rate),
            bytes_in: each(used.bytes_in.0 as f64),
            bytes_out: each(used.bytes_out.0 as f64),
            passed: (used.passed as f64 + 0.5) / (used.rows as f64 + 1.0),
            rows: used.rows,
        })
    }

    /// A run counts by its rows, but the past never for more than the latest large run.
    pub fn then(self, next: Self) -> Self {
        const REMEMBERED_ROWS: u64 = 1000;
        let past = self.rows.min(next.rows.max(REMEMBERED_ROWS));
        let mix = |old: f64, new: f64| (old * past as f64 + new * next.rows as f64) / (past + next.rows) as f64;
        Self {
            work: mix(self.work, next.work),
            bytes_in: mix(self.bytes_in, next.bytes_in),
            bytes_out: mix(self.bytes_out, next.bytes_out),
            passed: mix(self.passed, next.passed),
            rows: past + next.rows,
        }
    }
}

/// The measures of one query's functions, by name. Every estimate in the query shares them.
pub(super) type Measures = Arc<Mutex<HashMap<String, Measure>>>;

/// The function and its arguments, if `expr` is itself a call.
pub(super) fn as_call(expr: &Expr) -> Option<(&Definition, &[Expr])> {
    match expr {
        Expr::ScalarFunction(call) => Some((shipped_scalar(&call.func)?, &call.args)),
        Expr::AggregateFunction(call) => Some((shipped_aggregate(&call.func)?, &call.params.args)),
        Expr::WindowFunction(call) if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun => {
            Some((shipped_aggregate(function)?, &call.params.args))
        }
        _ => None,
    }
}

pub(crate) fn has_call(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(as_call(expr).is_some())).unwrap_or(false)
}

/// Those in the node's own expressions.
pub(super) fn calls_in(node: &LogicalPlan) -> Vec<Expr> {
    let mut calls = Leaf::of(node).map(|leaf| leaf.merged.clone()).unwrap_or_default();
    _ = node.apply_expressions(|expr| {
        expr.apply(|expr| {
            calls.extend(as_call(expr).map(|_| expr.clone()));
            Ok(TreeNodeRecursion::Continue)
        })
    });
    calls
}

pub(super) fn functions_in(node: &LogicalPlan) -> Vec<Definition> {
    calls_in(node).iter().filter_map(as_call).map(|(function, _)| function.clone()).collect()
}

/// Each function that the plan calls, in order of name.
pub(super) fn functions_under(plan: &LogicalPlan) -> Vec<Definition> {
    let mut functions = functions_in(plan);
    functions.extend(plan.inputs().into_iter().flat_map(functions_under));
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    functions.dedup_by(|a, b| a.name == b.name);
    functions
}

/// Adds what an agent needs to run these functions.
pub(super) fn add_needs(needs: &mut Needs, functions: &[Definition]) {
    for function in functions {
        needs.abilities.extend(function.is_python().then_some(Ability::Python));
        needs.abilities.extend((function.gpu == GpuUse::Require).then_some(Ability::Gpu));
        needs.memory = needs.memory.max(function.memory);
        if function.gpu != GpuUse::No {
            needs.gpu_rate = GUESSED_GPU_RATE;
        }
    }
    needs.abilities.sort();
    needs.abilities.dedup();
    if !functions.is_empty() {
        needs.speciality = Some(functions.iter().map(|function| &*function.name).collect::<Vec<_>>().join(", "));
    }
}

impl Estimate {
    fn measure(&self, function: &Definition) -> Option<Measure> {
        self.measures.as_ref()?.lock().get(&function.name).copied()
    }

    /// The bytes of one value of `expr`, over these rows.
    pub(super) fn width(&self, expr: &Expr, schema: &DFSchema) -> f64 {
        if let Some(column) = super::columns::position(expr, schema) {
            return self.columns[column].width;
        }
        if let Expr::Alias(alias) = expr {
            return self.width(&alias.expr, schema);
        }
        let kind = expr.get_type(schema).unwrap_or(DataType::Null);
        let usual = ColumnEstimate::unknown(&kind, 0.0).width;
        if kind.is_primitive() || kind == DataType::Boolean {
            return usual;
        }
        if let Some((function, arguments)) = as_call(expr)
            && let Some(measure) = self.measure(function).filter(|_| matches!(expr, Expr::ScalarFunction(_)))
        {
            return measure.bytes_out * self.size_against(&measure, arguments, schema);
        }
        let mut widest = usual;
        _ = expr.apply_children(|part| {
            widest = widest.max(self.width(part, schema));
            Ok(TreeNodeRecursion::Continue)
        });
        widest
    }

    /// How much larger these arguments are than those measured. Small values differ by how they
    /// are stored more than by what they hold.
    fn size_against(&self, measure: &Measure, arguments: &[Expr], schema: &DFSchema) -> f64 {
        const SMALL_BYTES: f64 = 256.0;
        let bytes: f64 = arguments.iter().map(|argument| self.width(argument, schema)).sum();
        bytes.max(SMALL_BYTES) / measure.bytes_in.max(SMALL_BYTES)
    }

    /// Of the calls in `expr`, for one of these rows.
    pub(super) fn call_work(&self, expr: &Expr, schema: &DFSchema) -> f64 {
        let mut work = 0.0;
        _ = expr.apply(|expr| {
            work += as_call(expr).map_or(0.0, |call| self.own_work(call, schema));
            Ok(TreeNodeRecursion::Continue)
        });
        work
    }

    fn own_work(&self, (function, arguments): (&Definition, &[Expr]), schema: &DFSchema) -> f64 {
        match self.measure(function) {
            Some(measure) => measure.work * self.size_against(&measure, arguments, schema),
            None => GUESSED_WORK[0] + GUESSED_WORK[1] * arguments.iter().map(|a| self.width(a, schema)).sum::<f64>(),
        }
    }

    /// Of the calls in a node, for one of these rows, which are named by `schema`.
    pub(super) fn node_call_work(&self, node: &LogicalPlan, schema: &DFSchema) -> f64 {
        calls_in(node).iter().filter_map(as_call).map(|call| self.own_work(call, schema)).sum()
    }

    /// The share of rows that pass a predicate.
    pub(super) fn passing(&self, predicate: &Expr) -> f64 {
        match predicate {
            Expr::Not(inner) if as_call(inner).is_some() => 1.0 - self.passing(inner),
            _ => as_call(predicate).and_then(|(function, _)| self.measure(function)).map_or(SELECTIVITY, |m| m.passed),
        }
    }
}
