//! Remembers what each version of a function has been seen to cost and give.

use gleaner_functions::Definition;
use gleaner_protocol::{FunctionUse, StageReport};

use crate::{planner::Measure, server::Engine};

fn key(function: &Definition) -> String {
    function.version().0.iter().fold("function ".to_owned(), |key, byte| format!("{key}{byte:02x}"))
}

pub(super) fn recall(engine: &Engine, function: &Definition) -> Option<Measure> {
    serde_json::from_str(&engine.store.learnt(&key(function))?).ok()
}

pub(super) fn learn(engine: &Engine, function: &Definition, report: &StageReport) {
    let agents = engine.pool.agents();
    let (mut seconds, mut work) = (0.0, 0.0);
    for attempt in &report.attempts {
        let Some(agent) = agents.iter().find(|agent| agent.name == attempt.agent) else { continue };
        seconds += attempt.seconds();
        work += attempt.seconds() * agent.rate.0 / f64::from(agent.threads);
    }
    let measure = |used: &FunctionUse| Measure::of(used, if seconds > 0.0 { work / seconds } else { 1.0 });
    if let Some(latest) = report.functions.iter().find(|used| used.name == function.name).and_then(measure)
        && let Ok(json) = serde_json::to_string(&recall(engine, function).map_or(latest, |past| past.then(latest)))
    {
        engine.store.put_learnt(&key(function), &json);
    }
}
