//! The report as one page that needs no other file.

use gleaner_drawing::{STYLE, escape};

use super::{Row, machines, plot, rows, table};
use crate::{
    results::{Measurement, Run},
    scenario::Scenario,
};

const MOST_BLOWS_LISTED: usize = 12;

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

pub(crate) fn page(scenarios: &[Scenario], measurements: &[Measurement]) -> String {
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Gleaner under faults</title>\
         <style>{STYLE}{}</style><h1>Gleaner under faults</h1>\n",
        include_str!("page.css")
    );
    for scenario in scenarios {
        let mut rows = rows(scenario, measurements);
        rows.retain(|row| row.measurement.is_some());
        if !rows.is_empty() {
            page += &section(scenario, &rows);
        }
    }
    page + "</html>\n"
}

fn section(scenario: &Scenario, rows: &[Row]) -> String {
    let mut html = element("h2", &scenario.title) + &element("p", &scenario.about);
    html.extend(scenario.paper.iter().map(|paper| element("p", &format!("DITN: {paper}"))));
    html += "<table>";
    for (index, line) in table(rows).iter().enumerate() {
        html += if line.iter().any(|cell| cell.starts_with("FAILED")) { "<tr class=\"amiss\">" } else { "<tr>" };
        html.extend(line.iter().map(|cell| element(if index == 0 { "th" } else { "td" }, cell)));
    }
    html += &format!("</table>{}{}", element("small", &machines(rows)), plot::times(rows));
    let mut opened = false;
    for row in rows {
        let mut runs: Vec<_> = row.measurement.iter().flat_map(|found| &found.runs).collect();
        runs.sort_by(|a, b| a.seconds().unwrap_or(f64::MAX).total_cmp(&b.seconds().unwrap_or(f64::MAX)));
        if let Some(run) = runs.get(runs.len() / 2) {
            let open = !run.faults.is_empty() && !std::mem::replace(&mut opened, true);
            let summary = element("summary", &format!("{}: the median run", row.label()));
            html += &format!("<details{}>{summary}{}</details>\n", if open { " open" } else { "" }, details(run));
        }
    }
    html
}

fn details(run: &Run) -> String {
    let mut html = plot::rectangles(run) + &plot::timeline(run) + "<ul>";
    for blow in run.faults.iter().take(MOST_BLOWS_LISTED) {
        html += &element("li", &format!("At {:.2} s, {} {}: {}.", blow.seconds, blow.host, blow.action, blow.seen));
    }
    if run.faults.len() > MOST_BLOWS_LISTED {
        html += &element("li", &format!("And {} more.", run.faults.len() - MOST_BLOWS_LISTED));
    }
    if !run.cpu_seconds.is_empty() {
        html += &element("li", &format!("CPU seconds of each agent: {:.2?}", run.cpu_seconds));
    }
    html += "</ul>";
    if let Some((first, rest)) = run.queries.split_first()
        && rest.iter().all(|query| query.sql == first.sql)
    {
        html += &element("pre", first.sql.trim());
    }
    html
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_name_sql_or_error_becomes_markup() {
        let text = "<script>\"&";
        let file = format!("title='{text}'\nabout='{text}'\npaper='{text}'\n[[case]]\nname='{text}'\nagents=[1]");
        let span = json!({ "start": 0, "end": 1 });
        let attempt = json!({ "agent": text, "unit": { "columns": span, "rows": span }, "share": 1, "origin": "stolen",
            "outcome": "lost", "start": 0, "end": 1, "file_bytes": 0, "moved_bytes": 0, "cost": 0 });
        let stage = json!({ "id": 0, "tables": [text], "axes": text, "start": 0, "end": 1, "rows": 0, "bytes": 0,
            "functions": [], "attempts": [attempt] });
        let query = json!({ "name": text, "sql": text, "start": 0, "seconds": 1, "ending": "right",
            "report": { "seconds": 1, "stages": [stage] } });
        let blow = json!({ "fault": 0, "returned": false, "seconds": 0.5, "host": text, "action": text, "hit": true,
            "seen": text });
        let run = json!({ "undisturbed": 1, "queries": [query], "faults": [blow], "cpu_seconds": [], "checks": [] });
        let measurement = json!({ "scenario": "s", "case": text, "engine": "gleaner", "scale": 1, "machine": text,
            "runs": [run], "problems": [text] });
        let page = page(&[Scenario::parse("s", &file).unwrap()], &[serde_json::from_value(measurement).unwrap()]);
        assert!(page.contains("<pre>&lt;script&gt;&quot;&amp;</pre>") && page.contains("<path class=\"lost\""));
        assert!(!page.contains("<script"));
    }
}
