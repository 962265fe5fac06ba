//! Streams a result in the format that a request accepts.

use std::mem::take;

use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{
        StatusCode, Version,
        header::{ACCEPT, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_coordinator::server::{Answering, Stop};
use gleaner_shared_fs::write::{Format, ResultWriter};

use super::{Problem, Result};
use crate::{
    Api,
    rows::{Rows, apart, unsent},
};

/// The first is for those who will take any.
const FORMATS: [(&str, Format); 6] = [
    ("application/json", Format::Json),
    ("text/csv; charset=utf-8", Format::CSV),
    ("application/x-ndjson", Format::Ndjson),
    ("application/vnd.apache.arrow.stream", Format::ArrowStream),
    ("application/vnd.apache.arrow.file", Format::Arrow),
    ("application/vnd.apache.parquet", Format::Parquet),
];

pub(super) struct Wanted(&'static str, Format);

impl FromRequestParts<Api> for Wanted {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &Api) -> Result<Self> {
        if request.version < Version::HTTP_11 {
            let why = "a result needs HTTP/1.1, in which one that is cut short cannot pass for whole";
            return Err(Problem::new(StatusCode::HTTP_VERSION_NOT_SUPPORTED, why));
        }
        let given: Vec<_> = request.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect();
        choose(&given.join(",").to_lowercase()).ok_or_else(|| {
            let known = FORMATS.map(|(kind, _)| bare(kind)).join(", ");
            Problem::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of {known}"))
        })
    }
}

fn bare(kind: &str) -> &str {
    kind.split(';').next().unwrap_or_default().trim()
}

/// A format has the weight of the closest range that covers it. Of equals, the one named first wins.
fn choose(accept: &str) -> Option<Wanted> {
    let accept = if accept.trim().is_empty() { "*/*" } else { accept };
    let liking = |kind: &str| {
        let closeness = |range: &str| match bare(range) {
            "*/*" => Some(2),
            range if range == bare(kind) => Some(0),
            range => range.strip_suffix('*').filter(|family| kind.starts_with(family)).map(|_| 1),
        };
        let covering = accept.split(',').enumerate().filter_map(|(at, range)| Some((closeness(range)?, at, range)));
        let (distance, at, range) = covering.min()?;
        let weight = range.split(';').find_map(|part| part.trim().strip_prefix("q=")?.parse().ok()).unwrap_or(1.0_f32);
        (weight > 0.0).then_some((-(weight * 1000.0) as i32, distance, at))
    };
    let liked = FORMATS.into_iter().filter_map(|(kind, format)| Some((liking(kind)?, Wanted(kind, format))));
    liked.min_by_key(|(liking, _)| *liking).map(|(_, wanted)| wanted)
}

impl Wanted {
    pub(super) async fn send(self, answering: Answering) -> Response {
        let id = [("gleaner-query-id", answering.id.to_string())];
        let body = body(answering, self.1).await.map(|body| ([(CONTENT_TYPE, self.0)], body));
        (id, body.map_err(Problem::from)).into_response()
    }
}

/// The status waits for the first rows. A later error breaks the response off before its last chunk.
async fn body(answering: Answering, format: Format) -> std::result::Result<Body, Stop> {
    let rows = Rows::of(answering).await?;
    let writer = ResultWriter::new(format, &rows.schema, Vec::new()).map_err(unsent)?.on_all_cores();
    let parts = stream::try_unfold(Some((rows.map(Ok), writer)), async |unfinished| {
        let Some((mut batches, mut writer)) = unfinished else { return Ok::<_, Stop>(None) };
        let part = match batches.try_next().await? {
            Some(batch) => {
                apart(move || writer.write(&batch).map(|()| (take(writer.get_mut()), Some((batches, writer))))).await?
            }
            None => apart(move || Ok((writer.finish()?, None))).await?,
        };
        Ok(Some(part))
    });
    let mut parts = parts.boxed();
    let first = parts.try_next().await?;
    Ok(Body::from_stream(stream::iter(first.map(Ok)).chain(parts)))
}
