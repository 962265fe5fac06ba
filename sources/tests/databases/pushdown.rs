//! Whatever may be pushed into a database gives what Arrow gives over the rows read whole.

use arrow::{array::*, compute::cast, datatypes::*};
use fastrand::Rng;
use gleaner_sources::{Aggregate, Comparison, Database, Literal, Predicate, Select};

use crate::{
    fixtures::{Sqlite, answer, at, read, snapshot, whole},
    oracle::{comparable, expected},
    server::Postgres,
};

const TEXTS: &str = r#"'' | ' ' | 'a' | 'A' | 'a ' | 'b' | 'B' | 'ab' | 'a%' | 'a_' | 'a\' | 'é' | 'z' | '10' | '9' | 'it''s' | '"; --' | '$1?' | '😀' | 'Ａ'"#;
const PATTERNS: [&str; 17] =
    ["", "%", "%%", "_", "a", "a%", "A%", "%a%", "%b", "a_", r"a\%", r"a\_", r"a\\", r"\a%", r"a\", "%'%", "% "];
const BIG: &str = "0 | 1 | -1 | 4294967296 | 9007199254740993 | 9223372036854775807 | -9223372036854775807";
const DATES: &str = "'1970-01-01' | '1969-12-31' | '2024-02-29' | '0001-01-01' | '9999-12-31'";

#[tokio::test]
async fn postgres_answers_as_arrow_does() {
    let floats = "0 | '-0' | 1.5 | -2.25 | 1024 | 'NaN' | -'NaN'::float8 | 'Infinity' | '-Infinity'";
    let times = "'1970-01-01 00:00+00' | '1969-12-31 23:59:59.999999+00' | '2024-03-31 02:30+02' | '0044-03-15 BC'";
    let columns = [
        ("bool", "true | false"),
        ("int2", "0 | 32767 | -32768"),
        ("positive", "1 | 2 | 2147483647"),
        ("int8", BIG),
        ("int8", BIG),
        ("float4", "0 | '-0' | 0.1 | 3 | 'NaN'"),
        ("float8", floats),
        ("float8", floats),
        ("numeric(7, 2)", "0 | 0.01 | -0.5 | 99999.99 | 10000"),
        ("numeric(38, 5)", "0.00001 | -12 | 999999999999999999999999999999999.99999"),
        ("numeric", "1 | 1.0 | 0.1 | 0.10000000000000000001"),
        ("text", TEXTS),
        ("text COLLATE \"und-x-icu\"", TEXTS),
        ("text COLLATE caseless", TEXTS),
        ("varchar(9) COLLATE \"POSIX\"", TEXTS),
        ("char(6)", TEXTS),
        ("mood", "'sad' | 'ok' | 'happy'"),
        ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11' | '00000000-0000-0000-0000-000000000000'"),
        ("json", "'{}' | '{ }' | 'null'"),
        ("pair", "ROW(NULL, NULL) | ROW(1, NULL) | ROW(1, 2)"),
        ("bytea", r"'' | '\x00' | '\xff'"),
        ("int4[]", "'{}' | '{1,NULL}'"),
        ("date", &format!("{DATES} | '0044-03-15 BC' | '12000-01-01'")),
        ("timestamp", times),
        ("timestamptz", times),
        ("time", "'00:00' | '23:59:59.999999'"),
        ("interval", "'1 day' | '24 hours' | '1 month' | '30 days'"),
    ];
    let server = Postgres::start(&format!(
        "CREATE DOMAIN positive AS int4 CHECK (VALUE > 0);
         CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
         CREATE TYPE pair AS (x int, y int);
         CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
         {}",
        table(&columns)
    ));
    check(&at(&server.url()), "t", 600).await;
}

#[tokio::test]
async fn sqlite_answers_as_arrow_does() {
    let floats = "0 | -0.0 | 1.5 | -2.25 | 1024 | 9e999 | -9e999";
    let columns = [
        ("BOOLEAN", "0 | 1"),
        ("INTEGER", BIG),
        ("BIGINT", BIG),
        ("REAL", floats),
        ("DECIMAL(10, 2)", "2 | 2.5 | -0.25"),
        ("", floats),
        ("", "1 | 2 | 10"),
        ("", "1 | '1' | 1.0 | x'31'"),
        ("", TEXTS),
        ("TEXT", &format!("{TEXTS} | 'a' || char(0) || 'b'")),
        ("TEXT COLLATE NOCASE", TEXTS),
        ("VARCHAR(9) COLLATE RTRIM", TEXTS),
        ("STRING", "'a' | ' ' | '1x' | '+'"),
        ("BLOB", "x'' | x'00' | x'ff'"),
        ("DATE", DATES),
        ("DATETIME", "'2024-01-01 00:00:00' | '2024-01-01T00:00:00' | '2024-01-01 01:00:00+01:00'"),
    ];
    for encoding in ["UTF-8", "UTF-16le"] {
        let file = Sqlite::with(&format!(
            "PRAGMA encoding = '{encoding}'; {};
             CREATE INDEX caseless ON t (\"c10 \"\"`\");
             CREATE VIEW v AS SELECT * FROM t UNION ALL SELECT * FROM t WHERE rowid < 9",
            table(&columns)
        ));
        check(&file.database, "t", 1500).await;
        check(&file.database, "v", 500).await;
    }
}

#[tokio::test]
async fn what_cannot_be_pushed_is_refused_and_not_run() {
    let file = Sqlite::with("CREATE TABLE t (x REAL)");
    let all = whole(&file.database, "t").await;
    let deep = (0..40).fold(Predicate::IsNull(0), |inner, _| Predicate::Not(Box::new(inner)));
    let nan = Predicate::Compare(0, Comparison::Lt, Literal::Float(f64::NAN));
    for filter in [deep, nan, Predicate::IsNull(1), Predicate::In(0, Vec::new()), Predicate::IsTrue(0)] {
        let select = Select { filters: vec![filter], ..all.clone() };
        let refusal = answer(&snapshot(&file.database).await, &select).await;
        assert_eq!(refusal, "the database cannot run this part of the query on t");
    }
}

/// Makes `t`, with awkward column names, from each column's type and values.
fn table(columns: &[(&str, &str)]) -> String {
    let mut rng = Rng::with_seed(1);
    let declared: Vec<_> = columns.iter().zip(0..).map(|((kind, _), n)| format!("\"c{n} \"\"`\" {kind}")).collect();
    let mut row = || {
        let value = |(_, values): &(&str, &str)| {
            rng.choice(values.split(" | ").chain(["NULL"]).collect::<Vec<_>>()).unwrap().to_owned()
        };
        format!("({})", columns.iter().map(value).collect::<Vec<_>>().join(", "))
    };
    let rows: Vec<_> = (0..80).map(|_| row()).collect();
    format!("CREATE TABLE t ({}); INSERT INTO t VALUES {}", declared.join(", "), rows.join(", "))
}

async fn check(database: &Database, table: &str, cases: u64) {
    let (all, snapshot) = (whole(database, table).await, snapshot(database).await);
    let rows = read(&snapshot, &all).await.unwrap();
    let mut narrowed = 0;
    for seed in 0..cases {
        let select = Cases { rng: Rng::with_seed(seed), rows: &rows }.select(&all);
        let shipped: Select = serde_json::from_str(&serde_json::to_string(&select).unwrap()).unwrap();
        let context = format!("seed {seed}: {}", select.sql());
        let found = read(&snapshot, &shipped).await.unwrap_or_else(|error| panic!("{context}: {error}"));
        assert_eq!(comparable(&found), expected(&rows, &select), "{context}");
        narrowed += u64::from(select.aggregates.is_none() && (1..rows.num_rows()).contains(&found.num_rows()));
    }
    assert!(narrowed > cases / 5, "only {narrowed} filters kept some rows and not others");
}

struct Cases<'a> {
    rng: Rng,
    rows: &'a RecordBatch,
}

impl Cases<'_> {
    fn select(&mut self, all: &Select) -> Select {
        let (mut select, table) = (all.clone(), &all.table);
        let (groups, filters, columns) = (self.rng.bool(), self.rng.usize(1..3), self.rng.usize(0..3));
        let candidates = (0..200).filter_map(|_| self.predicate(2));
        select.filters = candidates.filter(|it| table.can_filter(it)).take(filters - usize::from(groups)).collect();
        select.columns = (0..columns).map(|_| self.column()).filter(|&it| !groups || table.can_group(it)).collect();
        if groups {
            let calls = [|_| Aggregate::CountRows, Aggregate::Count, Aggregate::Sum, Aggregate::Min, Aggregate::Max];
            let calls = (0..self.rng.usize(0..12)).map(|_| calls[self.rng.usize(..calls.len())](self.column()));
            select.aggregates = Some(calls.filter(|call| table.can_aggregate(call)).collect());
        }
        select
    }

    fn column(&mut self) -> usize {
        self.rng.usize(..self.rows.num_columns())
    }

    fn predicate(&mut self, depth: u32) -> Option<Predicate> {
        use Comparison::*;
        let (column, comparison) = (self.column(), self.rng.choice([Eq, NotEq, Lt, LtEq, Gt, GtEq])?);
        Some(match self.rng.u32(..if depth == 0 { 14 } else { 20 }) {
            0..3 => Predicate::Compare(column, comparison, self.literal(column)?),
            3..7 => Predicate::CompareColumns(column, comparison, self.column()),
            7 => Predicate::In(column, (0..3).filter_map(|_| self.literal(column)).collect()),
            8 => Predicate::IsNull(column),
            9..13 => Predicate::Like(column, self.rng.choice(PATTERNS)?.to_owned()),
            13 => Predicate::IsTrue(column),
            14..16 => Predicate::Not(self.predicate(depth - 1)?.into()),
            16..18 => Predicate::And(self.predicate(depth - 1)?.into(), self.predicate(depth - 1)?.into()),
            _ => Predicate::Or(self.predicate(depth - 1)?.into(), self.predicate(depth - 1)?.into()),
        })
    }

    /// A value from any column of this one's type.
    fn literal(&mut self, column: usize) -> Option<Literal> {
        let data_type = self.rows.column(column).data_type();
        let alike: Vec<_> = self.rows.columns().iter().filter(|other| other.data_type() == data_type).collect();
        let value = self.rng.choice(alike)?.slice(self.rng.usize(..self.rows.num_rows()), 1);
        let whole = || cast(&value, &DataType::Int64).unwrap().as_primitive::<Int64Type>().value(0);
        Some(match data_type {
            _ if value.is_null(0) => return None,
            DataType::Boolean => Literal::Boolean(value.as_boolean().value(0)),
            DataType::Int16 | DataType::Int32 | DataType::Int64 => Literal::Integer(whole()),
            DataType::Float32 => Literal::Float(value.as_primitive::<Float32Type>().value(0).into()),
            DataType::Float64 => Literal::Float(value.as_primitive::<Float64Type>().value(0)),
            DataType::Decimal128(_, scale) => Literal::Decimal(value.as_primitive::<Decimal128Type>().value(0), *scale),
            DataType::Utf8View => Literal::Text(value.as_string_view().value(0).to_owned()),
            DataType::Date32 => Literal::Date(whole() as i32),
            DataType::Timestamp(..) => Literal::Timestamp(whole()),
            _ => return None,
        })
    }
}
