//! Refuses, before planning, what DataFusion would take minutes over or would silently ignore.

use std::ops::ControlFlow;

use datafusion::{
    common::{not_impl_err, plan_err},
    error::Result,
    logical_expr::LogicalPlan,
    sql::{
        parser::{CopyToSource, Statement},
        sqlparser::ast::{Expr, TableFactor, Visit, Visitor},
    },
};

/// A chain such as `a + b + c` nests once for each term, and planning time grows with its square.
const MOST_EXPRESSION_DEPTH: usize = 1000;
/// Of operators on top of one another. The planner's passes recurse this deep.
const MOST_PLAN_DEPTH: usize = 500;

pub(super) fn screen_statement(statement: &Statement) -> Result<()> {
    let screened = match statement {
        Statement::Statement(statement) => statement.visit(&mut Screen::default()),
        Statement::CopyTo(copy) if let CopyToSource::Query(query) = &copy.source => query.visit(&mut Screen::default()),
        Statement::Explain(explain) => return screen_statement(&explain.statement),
        _ => ControlFlow::Continue(()),
    };
    screened.break_value().unwrap_or(Ok(()))
}

pub(super) fn screen_plan(plan: &LogicalPlan) -> Result<()> {
    fn is_deeper_than(plan: &LogicalPlan, depth: usize) -> bool {
        depth == 0 || plan.inputs().into_iter().any(|input| is_deeper_than(input, depth - 1))
    }
    if is_deeper_than(plan, MOST_PLAN_DEPTH) {
        plan_err!("the query nests more than {MOST_PLAN_DEPTH} operators")
    } else {
        Ok(())
    }
}

#[derive(Default)]
struct Screen {
    depth: usize,
}

impl Visitor for Screen {
    type Break = Result<()>;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Self::Break> {
        self.depth += 1;
        if self.depth > MOST_EXPRESSION_DEPTH {
            return ControlFlow::Break(plan_err!(
                "an expression nests or chains more than {MOST_EXPRESSION_DEPTH} operators"
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                ControlFlow::Break(not_impl_err!("TABLESAMPLE; use WHERE random() < 0.1"))
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
