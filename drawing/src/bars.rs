//! Times side by side.

use crate::chart::Chart;

/// For a ratio after the longest bar.
const MARGIN: f64 = 60.0;

pub struct Bar {
    pub name: String,
    pub seconds: f64,
    /// The seconds that it is held against, and its ratio to them.
    pub against: Option<(f64, f64)>,
}

/// Empty if there are none.
pub fn bars(bars: &[Bar], width: f64) -> String {
    let reach = |bar: &Bar| bar.against.map_or(bar.seconds, |(base, _)| base.max(bar.seconds));
    let Some(longest) = bars.iter().map(reach).reduce(f64::max) else { return String::new() };
    let labels: Vec<_> = bars.iter().map(|bar| (bar.name.as_str(), None)).collect();
    let mut chart = Chart::new(&labels, longest, width, MARGIN);
    for (line, bar) in bars.iter().enumerate() {
        let area = chart.bar(line, (0, 1), 0.0, bar.seconds);
        chart.svg.fill("allocated", &[area], &format!("{}: {:.3} s", bar.name, bar.seconds));
        if let Some((base, ratio)) = bar.against {
            chart.mark(line, base, &format!("{base:.3} s"));
            chart.svg.text("key", chart.x(reach(bar)) + 6.0, chart.middle(line), &format!("{ratio:.2}x"));
        }
    }
    chart.finish("bars", "Median times", &[("mark", "the time that it is held against")])
}
