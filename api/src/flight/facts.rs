//! What tools are told of this server's SQL and its types.

use arrow_flight::{
    error::Result,
    sql::{
        Nullable, Searchable, SqlInfo, SqlNullOrdering, SqlSupportedTransaction, XdbcDataType,
        metadata::{SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder},
    },
};
use gleaner_protocol::transport::MOST_SQL_BYTES;

pub(super) fn of_sql() -> Result<SqlInfoData> {
    use SqlInfo::*;
    let mut facts = SqlInfoDataBuilder::new();
    let texts = [
        (FlightSqlServerName, "Gleaner"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "\""),
        (SqlSearchStringEscape, "\\"),
        (SqlCatalogTerm, "catalog"),
        (SqlSchemaTerm, "schema"),
    ];
    texts.into_iter().for_each(|(fact, text)| facts.append(fact, text));
    let truths = [FlightSqlServerSql, FlightSqlServerCancel, SqlDdlTable, SqlAllTablesAreSelectable, SqlCatalogAtStart];
    truths.into_iter().for_each(|fact| facts.append(fact, true));
    let untruths = [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        FlightSqlServerBulkIngestion,
        SqlDdlCatalog,
        SqlDdlSchema,
        SqlTransactionsSupported,
    ];
    untruths.into_iter().for_each(|fact| facts.append(fact, false));
    facts.append(FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    facts.append(SqlNullOrdering, self::SqlNullOrdering::SqlNullsSortedHigh as i32);
    facts.append(SqlMaxStatementLength, MOST_SQL_BYTES as i64);
    facts.build()
}

pub(super) fn of_types() -> Result<XdbcTypeInfoData> {
    use XdbcDataType::*;
    // Each with its most digits, and what goes before the quote of a literal.
    let types = [
        ("BOOLEAN", XdbcBit, None, None),
        ("TINYINT", XdbcTinyint, Some(3), None),
        ("SMALLINT", XdbcSmallint, Some(5), None),
        ("INTEGER", XdbcInteger, Some(10), None),
        ("BIGINT", XdbcBigint, Some(19), None),
        ("REAL", XdbcReal, Some(7), None),
        ("DOUBLE", XdbcDouble, Some(15), None),
        ("DECIMAL", XdbcDecimal, Some(38), None),
        ("VARCHAR", XdbcVarchar, None, Some("")),
        ("BYTEA", XdbcVarbinary, None, Some("X")),
        ("DATE", XdbcDate, None, Some("DATE ")),
        ("TIME", XdbcTime, None, Some("TIME ")),
        ("TIMESTAMP", XdbcTimestamp, None, Some("TIMESTAMP ")),
        ("INTERVAL", XdbcInterval, None, Some("INTERVAL ")),
    ];
    let mut facts = XdbcTypeInfoDataBuilder::new();
    for (name, kind, digits, before) in types {
        facts.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type: kind,
            sql_data_type: kind,
            column_size: digits,
            num_prec_radix: digits.map(|_| 10),
            literal_prefix: before.map(|before| format!("{before}'")),
            literal_suffix: before.map(|_| "'".into()),
            create_params: (kind == XdbcDecimal).then(|| vec!["precision".into(), "scale".into()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: kind == XdbcVarchar,
            searchable: if kind == XdbcVarchar { Searchable::Full } else { Searchable::Basic },
            ..XdbcTypeInfo::default()
        });
    }
    facts.build()
}
