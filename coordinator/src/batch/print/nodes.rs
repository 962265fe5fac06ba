//! Prints a plan's nodes.

use datafusion::{
    common::{DFSchema, JoinType, NullEquality, internal_datafusion_err, not_impl_err},
    error::Result,
    logical_expr::{
        Aggregate, Expr, Join, LogicalPlan, Sort, TableScan, Window, build_join_schema, expr_rewriter::unnormalize_col,
    },
};

use super::{
    Node, Writer,
    exprs::{needs_query, to_sql, verbatim},
    quoted,
};
use crate::batch::{mark::Wanted, step::Step};

/// The parts of a `SELECT`.
#[derive(Default)]
struct Select {
    columns: Vec<String>,
    query: Option<String>,
    position: Option<String>,
    from: String,
    conditions: Vec<String>,
    groups: Vec<String>,
}

impl Node {
    fn columns(&self, alias: &str) -> Vec<String> {
        (0..self.width).map(|column| format!("{alias}.c{column}")).collect()
    }
}

fn clause(word: &str, parts: &[String], between: &str) -> String {
    if parts.is_empty() { String::new() } else { format!(" {word} {}", parts.join(between)) }
}

fn row_number(query: Option<&String>, keys: &[String]) -> String {
    let window = clause("PARTITION BY", &Vec::from_iter(query.cloned()), "") + &clause("ORDER BY", keys, ", ");
    format!("ROW_NUMBER() OVER ({})", window.trim_start())
}

impl Writer<'_> {
    fn push(&mut self, body: String, like: Node) -> Node {
        let name = format!("shared_{}", self.printer.nodes.len() + 1);
        self.printer.nodes.push(format!("{name} AS ({body})"));
        Node { name, ..like }
    }

    fn write(&mut self, select: Select) -> Node {
        let Select { columns, query, position, from, conditions, groups } = select;
        let (by_query, is_ordered) = (query.is_some(), position.is_some());
        let own = columns.iter().enumerate().map(|(index, column)| format!("{column} AS c{index}"));
        let mut all: Vec<_> = own.chain(query.map(|q| q + " AS q")).chain(position.map(|n| n + " AS n")).collect();
        all.extend(all.is_empty().then(|| "1 AS one".to_owned()));
        let rest = clause("WHERE", &conditions, " AND ") + &clause("GROUP BY", &groups, ", ");
        let like = Node { name: String::new(), width: columns.len(), by_query, is_ordered };
        self.push(
            format!(
                "SELECT {}{}{rest}",
                all.join(", "),
                clause("FROM", &Vec::from_iter((!from.is_empty()).then_some(from)), "")
            ),
            like,
        )
    }

    /// All of `input`, as `a`, and if they are needed each query's constants, as `p`.
    fn select(&self, input: &Node, with_constants: bool) -> Select {
        let (joined, query) = match (with_constants, input.by_query) {
            (true, true) => (format!(" JOIN {} p ON p.q = a.q", self.table), Some("a.q")),
            (true, false) => (format!(" CROSS JOIN {} p", self.table), Some("p.q")),
            (false, by_query) => (String::new(), by_query.then_some("a.q")),
        };
        let (from, position) = (format!("{} a{joined}", input.name), input.is_ordered.then(|| "a.n".to_owned()));
        Select { columns: input.columns("a"), query: query.map(str::to_owned), position, from, ..Select::default() }
    }

    pub(super) fn for_each_query(&mut self, node: Node) -> Node {
        if node.by_query { node } else { self.write(self.select(&node, true)) }
    }

    pub(super) fn numbered(&mut self, node: Node) -> Node {
        let select = self.select(&node, false);
        let position = Some(row_number(select.query.as_ref(), &[]));
        if node.is_ordered { node } else { self.write(Select { position, ..select }) }
    }

    fn limited(&mut self, node: Node, Wanted { skip, end }: Wanted) -> Node {
        let node = self.numbered(node);
        let conditions = end.map(|end| format!("a.n <= {end}")).into_iter().chain([format!("a.n > {skip}")]).collect();
        self.write(Select { conditions, position: Some(format!("a.n - {skip}")), ..self.select(&node, false) })
    }

    pub(super) fn node(&mut self, node: &LogicalPlan) -> Result<Node> {
        let input = match (node, &node.inputs()[..]) {
            (LogicalPlan::TableScan(scan), _) => return self.scan(scan),
            (LogicalPlan::Join(join), _) => return self.join(join),
            (LogicalPlan::Union(_), inputs) => return self.union(inputs),
            (LogicalPlan::EmptyRelation(empty), _) => {
                let columns = vec!["NULL".to_owned(); empty.schema.fields().len()];
                let conditions = Vec::from_iter((!empty.produce_one_row).then(|| "1 = 0".to_owned()));
                return Ok(self.write(Select { columns, conditions, ..Select::default() }));
            }
            (_, &[input]) => input,
            _ => return not_impl_err!("no rule prints {}", node.display()),
        };
        let (rows, exprs, schema) = (self.node(input)?, node.expressions(), input.schema());
        let select = self.select(&rows, exprs.iter().any(needs_query));
        let select = match node {
            LogicalPlan::SubqueryAlias(_) => return Ok(rows),
            LogicalPlan::Limit(_) => return Ok(self.limited(rows, Wanted::of(node)?.0)),
            LogicalPlan::Sort(sort) => return self.sort(sort, select),
            LogicalPlan::Aggregate(aggregate) => return self.aggregate(aggregate, select),
            LogicalPlan::Window(window) => self.window(window, select)?,
            LogicalPlan::Projection(_) => Select { columns: self.print(&exprs, schema, &select.columns)?, ..select },
            LogicalPlan::Filter(_) => {
                Select { conditions: self.print(&exprs, schema, &select.columns)?, position: None, ..select }
            }
            _ => return not_impl_err!("no rule prints {}", node.display()),
        };
        Ok(self.write(select))
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Node> {
        let schema = DFSchema::try_from(scan.source.schema())?;
        let positions = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let filters: Vec<_> = scan.filters.iter().cloned().map(unnormalize_col).collect();
        let (input, all) = if Step::is_read_by(scan) {
            let step = self.steps.get(scan.table_name.table()).cloned();
            let step = step.ok_or_else(|| internal_datafusion_err!("{} is not printed", scan.table_name))?;
            (step.clone(), step.columns("a"))
        } else {
            let name = scan.table_name.to_vec().iter().map(|part| quoted(part)).collect::<Vec<_>>().join(".");
            let next = self.printer.tables.len() + 1;
            let (number, read) = self.printer.tables.entry(name).or_insert_with(|| (next, Default::default()));
            read.extend(positions.iter().map(|&position| schema.field(position).name().clone()));
            read.extend(filters.iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
            let table = Node { name: format!("shared_table_{number}"), width: 0, by_query: false, is_ordered: false };
            (table, schema.fields().iter().map(|field| format!("a.{}", quoted(field.name()))).collect())
        };
        let (select, conditions) =
            (self.select(&input, filters.iter().any(needs_query)), self.print(&filters, &schema, &all)?);
        let columns = positions.iter().map(|&position| all[position].clone()).collect();
        Ok(self.write(Select { columns, conditions: bracketed(conditions), position: None, ..select }))
    }

    fn sort(&mut self, sort: &Sort, select: Select) -> Result<Node> {
        let keys = self.print(sort.expr.iter().map(|key| &key.expr), sort.input.schema(), &select.columns)?;
        let keys = keys.iter().zip(&sort.expr).map(|(key, order)| {
            let (direction, nulls) =
                (if order.asc { "ASC" } else { "DESC" }, if order.nulls_first { "FIRST" } else { "LAST" });
            format!("{key} {direction} NULLS {nulls}")
        });
        let position = Some(row_number(select.query.as_ref(), &keys.collect::<Vec<_>>()));
        let sorted = self.write(Select { position, ..select });
        Ok(if sort.fetch.is_some() { self.limited(sorted, Wanted { skip: 0, end: sort.fetch }) } else { sorted })
    }

    fn aggregate(&mut self, aggregate: &Aggregate, select: Select) -> Result<Node> {
        // Groups are computed first, so that each is a column by the time it is named twice.
        let (schema, width) = (aggregate.input.schema(), select.columns.len());
        let keys = self.print(&aggregate.group_expr, schema, &select.columns)?;
        let keyed = self.write(Select { columns: [select.columns, keys].concat(), position: None, ..select });
        let select = self.select(&keyed, aggregate.aggr_expr.iter().any(needs_query));
        let (inputs, keys) = select.columns.split_at(width);
        let columns = [keys, &self.print(&aggregate.aggr_expr, schema, inputs)?].concat();
        let groups = keys.iter().chain(&select.query).cloned().collect();
        let grouped = self.write(Select { columns, groups, ..select });
        if !grouped.by_query || !aggregate.group_expr.is_empty() {
            return Ok(grouped);
        }
        // A query that has no rows still has its one result.
        let columns = grouped.columns("a").into_iter().zip(&aggregate.aggr_expr).map(|(column, call)| {
            let counts =
                matches!(call.clone().unalias_nested().data, Expr::AggregateFunction(f) if f.func.name() == "count");
            if counts { format!("COALESCE({column}, 0)") } else { column }
        });
        let from = format!("{} p LEFT JOIN {} a ON a.q = p.q", self.table, grouped.name);
        Ok(self.write(Select { columns: columns.collect(), query: Some("p.q".into()), from, ..Select::default() }))
    }

    fn window(&mut self, window: &Window, mut select: Select) -> Result<Select> {
        for call in &window.window_expr {
            let mut call = self.translate(call, window.input.schema(), &select.columns)?;
            if let (Expr::WindowFunction(call), Some(query)) = (&mut call, &select.query) {
                call.params.partition_by.insert(0, verbatim(query));
            }
            select.columns.push(to_sql(call)?);
        }
        Ok(Select { position: None, ..select })
    }

    fn union(&mut self, inputs: &[&LogicalPlan]) -> Result<Node> {
        let nodes = inputs.iter().map(|input| self.node(input)).collect::<Result<Vec<_>>>()?;
        let by_query = nodes.iter().any(|node| node.by_query);
        let alike = nodes
            .iter()
            .map(|node| self.write(Select { position: None, ..self.select(node, by_query && !node.by_query) }));
        let alike: Vec<_> = alike.collect();
        let selects: Vec<_> = alike.iter().map(|node| format!("SELECT * FROM {}", node.name)).collect();
        Ok(self.push(selects.join(" UNION ALL "), alike[0].clone()))
    }

    fn join(&mut self, join: &Join) -> Result<Node> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
        let (mut left, mut right) = (self.node(&join.left)?, self.node(&join.right)?);
        let with_constants = join.on.iter().flat_map(|(l, r)| [l, r]).chain(&join.filter).any(needs_query);
        if join.join_type != Inner && (left.by_query || right.by_query || with_constants) {
            left = self.for_each_query(left);
            right = if matches!(join.join_type, Right | Full) { self.for_each_query(right) } else { right };
        }
        let (mut select, rights) =
            (Select { position: None, ..self.select(&left, with_constants) }, right.columns("b"));
        let left_keys = self.print(join.on.iter().map(|(key, _)| key), join.left.schema(), &select.columns)?;
        let right_keys = self.print(join.on.iter().map(|(_, key)| key), join.right.schema(), &rights)?;
        let equals = if join.null_equality == NullEquality::NullEqualsNull { "IS NOT DISTINCT FROM" } else { "=" };
        let mut conditions: Vec<_> =
            left_keys.iter().zip(&right_keys).map(|(l, r)| format!("({l}) {equals} ({r})")).collect();
        if let Some(filter) = &join.filter {
            let both = build_join_schema(join.left.schema(), join.right.schema(), &Inner)?;
            conditions.extend(bracketed(self.print([filter], &both, &[&select.columns[..], &rights].concat())?));
        }
        conditions.extend(select.query.as_ref().filter(|_| right.by_query).map(|query| format!("{query} = b.q")));
        let rows = |conditions: &[String]| format!("FROM {} b{}", right.name, clause("WHERE", conditions, " AND "));
        let found = match (join.null_aware, &left_keys[..]) {
            (false, _) => format!("EXISTS (SELECT 1 {})", rows(&conditions)),
            (true, [key]) => format!("({key}) IN (SELECT {} {})", right_keys[0], rows(&conditions[1..])),
            (true, _) => return not_impl_err!("no rule prints a NOT IN with several keys"),
        };
        match join.join_type {
            LeftSemi => select.conditions.push(found),
            LeftAnti => select.conditions.push(format!("NOT ({found})")),
            LeftMark => select.columns.push(found),
            kind @ (Inner | Left | Right | Full) if kind != Full && kind != Right || !with_constants => {
                let on = if conditions.is_empty() { "1 = 1".to_owned() } else { conditions.join(" AND ") };
                select.from += &format!(" {} JOIN {} b ON {on}", kind.to_string().to_uppercase(), right.name);
                select.columns.extend(rights);
                select.query = match (select.query, right.by_query) {
                    (Some(query), true) if matches!(kind, Right | Full) => Some(format!("COALESCE({query}, b.q)")),
                    (query, by_query) => query.or(by_query.then(|| "b.q".to_owned())),
                };
            }
            kind => return not_impl_err!("no rule prints this {kind} join"),
        }
        Ok(self.write(select))
    }
}

fn bracketed(conditions: Vec<String>) -> Vec<String> {
    conditions.into_iter().map(|condition| format!("({condition})")).collect()
}
