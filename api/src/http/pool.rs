//! What the pool has: agents, tables and tokens.

use std::time::Duration;

use arrow::datatypes::FieldRef;
use axum::{Json, extract::Path, http::StatusCode};
use bytes::Bytes;
use gleaner_coordinator::server::TableName;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Caller, Problem, Result, statement::read};
use crate::rows::plain_schema;

const WEEK_SECONDS: u64 = 7 * 24 * 3600;

pub(super) async fn agents(Caller(client): Caller) -> Json<Value> {
    let status = client.status();
    Json(json!({"working": status.agents, "resting": status.resting}))
}

pub(super) async fn tables(Caller(client): Caller) -> Result<Json<Value>> {
    let entry = |TableName { schema, name, is_view }| json!({"schema": schema, "name": name, "kind": if is_view { "view" } else { "table" }});
    Ok(Json(client.tables().await?.into_iter().map(entry).collect()))
}

pub(super) async fn columns(
    Caller(client): Caller,
    Path((schema, name)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let entry = |field: &FieldRef| json!({"name": field.name(), "type": field.data_type().to_string()});
    Ok(Json(plain_schema(&*client.columns(schema, name).await?).fields().iter().map(entry).collect()))
}

pub(super) async fn me(Caller(client): Caller) -> Json<Value> {
    Json(json!({"name": client.name(), "role": client.role().to_string()}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewToken {
    role: String,
    seconds: Option<u64>,
}

pub(super) async fn create_token(Caller(client): Caller, body: Bytes) -> Result<Json<Value>> {
    let NewToken { role, seconds } = read(&body)?;
    let role = role.parse().map_err(|why| Problem::new(StatusCode::BAD_REQUEST, why))?;
    Ok(Json(json!({"token": client.create_token(role, Duration::from_secs(seconds.unwrap_or(WEEK_SECONDS))).await?})))
}
