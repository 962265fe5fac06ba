//! Lists a file's tables, and gives each column a type.

use rusqlite::{Connection, Row};

use super::sample::{Sample, Seen};
use crate::{
    ColumnInfo, TableInfo,
    error::Result,
    kind::Kind,
    table::{Dialect, Form, named},
};

const RELATIONS: &str = r"
    SELECT name, type = 'table', strict, NOT wr FROM pragma_table_list
    WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name";

/// A primary key without an index is the rowid.
const COLUMNS: &str = "
    SELECT name, upper(type), hidden > 1, pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
    FROM pragma_table_xinfo(?1) WHERE hidden <> 1 ORDER BY cid";

struct Relation {
    name: String,
    /// Not a view or a virtual table.
    stored: bool,
    strict: bool,
    has_rowid: bool,
}

struct Declaration {
    name: String,
    declared: String,
    generated: bool,
    is_rowid: bool,
}

fn relations(connection: &Connection) -> Result<Vec<Relation>> {
    let relation = |row: &Row| {
        Ok(Relation { name: row.get(0)?, stored: row.get(1)?, strict: row.get(2)?, has_rowid: row.get(3)? })
    };
    Ok(connection.prepare(RELATIONS)?.query_map([], relation)?.collect::<rusqlite::Result<_>>()?)
}

pub(crate) fn table_names(connection: &Connection) -> Result<Vec<String>> {
    Ok(relations(connection)?.into_iter().map(|relation| relation.name).collect())
}

pub(crate) fn describe(connection: &Connection, name: &str) -> Result<Option<TableInfo>> {
    let relations = relations(connection)?;
    let Some(relation) = named(&relations, name, |relation| relation.name.clone()) else { return Ok(None) };
    let (name, path) = (relation.name.clone(), ["main".to_owned(), relation.name.clone()]);
    let mut table = TableInfo { name, columns: Vec::new(), rows: 0.0, dialect: Dialect::Sqlite, path };

    let declaration = |row: &Row| {
        Ok(Declaration { name: row.get(0)?, declared: row.get(1)?, generated: row.get(2)?, is_rowid: row.get(3)? })
    };
    let declarations: Vec<_> =
        connection.prepare(COLUMNS)?.query_map([&relation.name], declaration)?.collect::<rusqlite::Result<_>>()?;
    let mut sample = Sample::new(declarations.iter().map(|column| candidates(&column.declared)));
    // A view's first row may cost a whole scan.
    if relation.stored || sample.columns.iter().any(|seen| seen.kinds.len() > 1) {
        sample.read(connection, &table.relation())?;
    }
    table.rows = rows(connection, relation, &table, &sample)?;

    let utf8 = connection.query_row("SELECT encoding = 'UTF-8' FROM pragma_encoding", [], |row| row.get(0))?;
    for (declaration, seen) in declarations.into_iter().zip(&sample.columns) {
        let (kind, form) = typed(relation, &declaration, seen);
        let comparable = match kind {
            Kind::Text => utf8 && form != Form::Mixed,
            // One moment has many spellings.
            Kind::Timestamp => false,
            _ => true,
        };
        let bytes = kind.bytes((sample.rows > 0).then(|| seen.bytes as f64 / sample.rows as f64));
        let distinct = match seen.hashes.len() {
            0 => None,
            count if sample.whole || count * 10 <= sample.rows => Some(count as f64),
            count => (count == sample.rows).then_some(table.rows),
        };
        table.columns.push(ColumnInfo { name: declaration.name, bytes, distinct, kind, form, comparable });
    }
    Ok(Some(table))
}

/// The kinds that a column so declared may be, best first. The rules for a single kind are those
/// by which SQLite gives a column its affinity.
fn candidates(declared: &str) -> Vec<Kind> {
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let likely = match declared {
        _ if has(&["INT"]) => return vec![Kind::Int64],
        _ if has(&["CHAR", "CLOB", "TEXT"]) => return vec![Kind::Text],
        _ if has(&["BLOB"]) => Kind::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => return vec![Kind::Float64],
        _ if has(&["BOOL"]) => Kind::Boolean,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Kind::Timestamp,
        // SQLite stores 2.0 there as 2, so whole numbers at the start prove nothing.
        _ if has(&["NUM", "DEC", "MONEY"]) => Kind::Float64,
        "DATE" => Kind::Date,
        _ => Kind::Text,
    };
    vec![likely, Kind::Int64, Kind::Float64, Kind::Text, Kind::Binary]
}

fn typed(relation: &Relation, column: &Declaration, seen: &Seen) -> (Kind, Form) {
    let enforced = column.is_rowid || relation.strict && !column.generated && column.declared != "ANY";
    match candidates(&column.declared).as_slice() {
        [kind, ..] if relation.stored && enforced => (kind.clone(), Form::Typed),
        [kind] => (kind.clone(), if relation.stored { Form::Declared } else { Form::Guessed }),
        // With no value to go by, a column that is not known to be text may turn out to hold anything.
        [Kind::Text, ..] if seen.hashes.is_empty() => (Kind::Text, Form::Mixed),
        _ => seen.kinds.first().map_or((Kind::Text, Form::Mixed), |kind| (kind.clone(), Form::Guessed)),
    }
}

/// As many rows as the file has room for, or as the rowids have if that is fewer.
fn rows(connection: &Connection, relation: &Relation, table: &TableInfo, sample: &Sample) -> Result<f64> {
    if sample.whole {
        return Ok(sample.rows as f64);
    }
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, f64>(0));
    let width = sample.bytes().checked_div(sample.rows).unwrap_or(8 * sample.columns.len());
    let mut rows =
        number("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")? / (width + 1) as f64;
    if relation.stored && relation.has_rowid {
        let end = |function| format!("(SELECT {function}(_rowid_) FROM {})", table.relation());
        rows = rows.min(number(&format!("SELECT ifnull({} - {} + 1, 0)", end("max"), end("min")))?);
    }
    Ok(rows.max(sample.rows as f64))
}
