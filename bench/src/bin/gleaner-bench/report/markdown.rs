//! Tables as Markdown, padded so that they also read well in a terminal.

use super::{Row, machines, rows, table};
use crate::{results::Measurement, scenario::Scenario};

const END: &str = "<!-- end -->";

pub(crate) fn section(scenario: &Scenario, rows: &[Row]) -> String {
    let mut table = table(rows);
    table.iter_mut().flatten().for_each(|cell| *cell = cell.replace('|', "\\|").replace('<', "\\<"));
    // The last column is prose, and padding it would make every line as long as the longest.
    let width = |column: usize| table.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..table[0].len() - 1).map(width).chain([3]).collect();
    table.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let mut text = format!("### {} (`{}`)\n\n{}\n\n", scenario.title, scenario.name, scenario.about);
    for line in table {
        text.extend(line.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")));
        text += "|\n";
    }
    text.extend(scenario.paper.iter().map(|paper| format!("\nDITN: {paper}\n")));
    text.extend(Some(machines(rows)).filter(|list| !list.is_empty()).map(|list| format!("\nMeasured on {list}.\n")));
    text
}

/// Rewrites what lies between `<!-- NAME -->` and the next `<!-- end -->`, for each scenario that has results.
pub(crate) fn fill(mut document: String, scenarios: &[Scenario], measurements: &[Measurement]) -> String {
    for scenario in scenarios {
        let (mark, rows) = (format!("<!-- {} -->\n", scenario.name), rows(scenario, measurements));
        if let Some(start) = document.find(&mark).map(|start| start + mark.len())
            && let Some(length) = document[start..].find(END)
            && (length == 0 || rows.iter().any(|row| row.measurement.is_some()))
        {
            document.replace_range(start..start + length, &section(scenario, &rows));
        }
    }
    document
}
