//! Draws in text what each agent did, and when.

use gleaner_protocol::{AttemptReport, Origin, Outcome, QueryReport};

const WIDTH: usize = 64;

fn mark(attempt: &AttemptReport) -> char {
    match (attempt.outcome, attempt.origin) {
        (Outcome::Committed, Origin::Allocated) => '█',
        (Outcome::Committed, Origin::Stolen) => '▒',
        (Outcome::Committed, Origin::Reassigned) => 'R',
        _ => 'x',
    }
}

pub(super) fn draw(report: &QueryReport, agents: &[&str]) -> String {
    let mut lines = Vec::new();
    for &agent in agents {
        let attempts = || report.attempts().filter(|attempt| attempt.agent == agent);
        let cell = |index: usize| {
            let time = (index as f64 + 0.5) / WIDTH as f64 * report.seconds;
            attempts().find(|a| a.start.is_some_and(|start| start <= time && time < a.end)).map_or('·', mark)
        };
        let units = attempts().filter(|attempt| attempt.outcome == Outcome::Committed).count();
        lines.push(format!("{agent:<9}{} {units:>3} units", (0..WIDTH).map(cell).collect::<String>()));
    }
    lines.push(format!("{:<9}0{:>width$.2} s", "", report.seconds, width = WIDTH - 3));
    lines.push(format!("{:<9}█ its own share   ▒ stolen   R reassigned   x lost   · idle\n", ""));
    lines.join("\n")
}
