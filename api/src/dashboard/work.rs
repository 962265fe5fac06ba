//! One query's work, drawn.

use axum::{
    Json,
    extract::{Path, Query},
};
use gleaner_drawing::{Agents, Timeline, rectangle};
use gleaner_protocol::{AttemptReport, Origin, Outcome, QueryId, QueryReport, StageReport};
use serde::Deserialize;
use serde_json::{Value, json};

use super::overview::Listed;
use crate::http::{Caller, Problem};

const MOST_RECTANGLES: usize = 48;

#[derive(Deserialize)]
pub(super) struct Room {
    /// In pixels.
    width: u32,
}

pub(super) async fn query(
    Caller(client): Caller,
    Path(id): Path<QueryId>,
    Query(room): Query<Room>,
) -> Result<Json<Value>, Problem> {
    let (record, report) = client.watch(id).await?;
    let work = tokio::task::block_in_place(|| report.map(|report| work(&report, room.width.clamp(240, 4000).into())));
    Ok(Json(json!({"query": Listed::new(record, &client.status().queries), "work": work})))
}

fn is_committed(attempt: &AttemptReport) -> bool {
    attempt.outcome == Outcome::Committed
}

fn work(report: &QueryReport, width: f64) -> Value {
    let agents = &Agents::of(&report.stages);
    let spread: Vec<_> = report.stages.iter().filter(|stage| !stage.attempts.is_empty()).collect();
    let unshown = spread.len().saturating_sub(MOST_RECTANGLES);
    let timeline = Timeline { stages: &report.stages, agents, marks: &[], seconds: report.seconds, width };
    let committed = || report.attempts().filter(|attempt| is_committed(attempt));
    let with = |origin| committed().filter(|attempt| attempt.origin == origin).count();
    json!({
        "stages": Vec::from_iter(spread[unshown..].iter().map(|stage| figure(stage, agents))),
        "unshown": unshown,
        "timeline": (!spread.is_empty()).then(|| timeline.draw()),
        "tally": {
            "committed": committed().count(),
            "stolen": with(Origin::Stolen),
            "reassigned": with(Origin::Reassigned),
            "wasted": report.attempts().filter(|attempt| attempt.is_wasted()).count(),
        },
    })
}

fn figure(stage: &StageReport, agents: &Agents) -> Value {
    json!({
        "id": stage.id,
        "tables": stage.tables,
        "axes": stage.axes,
        "state": stage.state,
        "share": stage.attempts.iter().filter(|attempt| is_committed(attempt)).map(|attempt| attempt.share).sum::<f64>(),
        "rows": stage.rows,
        "bytes": stage.bytes,
        "seconds": stage.end - stage.start,
        "rectangle": rectangle(stage, agents),
    })
}
