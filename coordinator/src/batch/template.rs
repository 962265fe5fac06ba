//! Plans once the queries that differ only in the values of their literals.

use std::{collections::HashMap, sync::Arc};

use arrow::array::ArrayRef;
use datafusion::{
    common::{
        ScalarValue, not_impl_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    datasource::source_as_provider,
    error::Result,
    execution::SessionState,
    logical_expr::{Expr, LogicalPlan},
    optimizer::{Optimizer, OptimizerRule, common_subexpr_eliminate::CommonSubexprEliminate},
    sql::{parser::Statement, sqlparser::ast},
};
use gleaner_protocol::Encoding;

use super::{
    Reading,
    lift::{Sites, into_placeholders, lift},
    parameters::constants,
    step::{Step, take_repeated},
};
use crate::{
    catalog::Provider,
    planner::{count_keys, has_call},
    sql,
};

/// A query, and the statements of the batch that ask it.
#[derive(Clone)]
pub(super) struct Instance {
    pub(super) statements: Vec<usize>,
    pub(super) names: Arc<[String]>,
}

#[derive(Clone)]
pub(super) struct Template {
    pub(super) instances: Vec<Instance>,
    /// Each has a value for each instance. No other template's have their names.
    pub(super) parameters: HashMap<String, ArrayRef>,
    /// Alone, a query fails if one of these does, even one that the optimiser then finds no use for.
    pub(super) constants: Vec<Expr>,
    pub(super) steps: Vec<Step>,
    /// Optimised, with placeholders.
    pub(super) plan: LogicalPlan,
}

/// An instance before it is planned.
pub(super) struct Asked<'a> {
    pub(super) statements: Vec<usize>,
    pub(super) sql: &'a str,
    pub(super) reading: &'a Reading,
    /// Of each literal that varies and can be lifted.
    values: Vec<Option<ScalarValue>>,
}

/// Sorts statements into the sets that have one template: the same shape, the same types where
/// literals vary, and the same literals where none can be lifted.
pub(super) fn sort<'a>(
    statements: impl Iterator<Item = (usize, &'a str, &'a Reading)>,
    session: &SessionState,
) -> Vec<Vec<Asked<'a>>> {
    let asked = grouped(statements, |(_, _, reading)| (&reading.shape, &reading.literals)).into_iter().map(|same| {
        let (_, sql, reading) = same[0];
        Asked { statements: same.iter().map(|(number, ..)| *number).collect(), sql, reading, values: Vec::new() }
    });
    let by_types = |mut alike: Vec<Asked<'a>>| {
        let first = alike[0].reading;
        let sites = (alike.len() > 1).then(|| parse(alike[0].sql, session).ok()).flatten();
        let sites = sites.as_ref().map(Sites::of).unwrap_or_default();
        for (site, &place) in first.places.iter().enumerate() {
            let varies = alike.iter().any(|other| other.reading.literals[site] != first.literals[site]);
            let mut known = HashMap::new();
            for asked in &mut alike {
                let token = &asked.reading.literals[site];
                let value = varies.then(|| known.entry(token).or_insert_with(|| sites.value(place, token, session)));
                asked.values.push(value.and_then(|value| value.clone()));
            }
        }
        grouped(alike, |asked| {
            let both = asked.values.iter().zip(&asked.reading.literals);
            both.map(|(value, token)| value.as_ref().map(ScalarValue::data_type).ok_or(token)).collect::<Vec<_>>()
        })
    };
    grouped(asked, |asked| &asked.reading.shape).into_iter().flat_map(by_types).collect()
}

/// In order of first appearance.
pub(super) fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut numbers) = (Vec::new(), HashMap::new());
    for item in items {
        let number = *numbers.entry(key(&item)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[number].push(item);
    }
    groups
}

fn parse(sql: &str, session: &SessionState) -> Result<ast::Statement> {
    match sql::parse(session, sql)? {
        Statement::Statement(statement) if matches!(*statement, ast::Statement::Query(_)) => Ok(*statement),
        _ => not_impl_err!("it is not a query"),
    }
}

async fn to_plan(statement: ast::Statement, session: &SessionState) -> Result<LogicalPlan> {
    sql::plan(session, Statement::Statement(Box::new(statement))).await
}

fn names(plan: &LogicalPlan) -> Arc<[String]> {
    plan.schema().fields().iter().map(|field| field.name().clone()).collect()
}

impl Template {
    pub(super) async fn plan(alike: &[Asked<'_>], session: &SessionState) -> Result<Self> {
        let (first, prefix) = (&alike[0], format!("${}.", alike[0].statements[0]));
        let (mut columns, mut lifted) = (Vec::<Vec<&ScalarValue>>::new(), Vec::new());
        for (site, &place) in first.reading.places.iter().enumerate() {
            let values: Vec<_> = alike.iter().filter_map(|asked| asked.values[site].as_ref()).collect();
            // Literals that are equal in every instance stay equal, since GROUP BY may need them to be.
            let number = columns.iter().position(|known| *known == values).unwrap_or(columns.len());
            if alike.iter().any(|asked| asked.reading.literals[site] != first.reading.literals[site]) {
                lifted.push((place, format!("{prefix}{number}"), values[0].data_type()));
                columns.extend((number == columns.len()).then_some(values));
            }
        }
        let array = |(number, values): (usize, Vec<&ScalarValue>)| {
            Ok((format!("{prefix}{number}"), ScalarValue::iter_to_array(values.into_iter().cloned())?))
        };
        let parameters = columns.into_iter().enumerate().map(array).collect::<Result<HashMap<_, _>>>()?;

        let (mut statement, mut knowing) = (parse(first.sql, session)?, session.clone());
        lift(&mut statement, &lifted, &mut knowing)?;
        let plan = to_plan(statement, &knowing).await?;
        // A column with no alias is named after its expression, literals and all.
        let mut names_vary = false;
        plan.apply_with_subqueries(|node| {
            names_vary |= matches!(node, LogicalPlan::Projection(_)) && names(node).iter().any(|n| n.contains(&prefix));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let (common_names, mut instances) = (names(&plan), Vec::new());
        let analyzed = session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {})?;
        let kinds = lifted.into_iter().map(|(_, name, kind)| (name, kind)).collect();
        let plan = into_placeholders(analyzed, &kinds)?;
        let (constants, (mut steps, plan)) = (constants(&plan)?, take_repeated(plan, &prefix)?);
        for step in &mut steps {
            step.plan = optimize(std::mem::take(&mut step.plan), session)?;
        }
        let plan = optimize(plan, session)?;
        for asked in alike {
            let own = if names_vary { Some(names(&to_plan(parse(asked.sql, session)?, session).await?)) } else { None };
            instances
                .push(Instance { statements: asked.statements.clone(), names: own.unwrap_or(common_names.clone()) });
        }
        Ok(Self { instances, parameters, constants, steps, plan })
    }

    /// In even parts of at most `most` instances.
    pub(super) fn cut(&self, most: usize) -> impl Iterator<Item = Self> {
        let each = self.instances.len().div_ceil(self.instances.len().div_ceil(most));
        self.instances.chunks(each).enumerate().map(move |(part, instances)| {
            let own = |(name, values): (&String, &ArrayRef)| (name.clone(), values.slice(part * each, instances.len()));
            let (constants, steps, plan) = (self.constants.clone(), self.steps.clone(), self.plan.clone());
            let parameters = self.parameters.iter().map(own).collect();
            Self { instances: instances.to_vec(), parameters, constants, steps, plan }
        })
    }
}

/// Common expressions are left where they are, so that each predicate is still whole.
fn optimize(plan: LogicalPlan, session: &SessionState) -> Result<LogicalPlan> {
    check(&plan)?;
    let mut rules = session.optimizers().to_vec();
    rules.retain(|rule| rule.name() != CommonSubexprEliminate::new().name());
    let optimized = Optimizer::with_rules(rules).optimize(plan, session, |_, _| {})?;
    check(&optimized)?;
    let narrowed = optimized.transform_up(|node| match &node {
        LogicalPlan::Aggregate(aggregate) if let Some(counted) = count_keys(aggregate)? => {
            Ok(Transformed::yes(counted))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(narrowed?.data)
}

fn check(plan: &LogicalPlan) -> Result<()> {
    let checked = plan.apply_with_subqueries(|node| {
        let is_plain_table = |source| {
            let provider = source_as_provider(source);
            let table = provider.as_ref().ok().and_then(|provider| provider.downcast_ref::<Provider>());
            table.is_some_and(|Provider(table)| table.export.is_none() && table.encoding != Encoding::Files)
        };
        match (node, node.expressions()) {
            (LogicalPlan::TableScan(scan), _) if !Step::is_read_by(scan) && !is_plain_table(&scan.source) => {
                not_impl_err!("{} is not a table of data files in the pool", scan.table_name)
            }
            (_, exprs) if exprs.iter().any(Expr::is_volatile) => not_impl_err!("it calls a volatile function"),
            (_, exprs) if exprs.iter().any(has_call) => not_impl_err!("it calls a shipped function"),
            _ => Ok(TreeNodeRecursion::Continue),
        }
    });
    checked.map(drop)
}
