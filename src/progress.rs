//! Shows on standard error how a query is getting on.

use std::time::{Duration, Instant};

use gleaner_protocol::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::printable;

const STEPS: u64 = 1000;
/// Agents that reconnect sooner than this are not worth a line in a log.
const QUIET_WAIT: Duration = Duration::from_millis(500);

/// A bar on a terminal. Elsewhere it only says why a query waits.
#[derive(Default)]
pub(crate) struct ProgressView {
    bar: Option<ProgressBar>,
    /// Since when, and whether it has been told.
    waiting: Option<(Instant, bool)>,
}

impl ProgressView {
    pub(crate) fn show(&mut self, progress: Progress) {
        let waiting = progress.waiting.map(|why| printable(&why).into_owned());
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {percent:>3}% {msg}");
            ProgressBar::new(STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_position((progress.fraction * STEPS as f64) as u64);
        bar.set_message(waiting.clone().unwrap_or_else(|| format!("stage {}", progress.stages_done + 1)));
        let Some(why) = waiting.filter(|_| bar.is_hidden()) else { return self.waiting = None };
        let (since, told) = self.waiting.get_or_insert_with(|| (Instant::now(), false));
        if since.elapsed() >= QUIET_WAIT && !std::mem::replace(told, true) {
            eprintln!("{why}");
        }
    }

    pub(crate) fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for ProgressView {
    fn drop(&mut self) {
        self.clear();
    }
}
