//! Which filters and aggregates a database answers exactly as DataFusion would.

use std::ops::RangeInclusive;

use arrow::temporal_conversions::MICROSECONDS_IN_DAY;

use crate::{Aggregate, Literal, Predicate, Select, TableInfo, kind::Kind, table::Dialect};

/// Both keep well within what the databases parse, and the depth within what serde_json does.
const MAX_DEPTH: usize = 32;
const MAX_LIST: usize = 1000;

/// The years 1 to 9999, which both databases write with four digits.
const PLAIN_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

impl TableInfo {
    pub fn can_filter(&self, predicate: &Predicate) -> bool {
        self.can_test(predicate, MAX_DEPTH)
    }

    pub fn can_group(&self, column: usize) -> bool {
        // A database may show the group of both zeros as -0.
        self.comparable(column).is_some_and(|kind| !matches!(kind, Kind::Float32 | Kind::Float64))
    }

    pub fn can_aggregate(&self, aggregate: &Aggregate) -> bool {
        match *aggregate {
            Aggregate::CountRows => true,
            Aggregate::Count(column) => column < self.columns.len(),
            Aggregate::Sum(column) => self.comparable(column).is_some_and(|kind| kind.sum().is_some()),
            Aggregate::Min(column) | Aggregate::Max(column) => {
                self.comparable(column).is_some_and(|kind| *kind != Kind::Binary)
            }
        }
    }

    fn can_test(&self, predicate: &Predicate, depth: usize) -> bool {
        let inner = |predicate| depth > 0 && self.can_test(predicate, depth - 1);
        match predicate {
            Predicate::Compare(column, _, literal) => self.can_compare(*column, literal),
            Predicate::CompareColumns(left, _, right) => {
                self.comparable(*left).is_some_and(|kind| self.comparable(*right) == Some(kind))
            }
            Predicate::In(column, list) => {
                (1..=MAX_LIST).contains(&list.len()) && list.iter().all(|literal| self.can_compare(*column, literal))
            }
            Predicate::IsNull(column) => *column < self.columns.len(),
            Predicate::Like(column, pattern) => self.comparable(*column) == Some(&Kind::Text) && self.can_like(pattern),
            Predicate::IsTrue(column) => self.comparable(*column) == Some(&Kind::Boolean),
            Predicate::Not(operand) => inner(operand),
            Predicate::And(left, right) | Predicate::Or(left, right) => inner(left) && inner(right),
        }
    }

    fn can_compare(&self, column: usize, literal: &Literal) -> bool {
        match (self.comparable(column), literal) {
            (Some(Kind::Boolean), Literal::Boolean(_)) => true,
            (Some(Kind::Int16 | Kind::Int32 | Kind::Int64), Literal::Integer(_)) => true,
            // SQLite takes NaN for NULL. PostgreSQL has one NaN, where Arrow tells them apart by their bits.
            (Some(Kind::Float32 | Kind::Float64), Literal::Float(value)) => !value.is_nan(),
            (Some(Kind::Decimal { scale, .. }), Literal::Decimal(_, given)) => scale == given,
            (Some(Kind::Text), Literal::Text(text)) => !text.contains('\0'),
            (Some(Kind::Date), Literal::Date(days)) => PLAIN_DAYS.contains(&i64::from(*days)),
            (Some(Kind::Timestamp | Kind::Instant), Literal::Timestamp(micros)) => {
                PLAIN_DAYS.contains(&micros.div_euclid(MICROSECONDS_IN_DAY))
            }
            _ => false,
        }
    }

    fn can_like(&self, pattern: &str) -> bool {
        !pattern.contains('\0')
            && match self.dialect {
                // A pattern that ends in its escape is an error there.
                Dialect::Postgres => !pattern.ends_with('\\'),
                Dialect::Sqlite => Substring::of(pattern).is_some(),
            }
    }

    fn comparable(&self, column: usize) -> Option<&Kind> {
        self.columns.get(column).filter(|column| column.comparable).map(|column| &column.kind)
    }
}

impl Select {
    pub(crate) fn is_pushable(&self) -> bool {
        let table = &self.table;
        self.filters.iter().all(|filter| table.can_filter(filter))
            && self.aggregates.iter().flatten().all(|aggregate| table.can_aggregate(aggregate))
            && self.columns.iter().all(|&column| match self.aggregates {
                Some(_) => table.can_group(column),
                None => column < table.columns.len(),
            })
    }
}

/// `text%` or `%text%`. SQLite's LIKE ignores case and its GLOB stops at a NUL, so only these
/// patterns, which `instr` can test, go to it.
pub(crate) struct Substring<'a> {
    pub text: &'a str,
    pub at_start: bool,
}

impl<'a> Substring<'a> {
    pub(crate) fn of(pattern: &'a str) -> Option<Self> {
        let head = pattern.strip_suffix('%')?;
        let text = head.strip_prefix('%').unwrap_or(head);
        (!text.contains(['%', '_', '\\'])).then_some(Self { text, at_start: text == head })
    }
}
