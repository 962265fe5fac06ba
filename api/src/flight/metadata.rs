//! Answers questions about the catalog.

use std::sync::Arc;

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use arrow_flight::sql::{Command, CommandGetTables};
use gleaner_coordinator::server::{Client, Refusal};

use super::{
    Result, facts,
    status::{internal, refused, unsupported},
};
use crate::rows::plain_schema;

/// As SQL knows the only one.
const CATALOG: &str = "datafusion";
const TABLE: &str = "TABLE";
const VIEW: &str = "VIEW";

pub(super) async fn schema(question: Command) -> Result<SchemaRef> {
    Ok(answer(None, question).await?.schema())
}

/// With no client, the catalog is taken to be empty.
pub(super) async fn answer(client: Option<&Client>, question: Command) -> Result<RecordBatch> {
    let built = match question {
        Command::CommandGetCatalogs(question) => {
            let mut catalogs = question.into_builder();
            catalogs.append(CATALOG);
            catalogs.build()
        }
        Command::CommandGetDbSchemas(question) => {
            let mut schemas = question.into_builder();
            if let Some(client) = client {
                client.schemas().await.map_err(refused)?.iter().for_each(|name| schemas.append(CATALOG, name));
            }
            schemas.build()
        }
        Command::CommandGetTables(question) => match client {
            Some(client) => return tables(client, question).await,
            None => question.into_builder().build(),
        },
        Command::CommandGetTableTypes(question) => {
            let mut kinds = question.into_builder();
            [TABLE, VIEW].iter().for_each(|kind| kinds.append(kind));
            kinds.build()
        }
        Command::CommandGetSqlInfo(question) => facts::of_sql().and_then(|facts| question.into_builder(&facts).build()),
        Command::CommandGetXdbcTypeInfo(question) => {
            facts::of_types().and_then(|facts| question.into_builder(&facts).build())
        }
        Command::CommandGetPrimaryKeys(_) => Ok(no_primary_keys()),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_foreign_keys()),
        other => return Err(unsupported(other.type_url())),
    };
    built.map_err(internal)
}

/// To open a table may be slow, so only those that match are. One that cannot be opened has no columns.
async fn tables(client: &Client, question: CommandGetTables) -> Result<RecordBatch> {
    let mut names = CommandGetTables { include_schema: false, ..question.clone() }.into_builder();
    for table in client.tables().await.map_err(refused)? {
        let kind = if table.is_view { VIEW } else { TABLE };
        names.append(CATALOG, table.schema, table.name, kind, &Schema::empty()).map_err(internal)?;
    }
    let names = names.build().map_err(internal)?;
    if !question.include_schema {
        return Ok(names);
    }
    let mut tables = question.into_builder();
    for row in 0..names.num_rows() {
        let [schema, name, kind] = [1, 2, 3].map(|column| names.column(column).as_string::<i32>().value(row));
        let columns = match client.columns(schema.into(), name.into()).await {
            Err(Refusal::Invalid(_) | Refusal::Missing(_)) => Schema::empty(),
            columns => plain_schema(&*columns.map_err(refused)?),
        };
        tables.append(CATALOG, schema, name, kind, &columns).map_err(internal)?;
    }
    tables.build().map_err(internal)
}

fn key_column(prefix: &str) -> [Field; 4] {
    [("catalog_name", true), ("db_schema_name", true), ("table_name", false), ("column_name", false)]
        .map(|(name, nullable)| Field::new(format!("{prefix}{name}"), DataType::Utf8, nullable))
}

fn no_primary_keys() -> RecordBatch {
    let rest = [Field::new("key_name", DataType::Utf8, true), Field::new("key_sequence", DataType::Int32, false)];
    RecordBatch::new_empty(Arc::new(Schema::new([&key_column("")[..], &rest].concat())))
}

fn no_foreign_keys() -> RecordBatch {
    let rest = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    RecordBatch::new_empty(Arc::new(Schema::new([&key_column("pk_")[..], &key_column("fk_"), &rest].concat())))
}
