//! Finds the scans and joins that different templates have in common, and makes them a step that all read.
//! Where the templates also group alike, the step aggregates for all of them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        Column, JoinConstraint, JoinType, NullEquality, TableReference, internal_datafusion_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    logical_expr::{
        Expr, Join, LogicalPlan, LogicalPlanBuilder, TableScan, TableScanBuilder,
        utils::{conjunction, disjunction, split_conjunction},
    },
};
use gleaner_operators::shared::MOST_QUERIES;

use super::{
    group::{Group, selector},
    lift::placeholder,
    parameters::has_parameter,
    run::Run,
    step::Step,
    template::{Template, grouped},
};

/// Each reads all of the step's rows, so more would gain little.
const MOST_TEMPLATES: usize = 64;

/// Inner joins of distinct tables, and perhaps an aggregate of them. Columns go by their tables' names.
#[derive(Default)]
struct Core {
    scans: BTreeMap<String, TableScan>,
    equalities: BTreeSet<[Column; 2]>,
    groups: Option<Vec<Expr>>,
    predicates: Vec<Expr>,
    /// For each column of the node that it stands for.
    outputs: Vec<Expr>,
    aliases: HashMap<TableReference, String>,
}

/// A node of a template.
struct Offer {
    template: usize,
    node: LogicalPlan,
    core: Core,
}

impl Core {
    fn of(node: &LogicalPlan) -> Option<Self> {
        let mut core = Self::default();
        let outputs = match node {
            LogicalPlan::Aggregate(aggregate) => {
                core.add(&aggregate.input)?;
                core.groups = Some(aggregate.group_expr.iter().map(|expr| core.plain(expr)).collect::<Option<_>>()?);
                Some(node.expressions()).filter(|exprs| exprs.len() == node.schema().fields().len())?
            }
            _ => core.add(node).map(|()| node.schema().columns().into_iter().map(Expr::Column).collect())?,
        };
        core.outputs = outputs.iter().map(|expr| core.plain(expr)).collect::<Option<_>>()?;
        (!core.outputs.iter().any(has_parameter)).then_some(core)
    }

    fn add(&mut self, node: &LogicalPlan) -> Option<()> {
        let predicates = match node {
            LogicalPlan::TableScan(scan) if !Step::is_read_by(scan) && scan.fetch.is_none() => {
                let name = scan.table_name.to_string();
                self.name(&scan.table_name, scan)?;
                self.scans.insert(name, scan.clone()).is_none().then(|| scan.filters.clone())?
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let LogicalPlan::TableScan(scan) = &*alias.input else { return None };
                self.add(&alias.input)?;
                self.name(&alias.alias, scan)?;
                Vec::new()
            }
            LogicalPlan::Projection(projection) if projection.expr.iter().all(|e| matches!(e, Expr::Column(_))) => {
                self.add(&projection.input).map(|()| Vec::new())?
            }
            LogicalPlan::Join(
                join @ Join { join_type: JoinType::Inner, null_equality: NullEquality::NullEqualsNothing, .. },
            ) => {
                self.add(&join.left).and_then(|()| self.add(&join.right))?;
                for (left, right) in &join.on {
                    let mut pair = [self.plain(left)?.try_as_col()?.clone(), self.plain(right)?.try_as_col()?.clone()];
                    pair.sort();
                    self.equalities.insert(pair);
                }
                Vec::from_iter(join.filter.clone())
            }
            _ => return None,
        };
        for predicate in predicates.iter().flat_map(split_conjunction) {
            self.predicates.push(self.plain(predicate)?);
        }
        Some(())
    }

    /// `None` if the name is also another table's.
    fn name(&mut self, alias: &TableReference, scan: &TableScan) -> Option<()> {
        let table = scan.table_name.to_string();
        self.aliases.insert(alias.clone(), table.clone()).is_none_or(|earlier| earlier == table).then_some(())
    }

    /// With no alias of a column or of a table.
    fn plain(&self, expr: &Expr) -> Option<Expr> {
        let plain = expr.clone().unalias_nested().data.transform_up(|expr| match &expr {
            Expr::Column(Column { relation: Some(alias), name, .. }) if let Some(table) = self.aliases.get(alias) => {
                Ok(Transformed::yes(Expr::Column(Column::new(Some(TableReference::bare(&**table)), name))))
            }
            Expr::Column(_) | Expr::ScalarSubquery(_) => Err(internal_datafusion_err!("{expr} is of no table")),
            _ => Ok(Transformed::no(expr)),
        });
        Some(plain.ok()?.data)
    }
}

/// Groups the templates, merging those whose common part `run` finds worth computing once.
pub(super) async fn merge(templates: Vec<Template>, run: &Run<'_>) -> Result<Vec<Group>> {
    let mut offers = Vec::new();
    for (template, Template { plan, .. }) in templates.iter().enumerate().filter(|_| templates.len() > 1) {
        plan.apply(|node| {
            offers.extend(Core::of(node).map(|core| Offer { template, node: node.clone(), core }));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    let key = |Offer { core, .. }: &Offer| {
        (core.scans.keys().cloned().collect::<Vec<_>>(), core.equalities.clone(), core.groups.clone())
    };
    let mut alike = grouped(offers, key);
    alike.sort_by_key(|offers| Reverse((offers[0].core.groups.is_some(), offers[0].core.scans.len())));
    let (mut left, mut groups) = (templates.into_iter().map(Some).collect::<Vec<_>>(), Vec::new());
    for mut offers in alike {
        offers.dedup_by_key(|offer| offer.template);
        loop {
            let mut queries = 0;
            let fitting = offers.iter().filter_map(|offer| Some((offer, left[offer.template].as_ref()?)));
            let fitting = fitting.filter(|(_, template)| {
                let fits = queries + template.instances.len() <= MOST_QUERIES;
                queries += if fits { template.instances.len() } else { 0 };
                fits
            });
            let chosen: Vec<_> = fitting.take(MOST_TEMPLATES).collect();
            let Some(group) = (chosen.len() > 1).then(|| combine(&chosen).ok()).flatten() else { break };
            let parts: Vec<_> = chosen.iter().map(|(offer, _)| &offer.node).collect();
            if !run.is_worth_merging(&group, &parts).await.unwrap_or(false) {
                break;
            }
            let taken: Vec<_> = chosen.iter().map(|(offer, _)| offer.template).collect();
            taken.into_iter().for_each(|template| left[template] = None);
            groups.push(group);
        }
    }
    Ok(groups.into_iter().chain(left.into_iter().flatten().map(Group::of)).collect())
}

fn combine(chosen: &[(&Offer, &Template)]) -> Result<Group> {
    let cores: Vec<_> = chosen.iter().map(|(offer, _)| &offer.core).collect();
    let mut outputs = cores[0].groups.clone().unwrap_or_default();
    for output in cores.iter().flat_map(|core| &core.outputs) {
        outputs.extend((!outputs.contains(output)).then(|| output.clone()));
    }
    let named: Vec<_> =
        outputs.iter().enumerate().map(|(index, expr)| expr.clone().alias(format!("c{index}"))).collect();
    let plan = match &cores[0].groups {
        Some(groups) => joined(&cores)?.aggregate(named[..groups.len()].to_vec(), named[groups.len()..].to_vec())?,
        None => joined(&cores)?.project(named)?,
    };
    let common = Step { name: "step in common".to_owned(), plan: plan.build()? };
    let reading = |(offer, template): &(&Offer, &Template)| {
        let columns = offer.core.outputs.iter().filter_map(|own| outputs.iter().position(|output| output == own));
        let read = common.read(columns, offer.node.schema())?;
        let plan = template.plan.clone().transform_down(|node| match node == offer.node {
            true => Ok(Transformed::new(read.clone(), true, TreeNodeRecursion::Jump)),
            false => Ok(Transformed::no(node)),
        });
        Ok(Template { plan: plan?.data, ..Template::clone(template) })
    };
    let apart = chosen.iter().map(|(_, template)| Template::clone(template)).collect();
    Ok(Group { templates: chosen.iter().map(reading).collect::<Result<_>>()?, common: Some(common), apart })
}

/// The cores' joins, in any order: the planner chooses one.
fn joined(cores: &[&Core]) -> Result<LogicalPlanBuilder> {
    let mut plan: Option<LogicalPlan> = None;
    for (name, scan) in &cores[0].scans {
        let filters = either(cores, |table| table == Some(name));
        let own = TableScanBuilder::new(TableReference::bare(&**name), scan.source.clone()).with_filters(filters);
        let own = LogicalPlan::TableScan(own.build()?);
        let Some(left) = plan.take() else {
            plan = Some(own);
            continue;
        };
        let pairs = cores[0].equalities.iter().flat_map(|[a, b]| [(a, b), (b, a)]);
        let on = pairs.filter(|(a, b)| left.schema().has_column(a) && own.schema().has_column(b));
        let on = on.map(|(a, b)| (Expr::Column(a.clone()), Expr::Column(b.clone()))).collect();
        let (kind, nulls) = (JoinType::Inner, NullEquality::NullEqualsNothing);
        let join = Join::try_new(Arc::new(left), Arc::new(own), on, None, kind, JoinConstraint::On, nulls, false)?;
        plan = Some(LogicalPlan::Join(join));
    }
    let plan = LogicalPlanBuilder::from(plan.ok_or_else(|| internal_datafusion_err!("a core has no table"))?);
    match conjunction(either(cores, |table| table.is_none())) {
        Some(predicate) => plan.filter(predicate),
        None => Ok(plan),
    }
}

/// Holds each query to those of its own template's predicates that are `wanted`, by the one table that they read.
fn either(cores: &[&Core], wanted: impl Fn(Option<&String>) -> bool) -> Vec<Expr> {
    let is_wanted = |predicate: &&Expr| {
        let tables = predicate.column_refs().into_iter().filter_map(|column| column.relation.as_ref());
        let tables: BTreeSet<_> = tables.map(|table| table.table().to_owned()).collect();
        wanted(tables.first().filter(|_| tables.len() == 1))
    };
    let is_common = |predicate: &&Expr| cores.iter().all(|core| core.predicates.contains(predicate));
    let mut filters: Vec<_> = cores[0].predicates.iter().filter(is_wanted).filter(is_common).cloned().collect();
    let own = |core: &&Core| core.predicates.iter().filter(is_wanted).filter(|p| !is_common(p)).cloned().collect();
    let own: Vec<Vec<Expr>> = cores.iter().map(own).collect();
    if own.iter().any(|own| !own.is_empty()) {
        let selected = |(number, own): (usize, Vec<Expr>)| {
            conjunction(own).into_iter().fold(placeholder(&selector(number), DataType::Boolean), Expr::and)
        };
        filters.extend(disjunction(own.into_iter().enumerate().map(selected)));
    }
    filters
}
