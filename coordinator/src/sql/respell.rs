//! Spells each column's name in a statement as its table does, so that `name` finds `Name`.
//! DataFusion lowers the case of a name, and then looks for exactly that.

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::{
    error::{DataFusionError, Result},
    sql::{
        parser::Statement,
        sqlparser::ast::{
            self, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Query,
            Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableAliasColumnDef, TableFactor,
            TableObject, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
        },
    },
};

use super::{
    scope::{Relation, fields_of, find, find_path, is_alike, normal},
    tables::Tables,
    walk,
};

pub(super) fn respell(statement: &mut Statement, tables: &Tables) -> Result<()> {
    walk(statement, &mut Speller { tables, named: Vec::new(), scopes: Vec::new(), queries_open: 0 })
}

struct Speller<'a> {
    tables: &'a Tables<'a>,
    /// The `WITH` queries in sight.
    named: Vec<Relation>,
    /// The innermost last.
    scopes: Vec<Vec<Relation>>,
    /// That the library's walk is inside of. They have been dealt with already.
    queries_open: usize,
}

fn field(name: &Ident) -> FieldRef {
    Arc::new(Field::new(normal(name), DataType::Null, true))
}

fn last(name: &mut ObjectName) -> Option<&mut Ident> {
    if let ObjectNamePart::Identifier(ident) = name.0.last_mut()? { Some(ident) } else { None }
}

fn unnamed(fields: Fields) -> Vec<Relation> {
    vec![Relation { name: String::new(), fields }]
}

fn aliased(alias: &TableAlias, fields: Fields) -> Relation {
    let renamed = alias.columns.iter().map(|column| field(&column.name));
    Relation { name: normal(&alias.name), fields: if alias.columns.is_empty() { fields } else { renamed.collect() } }
}

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        LeftSemi(on) | RightSemi(on) | LeftAnti(on) | RightAnti(on) | AsOf { constraint: on, .. } => Some(on),
        _ => None,
    }
}

impl Speller<'_> {
    fn visit(&mut self, node: &mut impl VisitMut) -> Result<()> {
        let open = std::mem::take(&mut self.queries_open);
        let visited = node.visit(self);
        self.queries_open = open;
        visited.break_value().map_or(Ok(()), Err)
    }

    fn within<T>(&mut self, scope: Vec<Relation>, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope);
        work(self).inspect(|_| _ = self.scopes.pop())
    }

    /// Gives the query's columns, less those that are expressions with no name.
    fn query(&mut self, query: &mut Query) -> Result<Fields> {
        let in_sight = self.named.len();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for named in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if is_recursive && let SetExpr::SetOperation { left, .. } = &mut *named.query.body {
                let (_, first) = self.body(left)?;
                self.named.push(aliased(&named.alias, first));
            }
            let fields = self.query(&mut named.query)?;
            self.named.push(aliased(&named.alias, fields));
        }
        let (from, output) = self.body(&mut query.body)?;
        self.within(from, |this| {
            this.within(unnamed(output.clone()), |this| {
                this.visit(&mut query.order_by)?;
                this.visit(&mut query.pipe_operators)
            })
        })?;
        self.named.truncate(in_sight);
        Ok(output)
    }

    /// Gives what it reads, and its columns.
    fn body(&mut self, body: &mut SetExpr) -> Result<(Vec<Relation>, Fields)> {
        let output = match body {
            SetExpr::Select(select) => return self.select(select),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, right, .. } => {
                let (_, output) = self.body(left)?;
                self.body(right)?;
                output
            }
            other => self.visit(other).map(|()| Fields::empty())?,
        };
        Ok((Vec::new(), output))
    }

    fn select(&mut self, select: &mut Select) -> Result<(Vec<Relation>, Fields)> {
        let mut from = Vec::new();
        for joined in &mut select.from {
            self.joined(joined, &mut from)?;
        }
        let output = self.within(from.clone(), |this| {
            this.visit(&mut select.selection)?;
            this.visit(&mut select.named_window)?;
            let items = select.projection.iter_mut().map(|item| this.item(item, &from));
            Ok(Fields::from(items.collect::<Result<Vec<_>>>()?.concat()))
        })?;
        self.within(unnamed(output.clone()), |this| {
            this.within(from.clone(), |this| {
                this.visit(&mut select.distinct)?;
                this.visit(&mut select.group_by)?;
                this.visit(&mut select.having)?;
                this.visit(&mut select.qualify)
            })
        })?;
        Ok((from, output))
    }

    fn item(&mut self, item: &mut SelectItem, from: &[Relation]) -> Result<Vec<FieldRef>> {
        let column = match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => find_path(std::slice::from_mut(name), &self.scopes)?,
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => find_path(path, &self.scopes)?,
            SelectItem::ExprWithAlias { expr, alias } => self.visit(expr).map(|()| Some(field(alias)))?,
            SelectItem::Wildcard(options) => return self.wildcard(options, fields_of(from).cloned().collect()),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let name = last(name).map(|name| normal(name));
                let relation = from.iter().find(|relation| Some(&relation.name) == name.as_ref());
                return self.wildcard(options, relation.map(|relation| relation.fields.to_vec()).unwrap_or_default());
            }
            other => self.visit(other).map(|()| None)?,
        };
        Ok(column.into_iter().collect())
    }

    fn wildcard(&mut self, options: &mut WildcardAdditionalOptions, mut all: Vec<FieldRef>) -> Result<Vec<FieldRef>> {
        for replaced in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
            self.visit(&mut replaced.expr)?;
            find(&mut replaced.column_name, all.iter())?;
        }
        let excluded = options.opt_exclude.iter_mut().flat_map(|exclude| match exclude {
            ExcludeSelectItem::Single(name) => std::slice::from_mut(name),
            ExcludeSelectItem::Multiple(names) => names,
        });
        let excepted = options.opt_except.iter_mut();
        let excepted =
            excepted.flat_map(|of| std::iter::once(&mut of.first_element).chain(&mut of.additional_elements));
        for name in excluded.filter_map(last).chain(excepted) {
            let gone = find(name, all.iter())?;
            all.retain(|field| Some(field) != gone.as_ref());
        }
        Ok(all)
    }

    fn joined(&mut self, joined: &mut TableWithJoins, from: &mut Vec<Relation>) -> Result<()> {
        let start = from.len();
        self.relation(&mut joined.relation, from)?;
        for join in &mut joined.joins {
            let middle = from.len();
            self.relation(&mut join.relation, from)?;
            let (left, right) = from[start..].split_at_mut(middle - start);
            let shared = match constraint(&mut join.join_operator) {
                Some(JoinConstraint::Natural) => fields_of(left).cloned().collect(),
                Some(JoinConstraint::Using(names)) => {
                    let found = names.iter_mut().filter_map(last).map(|name| find(name, fields_of(left)).transpose());
                    found.flatten().collect::<Result<_>>()?
                }
                _ => Vec::new(),
            };
            if let ([right], TableFactor::Table { alias, .. }) = (right, &mut join.relation) {
                spell_as(&shared, right, alias);
            }
            self.within(from[start..].to_vec(), |this| this.visit(&mut join.join_operator))?;
        }
        Ok(())
    }

    fn relation(&mut self, factor: &mut TableFactor, from: &mut Vec<Relation>) -> Result<()> {
        let (name, fields, alias) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let bare = last(name).map(|name| normal(name)).unwrap_or_default();
                let named = self.named.iter().rfind(|named| named.name == bare && name.0.len() == 1);
                let fields = named.map(|named| named.fields.clone()).or_else(|| self.tables.fields(name));
                (bare, fields.unwrap_or_default(), alias)
            }
            TableFactor::Derived { subquery, alias, lateral: true, .. } => {
                (String::new(), self.within(from.clone(), |this| this.query(subquery))?, alias)
            }
            TableFactor::Derived { subquery, alias, .. } => (String::new(), self.query(subquery)?, alias),
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins, from),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut inside = Vec::new();
                self.joined(table_with_joins, &mut inside)?;
                (String::new(), fields_of(&inside).cloned().collect(), alias)
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.within(from.clone(), |this| this.visit(array_exprs))?;
                (String::new(), Fields::empty(), alias)
            }
            // The only table functions are `range` and `generate_series`.
            TableFactor::Table { args, alias, .. } => {
                self.visit(args)?;
                (String::new(), [field(&Ident::new("value"))].into(), alias)
            }
            other => return self.visit(other),
        };
        from.push(match alias {
            Some(alias) => aliased(alias, fields),
            None => Relation { name, fields },
        });
        Ok(())
    }
}

/// `USING` and `NATURAL` need one spelling on both sides, so the right side's columns are renamed.
fn spell_as(shared: &[FieldRef], right: &mut Relation, alias: &mut Option<TableAlias>) {
    let lacks = |left: &&FieldRef| right.fields.find(left.name()).is_none();
    let as_left = |own: &FieldRef| shared.iter().filter(lacks).find(|left| is_alike(left.name(), own.name())).cloned();
    if right.fields.iter().any(|own| as_left(own).is_some()) {
        let fields: Fields = right.fields.iter().map(|own| as_left(own).unwrap_or(own.clone())).collect();
        let column = |of: &FieldRef| TableAliasColumnDef { name: Ident::with_quote('"', of.name()), data_type: None };
        let (name, columns) = (Ident::with_quote('"', &right.name), fields.iter().map(column).collect());
        (*alias, right.fields) = (Some(TableAlias { explicit: true, name, columns, at: None }), fields);
    }
}

fn flow<T>(result: Result<T>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, |_| ControlFlow::Continue(()))
}

impl VisitorMut for Speller<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Self::Break> {
        let ast::Statement::Insert(insert) = statement else { return ControlFlow::Continue(()) };
        let TableObject::TableName(table) = &insert.table else { return ControlFlow::Continue(()) };
        let fields = self.tables.fields(table).unwrap_or_default();
        insert.columns.iter_mut().filter_map(last).try_for_each(|name| flow(find(name, fields.iter())))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.queries_open += 1;
        if self.queries_open == 1 { flow(self.query(query)) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.queries_open -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Lambda(lambda) => self.scopes.push(unnamed(lambda.params.iter().map(|of| field(&of.name)).collect())),
            _ if self.queries_open > 0 => {}
            Expr::Identifier(name) => return flow(find_path(std::slice::from_mut(name), &self.scopes)),
            Expr::CompoundIdentifier(path) => return flow(find_path(path, &self.scopes)),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::Lambda(_) = expr {
            self.scopes.pop();
        }
        ControlFlow::Continue(())
    }
}
