//! Each agent's colour, which is the same in all drawings of a query.

use std::collections::HashMap;

use gleaner_protocol::StageReport;

/// As many as the style has.
const COLOURS: usize = 10;

pub struct Agents<'a>(HashMap<&'a str, usize>);

impl<'a> Agents<'a> {
    /// Colours go in the order of first starts, so an agent that joins changes nobody's.
    pub fn of(stages: &'a [StageReport]) -> Self {
        let mut firsts = HashMap::new();
        for attempt in stages.iter().flat_map(|stage| &stage.attempts) {
            let first = firsts.entry(attempt.agent.as_str()).or_insert(f64::INFINITY);
            *first = first.min(attempt.start.unwrap_or(f64::INFINITY));
        }
        let mut firsts = Vec::from_iter(firsts);
        firsts.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(b.0)));
        Self(firsts.into_iter().enumerate().map(|(index, (name, _))| (name, index % COLOURS)).collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }

    /// A class, if the agent took part.
    pub(crate) fn colour(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|index| format!("agent-{index}"))
    }
}
