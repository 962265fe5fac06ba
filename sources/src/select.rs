//! A query of one table, as data. Columns are given by their places in the table.

use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

use crate::{
    Error, TableInfo,
    error::excerpt,
    kind::Kind,
    sql::{Literals, Statement},
    table::Form,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Select {
    pub table: TableInfo,
    pub filters: Vec<Predicate>,
    /// With none, batches carry only a row count.
    pub columns: Vec<usize>,
    /// If given, `columns` are the grouping keys, and these follow them in the output.
    pub aggregates: Option<Vec<Aggregate>>,
    pub limit: Option<u64>,
}

/// True, false or NULL, as in SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    Compare(usize, Comparison, Literal),
    CompareColumns(usize, Comparison, usize),
    In(usize, Vec<Literal>),
    IsNull(usize),
    /// Case-sensitive, with backslash as its escape.
    Like(usize, String),
    /// A bare boolean column, so NULL where the column is.
    IsTrue(usize),
    Not(Box<Predicate>),
    And(Box<Predicate>, Box<Predicate>),
    Or(Box<Predicate>, Box<Predicate>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

/// A value of a column's own Arrow type, and never NULL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Literal {
    Boolean(bool),
    Integer(i64),
    Float(#[serde(with = "bits")] f64),
    /// Digits and scale.
    Decimal(i128, i8),
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970.
    Timestamp(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Aggregate {
    CountRows,
    Count(usize),
    Sum(usize),
    Min(usize),
    Max(usize),
}

/// One column of a select's result.
pub(crate) struct Output {
    pub name: String,
    pub kind: Kind,
    pub form: Form,
    pub aggregate: Option<Aggregate>,
}

impl Select {
    pub fn schema(&self) -> Schema {
        let field = |output: Output| {
            let counts = matches!(output.aggregate, Some(Aggregate::CountRows | Aggregate::Count(_)));
            Field::new(output.name, output.kind.data_type(), !counts)
        };
        Schema::new(self.outputs().into_iter().map(field).collect::<Vec<_>>())
    }

    /// The statement that the database runs, with its parameters written in.
    pub fn sql(&self) -> String {
        Statement::of(self, Literals::Inline).text
    }

    pub(crate) fn outputs(&self) -> Vec<Output> {
        let columns = &self.table.columns;
        let plain = self.columns.iter().map(|&index| &columns[index]).map(|column| Output {
            name: column.name.clone(),
            kind: column.kind.clone(),
            form: column.form,
            aggregate: None,
        });
        let aggregated = self.aggregates.iter().flatten().map(|&aggregate| {
            let call = |function: &str, index: usize| format!("{function}({})", columns[index].name);
            let (name, kind) = match aggregate {
                Aggregate::CountRows => ("count(*)".to_owned(), Kind::Int64),
                Aggregate::Count(index) => (call("count", index), Kind::Int64),
                Aggregate::Sum(index) => (call("sum", index), columns[index].kind.sum().unwrap_or(Kind::Float64)),
                Aggregate::Min(index) => (call("min", index), columns[index].kind.clone()),
                Aggregate::Max(index) => (call("max", index), columns[index].kind.clone()),
            };
            Output { name, kind, form: Form::Typed, aggregate: Some(aggregate) }
        });
        plain.chain(aggregated).collect()
    }

    pub(crate) fn misfit(&self, column: &str, kind: &Kind, value: &str) -> Error {
        let (table, kind) = (self.table.name.clone(), kind.data_type().to_string());
        Error::Misfit { table, column: column.to_owned(), value: excerpt(value), kind }
    }
}

/// JSON has no NaN and no infinity.
mod bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}
