//! Runs a query, or leaves it running and comes back to it.

use std::num::NonZeroU32;

use axum::{
    Json,
    extract::{Path, Query},
    http::{StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::StreamExt;
use gleaner_protocol::{QueryId, transport::QueryRecord};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Caller, Result, result::Wanted, statement::job};

pub(super) async fn run(Caller(client): Caller, wanted: Wanted, body: Bytes) -> Result<Response> {
    Ok(wanted.send(client.run(job(&body)?, None).await?).await)
}

pub(super) async fn submit(Caller(client): Caller, body: Bytes) -> Result<impl IntoResponse> {
    let id = client.detach(job(&body)?).await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/queries/{id}"))], Json(client.find(id).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    last: Option<u32>,
    before: Option<u64>,
}

pub(super) async fn history(Caller(client): Caller, Query(page): Query<Page>) -> Result<Json<Vec<QueryRecord>>> {
    let newest = page.before.map_or(u64::MAX, |before| before.saturating_sub(1));
    Ok(Json(client.history(QueryId(newest), page.last.unwrap_or(20)).await?))
}

#[derive(Serialize)]
pub(super) struct Polled {
    #[serde(flatten)]
    record: QueryRecord,
    progress: Option<Value>,
}

pub(super) async fn poll(Caller(client): Caller, Path(id): Path<QueryId>) -> Result<Json<Polled>> {
    let progress = client.follow(id).await?.next().await;
    let progress =
        progress.map(|now| json!({"stages_done": now.stages_done, "fraction": now.fraction, "waiting": now.waiting}));
    Ok(Json(Polled { record: client.find(id).await?, progress }))
}

pub(super) async fn cancel(Caller(client): Caller, Path(id): Path<QueryId>) -> Result<Json<QueryRecord>> {
    Ok(Json(client.cancel(id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    statement: Option<NonZeroU32>,
}

pub(super) async fn fetch(
    Caller(client): Caller,
    Path(id): Path<QueryId>,
    Query(which): Query<Which>,
    wanted: Wanted,
) -> Result<Response> {
    Ok(wanted.send(client.fetch(id, which.statement.map_or(0, |number| number.get() - 1)).await?).await)
}

pub(super) async fn discard(Caller(client): Caller, Path(id): Path<QueryId>) -> Result<StatusCode> {
    Ok(client.discard(id).await.map(|()| StatusCode::NO_CONTENT)?)
}
