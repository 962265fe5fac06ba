//! Refuses, before planning, what DataFusion would take minutes over or would silently ignore.

use std::{collections::HashMap, ops::ControlFlow};

use datafusion::{
    common::{not_impl_datafusion_err, plan_datafusion_err},
    error::{DataFusionError, Result},
    logical_expr::LogicalPlan,
    sql::sqlparser::ast::{Expr, ObjectName, Query, SetExpr, TableFactor, VisitorMut},
};

/// A chain such as `a + b + c` nests once for each term, and planning time grows with its square.
const MOST_EXPRESSION_DEPTH: usize = 1000;
/// Of operators on top of one another. The planner's passes recurse this deep.
const MOST_PLAN_DEPTH: usize = 500;
/// With each `WITH` query written out where it is used, which can double them at every step.
const MOST_TABLES: usize = 10_000;

pub(super) fn screen_plan(plan: &LogicalPlan) -> Result<()> {
    fn is_deeper_than(plan: &LogicalPlan, depth: usize) -> bool {
        depth == 0 || plan.inputs().into_iter().any(|input| is_deeper_than(input, depth - 1))
    }
    if is_deeper_than(plan, MOST_PLAN_DEPTH) { Err(too_deep()) } else { Ok(()) }
}

fn too_deep() -> DataFusionError {
    plan_datafusion_err!("the query nests more than {MOST_PLAN_DEPTH} operators")
}

/// Each `UNION` and each join lies on top of the one before.
fn stacks_more_than(body: &SetExpr, depth: usize) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            depth == 0 || [left, right].iter().any(|side| stacks_more_than(side, depth - 1))
        }
        SetExpr::Select(select) => select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>() > depth,
        _ => false,
    }
}

#[derive(Default)]
pub(super) struct Screen {
    depth: usize,
    tables: usize,
    /// What `tables` was when each open query began.
    open: Vec<usize>,
    /// The name of each `WITH` query, and how many tables each name stands for.
    names: HashMap<*const Query, String>,
    sizes: HashMap<String, usize>,
}

impl VisitorMut for Screen {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.open.push(self.tables);
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(named.map(|named| (&raw const *named.query, named.alias.name.value.to_lowercase())));
        if stacks_more_than(&query.body, MOST_PLAN_DEPTH) {
            ControlFlow::Break(too_deep())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let Some((before, name)) = self.open.pop().zip(self.names.remove(&std::ptr::from_ref(query))) {
            self.sizes.insert(name, (std::mem::replace(&mut self.tables, before) - before).max(1));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Self::Break> {
        let name = name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
        self.tables += name.and_then(|name| self.sizes.get(&name)).unwrap_or(&1);
        if self.tables > MOST_TABLES {
            return ControlFlow::Break(plan_datafusion_err!("the query reads tables more than {MOST_TABLES} times"));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Self::Break> {
        self.depth += 1;
        if self.depth > MOST_EXPRESSION_DEPTH {
            return ControlFlow::Break(plan_datafusion_err!(
                "an expression nests or chains more than {MOST_EXPRESSION_DEPTH} operators"
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                ControlFlow::Break(not_impl_datafusion_err!("TABLESAMPLE; use WHERE random() < 0.1"))
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
