//! How PostgreSQL's tables and types are seen.

use gleaner_sources::{Comparison, Literal, Predicate, Select};

use crate::{
    fixtures::{answer, at, column, snapshot, whole},
    server::{PASSWORD, Postgres, USER},
};

/// A declared type, a value, its Arrow type, and what is read. A `!` marks a value that does not fit.
const CASES: &[[&str; 4]] = &[
    ["bool", "t", "Boolean", "true"],
    ["int2", "-32768", "Int16", "-32768"],
    ["int4", "2147483647", "Int32", "2147483647"],
    ["int8", "-9223372036854775808", "Int64", "-9223372036854775808"],
    ["float4", "0.1", "Float32", "0.1"],
    ["float8", "-0", "Float64", "-0.0"],
    ["numeric(9, 3)", "-100000.05", "Decimal128(9, 3)", "-100000.050"],
    [
        "numeric(38)",
        "99999999999999999999999999999999999999",
        "Decimal128(38, 0)",
        "99999999999999999999999999999999999999",
    ],
    ["numeric(9, 9)", "0.000000001", "Decimal128(9, 9)", "0.000000001"],
    ["numeric(9, 3)", "NaN", "Decimal128(9, 3)", "!NaN"],
    ["numeric(41, 1)", "1.5", "Utf8View", "1.5"],
    ["numeric", "-0.000012345", "Float64", "-0.000012345"],
    ["numeric", "120000", "Float64", "120000.0"],
    ["numeric", "0", "Float64", "0.0"],
    ["numeric", "1e30", "Float64", "1e30"],
    ["numeric", "NaN", "Float64", "NaN"],
    ["numeric", "9007199254740993", "Float64", "!9007199254740993"],
    ["price", "1.5", "Decimal128(6, 2)", "1.50"],
    ["varchar(9)", "é ", "Utf8View", "é "],
    ["char(4)", "ab", "Utf8View", "ab"],
    ["bytea", r"\x00ff", "BinaryView", "00ff"],
    ["date", "1969-12-31", "Date32", "1969-12-31"],
    ["date", "infinity", "Date32", "!infinity"],
    ["time", "12:00:00.000001", "Time64(µs)", "12:00:00.000001"],
    ["time", "24:00", "Time64(µs)", "!24:00:00"],
    ["timestamp", "2024-02-29 12:00:00.5", "Timestamp(µs)", "2024-02-29T12:00:00.500"],
    ["timestamp", "-infinity", "Timestamp(µs)", "!-infinity"],
    ["timestamptz", "2024-02-29 12:00+02", "Timestamp(µs, \"UTC\")", "2024-02-29T10:00:00Z"],
    ["interval", "14 months 3 days 1 hour", "Interval(MonthDayNano)", "14 mons 3 days 1 hours"],
    ["float4[]", "{1.5,NULL}", "List(Float32)", "[1.5, NULL]"],
    ["numeric(4, 1)[]", "{}", "List(Decimal128(4, 1))", "[]"],
    ["mood[]", "{ok,sad}", "List(Utf8View)", "[ok, sad]"],
    ["price[]", "{1}", "List(Utf8View)", "[1.00]"],
    ["int4[][]", "{{1},{2}}", "Utf8View", "{{1},{2}}"],
    ["int4[]", "{{1},{2}}", "List(Int32)", "!an array of 2 dimensions"],
    ["mood", "ok", "Utf8View", "ok"],
    ["jsonb", r#"{"a":1}"#, "Utf8View", r#"{"a": 1}"#],
    ["uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "Utf8View", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    ["point", "1,2", "Utf8View", "(1,2)"],
    ["int4range", "[1,2]", "Utf8View", "[1,3)"],
];

#[tokio::test]
async fn each_type_is_read_as_it_is_or_refused_by_name() {
    let table = |([declared, value, ..], n): (&[&str; 4], usize)| {
        format!("CREATE TABLE t{n} (x {declared}); INSERT INTO t{n} VALUES ('{value}'), (NULL);")
    };
    let tables: String = CASES.iter().zip(0..).map(table).collect();
    let types =
        "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN sum AS numeric(6, 2); CREATE DOMAIN price AS sum";
    let server = Postgres::start(&format!("{types}; {tables}"));
    let database = at(&server.url());
    for ([declared, _, kind, read], n) in CASES.iter().zip(0..) {
        let expected = match read.strip_prefix('!') {
            Some(value) => format!("column x of t{n} holds {value}, which does not fit its type, {kind}"),
            None => format!("{read}; NULL"),
        };
        assert_eq!(column(&database, &format!("t{n}")).await, (kind.to_string(), expected), "{declared}");
    }
}

#[tokio::test]
async fn tables_are_named_estimated_and_limited_to_what_the_user_may_read() {
    let server = Postgres::start(
        r#"CREATE TABLE "Plots" AS SELECT n, n % 7 AS kind, repeat('x', 50000)::bytea AS image FROM generate_series(1, 500) n;
           CREATE TABLE "Twin" (); CREATE TABLE "TWIN" (); CREATE VIEW few AS SELECT n FROM "Plots" WHERE kind = 0;
           CREATE SCHEMA old; CREATE TABLE old."a""; b" AS SELECT 1 AS x, date 'infinity' AS until;
           CREATE USER guest PASSWORD 'guest'; GRANT SELECT (n) ON "Plots" TO guest; ANALYZE "Plots""#,
    );
    let database = at(&server.url());
    assert_eq!(database.table_names().await.unwrap(), ["Plots", "TWIN", "Twin", "few", "old.a\"; b"]);
    for (wanted, found) in [("plots", Some("Plots")), ("public.plots", Some("Plots")), ("Twin", Some("Twin"))]
        .into_iter()
        .chain(["twin", "pg_authid", "x'; --"].map(|wanted| (wanted, None)))
    {
        assert_eq!(database.describe(wanted).await.unwrap().map(|table| table.name).as_deref(), found);
    }

    let plots = whole(&database, "plots").await.table;
    let figures: Vec<_> = plots.columns.iter().map(|column| (column.bytes, column.distinct)).collect();
    assert_eq!(
        (plots.rows, &figures[..2], figures[2].0),
        (500.0, &[(4.0, Some(500.0)), (4.0, Some(7.0))][..], 50000.0)
    );
    assert_eq!(whole(&database, "few").await.table.rows, 71.0);

    // An infinite date can be tested, though not read.
    let later = vec![Predicate::Compare(1, Comparison::Gt, Literal::Date(20_000))];
    let select = Select { columns: vec![0], filters: later, ..whole(&database, "old.a\"; b").await };
    assert_eq!(answer(&snapshot(&database).await, &select).await, "1");

    let guest = at(&server.url().replace(&format!("{USER}:{PASSWORD}"), "guest:guest"));
    assert_eq!(guest.table_names().await.unwrap(), ["Plots"]);
    let first = Select { limit: Some(2), ..whole(&guest, "plots").await };
    assert_eq!(answer(&snapshot(&guest).await, &first).await, "1; 2");

    server.run("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    let latin = server.url().replace(&format!("{}/postgres", server.port), &format!("{}/latin", server.port));
    let (client, connection) = tokio_postgres::connect(&latin, tokio_postgres::NoTls).await.unwrap();
    tokio::select! {
        made = client.batch_execute("CREATE TABLE t AS SELECT 'é'::text AS x") => made.unwrap(),
        _ = connection => panic!("the connection ended"),
    }
    assert_eq!(column(&at(&latin), "t").await.1, "é");
    assert!(!whole(&at(&latin), "t").await.table.can_filter(&Predicate::Like(0, "😀%".to_owned())));
}
