//! Rewrites a template's plan into one ordinary plan for all its queries, in which each row is marked
//! with the set of those that it belongs to.
//!
//! Every column and table gets a new name of its own, so aliases and selections of columns cost no
//! node, and the planner still sees each run of joins whole.

mod aggregate;
mod index;
mod join;
mod order;
mod rule;
mod scan;
mod spread;

use std::{cell::Cell, collections::HashMap, sync::Arc};

use datafusion::{
    common::{
        Column, DFSchema, not_impl_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{
        Expr, Filter, LogicalPlan, Projection, Union,
        utils::{conjunction, split_conjunction},
    },
    optimizer::{
        Optimizer, common_subexpr_eliminate::CommonSubexprEliminate, optimize_projections::OptimizeProjections,
    },
};
use gleaner_operators::shared::QuerySet;

pub(super) use self::order::Wanted;
use self::{index::Index, rule::Rule};
use super::parameters::{Parameters, has_parameter, varies};
use crate::planner::Spooled;

/// What each step gave, and for which queries.
pub(super) type Steps = HashMap<String, (Arc<Spooled>, QuerySet)>;

/// The last column of the new plan is the set. Each query wants only some of its own rows.
pub(super) fn mark(
    plan: &LogicalPlan,
    parameters: &Parameters,
    steps: &Steps,
    is_result: bool,
) -> Result<(LogicalPlan, Wanted)> {
    let has_join = plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
    let (marker, mut wanted) = (Marker { parameters, steps, has_join, names: Cell::new(0) }, Wanted::default());
    let rows = if is_result { marker.in_order(plan, &mut wanted)? } else { marker.rows(plan)? };
    let names: Vec<_> = (0..=rows.columns.len()).map(|_| marker.name()).collect();
    let rules = vec![Arc::new(CommonSubexprEliminate::new()) as _, Arc::new(OptimizeProjections::new()) as _];
    let marked = Optimizer::with_rules(rules).optimize(marker.finish(rows, &names)?, parameters.session, |_, _| {})?;
    Ok((marked, wanted))
}

struct Marker<'a> {
    parameters: &'a Parameters<'a>,
    steps: &'a Steps,
    has_join: bool,
    names: Cell<usize>,
}

/// What a node of the template has become.
struct Rows {
    plan: LogicalPlan,
    /// For each of the node's columns, the one of `plan` that holds it.
    columns: Vec<Expr>,
    /// `None` if every row belongs to every query.
    rule: Option<Rule>,
}

/// An expression over `schema`, as one over `columns`.
fn translate(expr: &Expr, schema: &DFSchema, columns: &[Expr]) -> Result<Expr> {
    let translated = expr.clone().unalias_nested().data.transform_up(|expr| match &expr {
        Expr::Column(column) => Ok(Transformed::yes(columns[schema.index_of_column(column)?].clone())),
        _ => Ok(Transformed::no(expr)),
    });
    Ok(translated?.data)
}

fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}

impl Rows {
    /// `input` is the node that these rows stand for.
    fn translate<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, input: &LogicalPlan) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| translate(expr, input.schema(), &self.columns)).collect()
    }

    fn keep(&mut self, predicates: impl IntoIterator<Item = Expr>) -> Result<()> {
        if let Some(predicate) = conjunction(predicates) {
            self.plan = LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(std::mem::take(&mut self.plan)))?);
        }
        Ok(())
    }
}

impl Marker<'_> {
    fn members(&self) -> &QuerySet {
        &self.parameters.members
    }

    fn name(&self) -> String {
        format!("shared {}", self.names.replace(self.names.get() + 1))
    }

    fn rows(&self, node: &LogicalPlan) -> Result<Rows> {
        match node {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::SubqueryAlias(alias) => self.rows(&alias.input),
            LogicalPlan::Projection(projection) => self.projection(projection, self.rows(&projection.input)?),
            LogicalPlan::Filter(filter) => {
                let rows = self.rows(&filter.input)?;
                let predicates = rows.translate(split_conjunction(&filter.predicate), &filter.input)?;
                self.filter(rows, predicates)
            }
            LogicalPlan::Join(join) => self.join(join),
            _ if !varies(node) => {
                let renamed = all_columns(node).into_iter().map(|column| column.alias(self.name())).collect();
                let plan = project(node.clone(), renamed)?;
                Ok(Rows { columns: all_columns(&plan), plan, rule: None })
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => self.first_rows(node),
            LogicalPlan::Union(union) => {
                let names: Vec<_> = (0..=union.schema.fields().len()).map(|_| self.name()).collect();
                let inputs = union.inputs.iter().map(|input| self.finish(self.rows(input)?, &names).map(Arc::new));
                let plan = LogicalPlan::Union(Union::try_new(inputs.collect::<Result<_>>()?)?);
                let mut columns = all_columns(&plan);
                Ok(Rows { rule: columns.pop().map(Rule::Within), columns, plan })
            }
            _ => not_impl_err!("no rule shares {}", node.display()),
        }
    }

    fn projection(&self, projection: &Projection, mut rows: Rows) -> Result<Rows> {
        let exprs = rows.translate(&projection.expr, &projection.input)?;
        let exprs = self.by_class(&mut rows, exprs)?;
        let columns = self.compute(&mut rows, exprs)?;
        Ok(Rows { columns, ..rows })
    }

    fn filter(&self, mut rows: Rows, predicates: Vec<Expr>) -> Result<Rows> {
        let (own, common): (Vec<_>, Vec<_>) = predicates.into_iter().partition(has_parameter);
        rows.keep(common)?;
        if let Some(rule) = self.rule(&own, rows.plan.schema())? {
            rows.rule = Rule::all(rows.rule.take().into_iter().chain([rule]));
            self.drop_unwanted(&mut rows)?;
        }
        Ok(rows)
    }

    fn rule(&self, predicates: &[Expr], schema: &DFSchema) -> Result<Option<Rule>> {
        let index = Index { parameters: self.parameters, schema };
        Ok(Rule::all(predicates.iter().map(|predicate| index.rule(predicate)).collect::<Result<Vec<_>>>()?))
    }

    /// Gives each of `exprs` as a column, adding those that are not.
    fn compute(&self, rows: &mut Rows, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let mut all = all_columns(&rows.plan);
        let column = |expr: Expr| {
            if matches!(expr, Expr::Column(_)) {
                return expr;
            }
            let name = self.name();
            all.push(expr.alias(&name));
            Expr::Column(Column::from_name(name))
        };
        let columns = exprs.into_iter().map(column).collect();
        if all.len() > rows.plan.schema().fields().len() {
            rows.plan = project(std::mem::take(&mut rows.plan), all)?;
        }
        Ok(columns)
    }

    fn set(&self, rule: Option<&Rule>) -> Result<Expr> {
        rule.unwrap_or(&Rule::Always(self.members().clone())).set(self.members())
    }

    /// Puts each row's set in a column, and gives that.
    fn settle(&self, rows: &mut Rows) -> Result<Expr> {
        let set = self.set(rows.rule.as_ref())?;
        let set = self.compute(rows, vec![set])?.remove(0);
        rows.rule = Some(Rule::Within(set.clone()));
        Ok(set)
    }

    fn drop_unwanted(&self, rows: &mut Rows) -> Result<()> {
        let set = self.settle(rows)?;
        rows.keep([Rule::Within(set).passes(self.members())?])
    }

    /// The node's columns and then the set, under these names.
    fn finish(&self, rows: Rows, names: &[String]) -> Result<LogicalPlan> {
        let exprs = rows.columns.into_iter().chain([self.set(rows.rule.as_ref())?]);
        project(rows.plan, exprs.zip(names).map(|(expr, name)| expr.alias(name)).collect())
    }
}
