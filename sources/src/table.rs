//! What a database says of one of its tables.

use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

use crate::kind::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableInfo {
    pub name: String,
    pub columns: Vec<ColumnInfo>,
    /// An estimate.
    pub rows: f64,
    pub(crate) dialect: Dialect,
    /// The schema's name and the table's.
    pub(crate) path: [String; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnInfo {
    pub name: String,
    /// The mean width.
    pub bytes: f64,
    pub distinct: Option<f64>,
    pub(crate) kind: Kind,
    pub(crate) form: Form,
    /// Whether the database can be made to compare values as Arrow compares what is read.
    pub(crate) comparable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Dialect {
    Postgres,
    Sqlite,
}

/// How a column's stored values stand to the type that they are read as.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Form {
    /// The database sees to it that they have that type.
    Typed,
    /// PostgreSQL's, of a type that Arrow lacks or compares otherwise. It casts them to text.
    Cast,
    /// SQLite's, declared with that type, which it does not enforce.
    Declared,
    /// SQLite's, not enforced either, in a column whose affinity may be that of another type.
    Guessed,
    /// SQLite's, of several types, and each read as text.
    Mixed,
}

impl TableInfo {
    pub fn schema(&self) -> Schema {
        let field = |column: &ColumnInfo| Field::new(&column.name, column.kind.data_type(), true);
        Schema::new(self.columns.iter().map(field).collect::<Vec<_>>())
    }
}

/// The table called `wanted`, or else the only one that is called so in lower case.
pub(crate) fn named<'a, T>(tables: &'a [T], wanted: &str, name: impl Fn(&T) -> String) -> Option<&'a T> {
    tables.iter().find(|table| name(table) == wanted).or_else(|| {
        let mut alike = tables.iter().filter(|table| name(table).to_lowercase() == wanted.to_lowercase());
        alike.next().filter(|_| alike.next().is_none())
    })
}
