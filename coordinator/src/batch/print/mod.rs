//! Prints templates as one standard SQL statement that names each table once.
//!
//! Each node becomes a `WITH` query with the columns `c0`, `c1` and so on. Standard SQL has no sets
//! to intersect, so a row is repeated for each query that has it, with that query's number in `q`.
//! The numbers and the constants come from a table of `VALUES`.

mod exprs;
mod nodes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow::array::ArrayRef;
use datafusion::{common::ScalarValue, error::Result, execution::SessionState, logical_expr::lit};

use super::{group::Group, parameters::Parameters, template::Template};

#[derive(Default)]
pub(super) struct Printer {
    /// For each table, its `WITH` query's number and the columns that are read.
    tables: BTreeMap<String, (usize, BTreeSet<String>)>,
    constants: Vec<String>,
    nodes: Vec<String>,
    /// Each template's last node, and the names of its columns.
    results: Vec<(String, Vec<String>)>,
}

/// Prints one template.
struct Writer<'a> {
    printer: &'a mut Printer,
    parameters: Parameters<'a>,
    /// The name of its table of constants, and that table's columns.
    table: String,
    constants: Vec<ArrayRef>,
    steps: HashMap<String, Node>,
}

/// A `WITH` query.
#[derive(Clone)]
struct Node {
    name: String,
    width: usize,
    /// It has the column `q`. Otherwise its rows are those of every query.
    by_query: bool,
    /// It has the column `n`, which numbers each query's rows from 1.
    is_ordered: bool,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Printer {
    pub(super) fn add(&mut self, template: Template, session: &SessionState) -> Result<()> {
        let (group, table) = (Group::of(template), format!("shared_constants_{}", self.results.len() + 1));
        let (template, parameters) = (&group.templates[0], group.parameters(group.everyone(), session)?);
        let mut writer = Writer { printer: self, parameters, table, constants: Vec::new(), steps: HashMap::new() };
        for step in &template.steps {
            let node = writer.node(&step.plan)?;
            writer.steps.insert(step.name.clone(), node);
        }
        let result = writer.node(&template.plan)?;
        let result = writer.for_each_query(result);
        let result = writer.numbered(result);

        let mut rows = Vec::new();
        for (query, instance) in template.instances.iter().enumerate() {
            let value = |values| exprs::to_sql(lit(ScalarValue::try_from_array(values, query)?));
            let values: String =
                writer.constants.iter().map(|values| Ok(format!(", {}", value(values)?))).collect::<Result<_>>()?;
            rows.extend(instance.statements.iter().map(|number| format!("    ({}{values})", number + 1)));
        }
        let columns: String = (0..writer.constants.len()).map(|column| format!(", p{column}")).collect();
        let constants = format!("{} (q{columns}) AS (VALUES\n{})", writer.table, rows.join(",\n"));
        self.constants.push(constants);
        self.results.push((result.name, template.instances[0].names.to_vec()));
        Ok(())
    }

    /// Each template has columns of its own, which are NULL in the rows of the others.
    pub(super) fn finish(self) -> String {
        let table = |(name, (number, columns)): (&String, &(usize, BTreeSet<String>))| {
            let columns: Vec<_> = columns.iter().map(|column| quoted(column)).collect();
            let columns = if columns.is_empty() { "1 AS one".to_owned() } else { columns.join(", ") };
            format!("shared_table_{number} AS (SELECT {columns} FROM {name})")
        };
        let select = |(own, (node, _)): (usize, &(String, Vec<String>))| {
            let mut columns = String::new();
            for (template, (_, names)) in self.results.iter().enumerate() {
                let prefix = if self.results.len() > 1 { format!("{}.", template + 1) } else { String::new() };
                for (column, name) in names.iter().enumerate() {
                    let value = if template == own { format!("c{column}") } else { "NULL".to_owned() };
                    columns += &format!(", {value} AS {}", quoted(&format!("{prefix}{name}")));
                }
            }
            format!("SELECT q AS query_id, n AS row_id{columns} FROM {node}")
        };
        let with: Vec<_> =
            self.tables.iter().map(table).chain(self.constants.clone()).chain(self.nodes.clone()).collect();
        let selects: Vec<_> = self.results.iter().enumerate().map(select).collect();
        format!("WITH\n  {}\n{}\nORDER BY 1, 2", with.join(",\n  "), selects.join("\nUNION ALL "))
    }
}
