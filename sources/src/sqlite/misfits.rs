//! Looks for values of the wrong type in the columns that SQLite is to compare or add. It would
//! answer without complaint: to it, any text is above every number, and adds up as zero.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::decode::{EXACT_IN_DOUBLE, shown};
use crate::{Aggregate, ColumnInfo, Predicate, Select, error::Result, kind::Kind, table::Form};

pub(super) fn check(connection: &Connection, select: &Select) -> Result<()> {
    let table = &select.table;
    let columns = compared(select).into_iter().map(|index| &table.columns[index]);
    let columns: Vec<_> = columns.filter(|column| column.form != Form::Typed).collect();
    if columns.is_empty() {
        return Ok(());
    }
    let test = |(place, column): (usize, &&ColumnInfo)| {
        format!("WHEN {} THEN {place}", is_misfit(&table.value(column), &column.kind))
    };
    let culprit = format!("CASE {} END", columns.iter().enumerate().map(test).collect::<Vec<_>>().join(" "));
    let values = columns.iter().map(|column| table.value(column)).collect::<Vec<_>>().join(", ");
    let sql = format!("SELECT {culprit}, {values} FROM {} WHERE {culprit} IS NOT NULL", table.relation());
    let mut statement = connection.prepare(&sql)?;
    let mut rows = statement.query([])?;
    let Some(row) = rows.next()? else { return Ok(()) };
    let place: usize = row.get(0)?;
    Err(select.misfit(&columns[place].name, &columns[place].kind, &shown(row.get_ref(place + 1)?)))
}

/// True in SQL, rather than false or NULL, for the values that `decode::fitted` refuses.
fn is_misfit(x: &str, kind: &Kind) -> String {
    let fits = match kind {
        Kind::Boolean => format!("typeof({x}) = 'integer' AND +{x} IN (0, 1)"),
        Kind::Int64 => format!("typeof({x}) = 'integer'"),
        Kind::Float64 => format!(
            "typeof({x}) = 'real' OR typeof({x}) = 'integer' AND +{x} BETWEEN -{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE}"
        ),
        Kind::Date => format!("length({x}) = 10 AND date({x}, '+0 days') IS +{x} COLLATE BINARY"),
        Kind::Binary => format!("typeof({x}) = 'blob'"),
        _ => format!("typeof({x}) = 'text'"),
    };
    format!("NOT ({fits}) AND {x} IS NOT NULL")
}

fn compared(select: &Select) -> BTreeSet<usize> {
    let mut columns = BTreeSet::new();
    let mut predicates: Vec<_> = select.filters.iter().collect();
    while let Some(predicate) = predicates.pop() {
        match predicate {
            Predicate::Compare(column, ..)
            | Predicate::In(column, _)
            | Predicate::Like(column, _)
            | Predicate::IsTrue(column) => columns.extend([column]),
            Predicate::CompareColumns(left, _, right) => columns.extend([left, right]),
            Predicate::IsNull(_) => {}
            Predicate::Not(operand) => predicates.push(operand),
            Predicate::And(left, right) | Predicate::Or(left, right) => predicates.extend([&**left, &**right]),
        }
    }
    if let Some(aggregates) = &select.aggregates {
        columns.extend(&select.columns);
        columns.extend(aggregates.iter().filter_map(|aggregate| match aggregate {
            Aggregate::Sum(column) | Aggregate::Min(column) | Aggregate::Max(column) => Some(column),
            Aggregate::CountRows | Aggregate::Count(_) => None,
        }));
    }
    columns
}
