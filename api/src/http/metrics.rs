//! The pool at one moment, for Prometheus.

use std::sync::atomic::AtomicU64;

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use gleaner_protocol::{AgentStatus, transport::QueryState};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::{Caller, Problem, Result};

type By<M> = Family<[(&'static str, String); 1], M>;

pub(super) async fn scrape(Caller(client): Caller) -> Result<impl IntoResponse> {
    let (status, totals, mut registry) = (client.status(), client.totals(), Registry::with_prefix("gleaner"));
    let mut gauges = |name: &str, help: &str, label, values: Vec<(&str, f64)>| {
        let family = By::<Gauge<f64, AtomicU64>>::default();
        for (key, value) in values {
            family.get_or_create(&[(label, key.to_owned())]).inc_by(value);
        }
        registry.register(name, help, family);
    };
    let stalled = status.agents.iter().filter(|agent| agent.stalled).count();
    let states = [("working", status.agents.len() - stalled), ("stalled", stalled), ("resting", status.resting.len())];
    gauges("agents", "Connected agents", "state", states.map(|(state, count)| (state, count as f64)).into());
    let waiting = status.queries.iter().filter(|query| query.waiting.is_some()).count();
    let states = [("running", status.queries.len() - waiting), ("waiting", waiting)];
    gauges("queries", "Unfinished queries", "state", states.map(|(state, count)| (state, count as f64)).into());
    let each =
        |value: fn(&AgentStatus) -> f64| status.agents.iter().map(|agent| (&*agent.name, value(agent))).collect();
    gauges("agent_threads", "Threads that an agent lends", "agent", each(|agent| agent.threads.into()));
    gauges("agent_rate", "Work that an agent does in a second", "agent", each(|agent| agent.rate.0));
    gauges("agent_attempts", "Units running or queued at an agent", "agent", each(|agent| agent.attempts.into()));
    registry.register(
        "spool_bytes",
        "Held in the spool, in memory and on disk",
        ConstGauge::new(status.spool.0 as i64),
    );

    let (counts, seconds) = (By::<Counter>::default(), By::<Counter<f64, AtomicU64>>::default());
    for state in [QueryState::Done, QueryState::Failed, QueryState::Cancelled] {
        let ((count, time), label) =
            (totals.get(&state).copied().unwrap_or_default(), [("state", state.name().to_owned())]);
        counts.get_or_create(&label).inc_by(count);
        seconds.get_or_create(&label).inc_by(time.as_secs_f64());
    }
    registry.register("queries_ended", "Queries that have ended, by any way in", counts);
    registry.register("query_seconds", "The time that they took", seconds);

    let mut text = String::new();
    encode(&mut text, &registry).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
