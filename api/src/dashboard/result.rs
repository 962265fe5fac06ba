//! Runs the SQL box's statement, and gives as much of its result as a page can show.

use std::convert::Infallible;

use arrow::{
    array::RecordBatch,
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};
use axum::{Json, body::Body, http::header::CONTENT_TYPE, response::IntoResponse};
use futures::{FutureExt, TryStreamExt};
use gleaner_coordinator::server::{Answering, Job, Stop, Told};
use gleaner_shared_fs::spool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    http::{Caller, Problem},
    rows::{apart, plain_schema},
};

const MOST_ROWS: usize = 1000;
const MOST_CELLS: usize = 20_000;
const MOST_CELL_CHARACTERS: usize = 500;

#[derive(Deserialize)]
pub(super) struct Statement {
    sql: String,
}

/// Cells are text, since a page's numbers would round a large integer or a decimal.
#[derive(Default, Serialize)]
struct Shown {
    columns: Vec<Value>,
    rows: Vec<Vec<Option<String>>>,
    has_more: bool,
    seconds: f64,
}

/// The headers go at once, so that the page can watch the query. So a failure is told in the body.
pub(super) async fn run(Caller(client): Caller, Json(asked): Json<Statement>) -> Result<impl IntoResponse, Problem> {
    let answering = client.run(Job::new(vec![asked.sql], None), None).await?;
    let id = [("gleaner-query-id", answering.id.to_string())];
    let body = first_rows(answering).map(|shown| {
        Ok::<_, Infallible>(
            shown.map_or_else(|stop| json!({"error": stop.to_string()}), |shown| json!(shown)).to_string(),
        )
    });
    Ok((id, [(CONTENT_TYPE, "application/json")], Body::from_stream(body.into_stream())))
}

/// Listens to the end, because a query that is left counts as cancelled.
async fn first_rows(mut answering: Answering) -> Result<Shown, Stop> {
    let mut shown = Shown::default();
    while let Some(told) = answering.events.try_next().await? {
        match told {
            Told::Rows(piece) if !shown.has_more => shown = apart(move || shown.with(&spool::decode(piece)?)).await?,
            Told::Done(report) => shown.seconds = report.seconds,
            Told::Rows(_) | Told::Accepted | Told::Progress(_) => {}
        }
    }
    Ok(shown)
}

impl Shown {
    fn with(mut self, batch: &RecordBatch) -> Result<Self, ArrowError> {
        let schema = plain_schema(batch.schema_ref());
        let columns = schema.fields().iter().map(|field| (field.name(), field.data_type()));
        self.columns = columns
            .map(|(name, kind)| json!({"name": name, "type": kind.to_string(), "is_number": kind.is_numeric()}))
            .collect();
        let room = (MOST_CELLS / batch.num_columns().max(1)).clamp(1, MOST_ROWS).saturating_sub(self.rows.len());
        self.has_more = batch.num_rows() > room;
        let (batch, options) = (batch.slice(0, batch.num_rows().min(room)), FormatOptions::new().with_null("NULL"));
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for column in batch.columns() {
            let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
            for (index, row) in rows.iter_mut().enumerate() {
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
                row.push(is_valid.then(|| formatter.value(index).try_to_string().map(cut_short)).transpose()?);
            }
        }
        self.rows.append(&mut rows);
        Ok(self)
    }
}

fn cut_short(text: String) -> String {
    match text.char_indices().nth(MOST_CELL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
