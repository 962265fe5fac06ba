//! Writes a select in its database's SQL.

use arrow::{
    datatypes::{Decimal128Type, DecimalType},
    temporal_conversions::{date32_to_datetime, timestamp_us_to_datetime},
};

use crate::{
    Aggregate, ColumnInfo, Comparison, Literal, Predicate, Select, TableInfo,
    kind::Kind,
    pushdown::Substring,
    table::{Dialect, Form},
};

#[derive(Clone, Copy)]
pub(crate) enum Literals {
    /// As parameters, to be run.
    Bound,
    /// In the text, to be shown.
    Inline,
}

pub(crate) struct Statement {
    pub text: String,
    pub parameters: Vec<Literal>,
}

impl Statement {
    pub(crate) fn of(select: &Select, literals: Literals) -> Self {
        let mut writer = Writer { table: &select.table, literals, parameters: Vec::new() };
        let column = |&index: &usize| match select.aggregates {
            Some(_) => writer.equated(index),
            None => writer.read(index),
        };
        let aggregates = select.aggregates.iter().flatten().map(|&aggregate| writer.aggregate(aggregate));
        let mut outputs: Vec<_> = select.columns.iter().map(column).chain(aggregates).collect();
        if outputs.is_empty() {
            outputs.push(if select.aggregates.is_some() { "count(*)" } else { "1" }.to_owned());
        }

        let mut text = format!("SELECT {} FROM {}", outputs.join(", "), select.table.relation());
        if !select.filters.is_empty() {
            let filters: Vec<_> = select.filters.iter().map(|filter| writer.predicate(filter)).collect();
            text += &format!(" WHERE {}", filters.join(" AND "));
        }
        if select.aggregates.is_some() && !select.columns.is_empty() {
            let places: Vec<_> = (1..=select.columns.len()).map(|place| place.to_string()).collect();
            text += &format!(" GROUP BY {}", places.join(", "));
        }
        if let Some(limit) = select.limit {
            text += &format!(" LIMIT {}", limit.min(i64::MAX as u64));
        }
        Self { text, parameters: writer.parameters }
    }
}

impl Dialect {
    pub(crate) fn quote(self, name: &str) -> String {
        match self {
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            // SQLite reads an unknown name in double quotes as a string.
            Self::Sqlite => format!("`{}`", name.replace('`', "``")),
        }
    }
}

impl TableInfo {
    pub(crate) fn relation(&self) -> String {
        self.path.each_ref().map(|part| self.dialect.quote(part)).join(".")
    }

    /// The expression whose values are read for a column.
    pub(crate) fn value(&self, column: &ColumnInfo) -> String {
        let name = self.dialect.quote(&column.name);
        match (column.form, &column.kind) {
            (Form::Cast, Kind::List(_)) => format!("{name}::text[]"),
            (Form::Cast, _) => format!("{name}::text"),
            _ => name,
        }
    }
}

impl Literal {
    /// As both databases read it.
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Boolean(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Decimal(digits, scale) => Decimal128Type::format_decimal(*digits, u8::MAX, *scale),
            Self::Text(text) => text.clone(),
            Self::Date(days) => date32_to_datetime(*days).unwrap_or_default().date().to_string(),
            // PostgreSQL ignores the zone where the type has none.
            Self::Timestamp(micros) => format!("{}+00", timestamp_us_to_datetime(*micros).unwrap_or_default()),
        }
    }
}

struct Writer<'a> {
    table: &'a TableInfo,
    literals: Literals,
    parameters: Vec<Literal>,
}

impl Writer<'_> {
    fn read(&self, index: usize) -> String {
        self.table.value(&self.table.columns[index])
    }

    /// The column in Arrow's order, which for text is that of its bytes.
    fn ordered(&self, index: usize) -> String {
        let column = &self.table.columns[index];
        // The plus drops the affinity, which could turn a literal into another type.
        let plus = if column.form == Form::Guessed { "+" } else { "" };
        let collation = match (&column.kind, self.table.dialect) {
            (Kind::Text, Dialect::Postgres) => " COLLATE \"C\"",
            (Kind::Text | Kind::Date, Dialect::Sqlite) => " COLLATE BINARY",
            _ => "",
        };
        format!("{plus}{}{collation}", self.read(index))
    }

    /// The column for a test of equality. PostgreSQL's deterministic collations all agree on that,
    /// and the column's own keeps its indexes of use.
    fn equated(&self, index: usize) -> String {
        match (self.table.dialect, self.table.columns[index].form) {
            (Dialect::Postgres, Form::Typed) => self.read(index),
            _ => self.ordered(index),
        }
    }

    fn literal(&mut self, index: usize, literal: &Literal) -> String {
        self.parameters.push(literal.clone());
        let plain = match literal {
            Literal::Float(value) => value.is_finite(),
            _ => matches!(literal, Literal::Boolean(_) | Literal::Integer(_) | Literal::Decimal(..)),
        };
        match (self.literals, self.table.dialect) {
            (Literals::Inline, _) if plain => literal.text(),
            (Literals::Inline, _) => format!("'{}'", literal.text().replace('\'', "''")),
            (Literals::Bound, Dialect::Sqlite) => "?".to_owned(),
            (Literals::Bound, Dialect::Postgres) => {
                let kind = match literal {
                    Literal::Boolean(_) => "bool",
                    Literal::Integer(_) => "int8",
                    Literal::Float(_) => "float8",
                    Literal::Decimal(..) => "numeric",
                    Literal::Text(_) => "text",
                    Literal::Date(_) => "date",
                    Literal::Timestamp(_) if self.table.columns[index].kind == Kind::Instant => "timestamptz",
                    Literal::Timestamp(_) => "timestamp",
                };
                format!("${}::{kind}", self.parameters.len())
            }
        }
    }

    fn predicate(&mut self, predicate: &Predicate) -> String {
        match predicate {
            Predicate::Compare(index, comparison, literal) => {
                let equates = matches!(comparison, Comparison::Eq | Comparison::NotEq);
                let column = if equates { self.equated(*index) } else { self.ordered(*index) };
                format!("{column} {} {}", symbol(*comparison), self.literal(*index, literal))
            }
            Predicate::CompareColumns(left, comparison, right) => {
                format!("{} {} {}", self.ordered(*left), symbol(*comparison), self.ordered(*right))
            }
            Predicate::In(index, list) => {
                let list: Vec<_> = list.iter().map(|literal| self.literal(*index, literal)).collect();
                format!("{} IN ({})", self.equated(*index), list.join(", "))
            }
            Predicate::IsNull(index) => format!("{} IS NULL", self.read(*index)),
            Predicate::Like(index, pattern) => match (self.table.dialect, Substring::of(pattern)) {
                (Dialect::Sqlite, Some(Substring { text, at_start })) => {
                    let text = self.literal(*index, &Literal::Text(text.to_owned()));
                    format!("instr({}, {text}) {}", self.read(*index), if at_start { "= 1" } else { "> 0" })
                }
                _ => format!("{} LIKE {}", self.ordered(*index), self.literal(*index, &Literal::Text(pattern.clone()))),
            },
            Predicate::IsTrue(index) => self.read(*index),
            Predicate::Not(operand) => format!("NOT ({})", self.predicate(operand)),
            Predicate::And(left, right) => format!("({} AND {})", self.predicate(left), self.predicate(right)),
            Predicate::Or(left, right) => format!("({} OR {})", self.predicate(left), self.predicate(right)),
        }
    }

    fn aggregate(&self, aggregate: Aggregate) -> String {
        let extreme = |index: usize, function, of_booleans| match (self.table.dialect, &self.table.columns[index].kind)
        {
            (Dialect::Postgres, Kind::Boolean) => format!("{of_booleans}({})", self.read(index)),
            _ => format!("{function}({})", self.ordered(index)),
        };
        match aggregate {
            Aggregate::CountRows => "count(*)".to_owned(),
            Aggregate::Count(index) => format!("count({})", self.read(index)),
            Aggregate::Sum(index) => self.sum(index),
            Aggregate::Min(index) => extreme(index, "min", "bool_and"),
            Aggregate::Max(index) => extreme(index, "max", "bool_or"),
        }
    }

    fn sum(&self, index: usize) -> String {
        let x = self.read(index);
        match (self.table.dialect, &self.table.columns[index].kind) {
            (Dialect::Postgres, Kind::Float32) => format!("sum({x}::float8)"),
            (Dialect::Postgres, _) => format!("sum({x})"),
            // SQLite gives NULL for the NaN that opposite infinities add up to.
            (Dialect::Sqlite, Kind::Float64) => format!("iif(count({x}), ifnull(total({x}), 'NaN'), NULL)"),
            // DataFusion's sum wraps round where SQLite's fails, so each half is added apart.
            (Dialect::Sqlite, _) => {
                let low = format!("sum({x} & 0xffffffff)");
                format!("((sum({x} >> 32) + ({low} >> 32)) << 32) | ({low} & 0xffffffff)")
            }
        }
    }
}

fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Eq => "=",
        Comparison::NotEq => "<>",
        Comparison::Lt => "<",
        Comparison::LtEq => "<=",
        Comparison::Gt => ">",
        Comparison::GtEq => ">=",
    }
}
