//! How an attempt is drawn and told of.

use gleaner_protocol::{AttemptReport, Origin, Outcome, StageReport};

/// Each class, and its words in a legend.
pub(crate) const KINDS: [(&str, &str); 6] = [
    ("allocated", "its own share"),
    ("stolen", "stolen"),
    ("reassigned", "reassigned"),
    ("cancelled", "cancelled"),
    ("lost", "lost"),
    ("failed", "failed"),
];

pub(crate) fn kind(attempt: &AttemptReport) -> &'static str {
    match (attempt.outcome, attempt.origin) {
        (Outcome::Cancelled, _) => "cancelled",
        (Outcome::Lost, _) => "lost",
        (Outcome::Failed, _) => "failed",
        (Outcome::Committed | Outcome::Running, Origin::Allocated) => "allocated",
        (Outcome::Committed | Outcome::Running, Origin::Stolen) => "stolen",
        (Outcome::Committed | Outcome::Running, Origin::Reassigned) => "reassigned",
    }
}

/// `colour`, and paler while the attempt runs.
pub(crate) fn class(colour: &str, attempt: &AttemptReport) -> String {
    if attempt.outcome == Outcome::Running { format!("{colour} open") } else { colour.to_owned() }
}

/// In a crowded drawing it is the same for all of an agent's attempts, which then merge.
pub(crate) fn tip(stage: &StageReport, attempt: &AttemptReport, is_crowded: bool) -> String {
    let time = match (attempt.outcome, attempt.start) {
        _ if is_crowded => return attempt.agent.clone(),
        (Outcome::Running, Some(_)) => "running".to_owned(),
        (_, Some(_)) => format!("{:.0} ms", attempt.seconds() * 1e3),
        (_, None) => "not started".to_owned(),
    };
    format!("{}: stage {}, unit {}, {}, {time}", attempt.agent, stage.id, attempt.unit, kind(attempt))
}
