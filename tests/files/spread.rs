//! One long text file, shared among agents.

use std::{collections::BTreeSet, fmt::Write};

use gleaner_bench::lab::Answer;
use gleaner_protocol::{Outcome, StageReport};

use super::{Site, body};
use crate::fixtures::machine;

const ROWS: u64 = 50_000;

/// About 26 MB. Each note looks like more records, and `late` is a number in all but the last row.
fn long_file() -> String {
    let note = format!("{}\n7,8,\"\"9\"\"\n", "x".repeat(500));
    let mut text = "id,late,note\n".to_owned();
    for id in 1..=ROWS {
        writeln!(text, "{id},{}{id},\"{note}\"", if id == ROWS { "00" } else { "" }).unwrap();
    }
    text
}

const WHOLE: &str = "SELECT count(*), sum(id), min(late), sum(length(note)) FROM @long";

fn whole() -> String {
    format!("{ROWS},{},00{ROWS},{}", ROWS * (ROWS + 1) / 2, ROWS * 509)
}

fn stage<'a>(answer: &'a Answer, table: &str) -> Option<&'a StageReport> {
    answer.report.stages.iter().find(|stage| stage.tables.iter().any(|name| name == table))
}

fn agents(stage: &StageReport) -> BTreeSet<&String> {
    stage
        .attempts
        .iter()
        .filter(|attempt| attempt.outcome == Outcome::Committed)
        .map(|attempt| &attempt.agent)
        .collect()
}

#[test]
fn agents_share_the_survey_and_the_scan_with_or_without_a_mount() {
    let _machine = machine();
    let (mut site, elsewhere) = (Site::without_agents(), tempfile::tempdir().unwrap());
    site.write("long.csv", long_file());
    // Slowed, so that neither can finish a stage while the other waits for a core.
    for (name, mount) in [("near", site.path("")), ("far", elsewhere.path().to_owned())] {
        site.lab.add_agent(name, &["--threads", "1", "--mount", mount.to_str().unwrap()]).unwrap();
    }
    site.lab.wait_for_agents(2).unwrap();
    site.lab.agents.iter_mut().for_each(|agent| agent.throttle(0.2).unwrap());

    let asked = [WHOLE, "SELECT max(id) FROM long"].map(|sql| site.lab.begin(&sql.replace('@', "")).unwrap());
    let answers = asked.map(|running| running.finish().unwrap());
    assert_eq!([body(&answers[0].csv), body(&answers[1].csv)], [whole(), ROWS.to_string()]);
    let surveys: Vec<_> = answers.iter().filter_map(|answer| stage(answer, "the survey of long")).collect();
    assert_eq!(surveys.len(), 1, "two queries at once share one survey");
    assert_eq!(surveys[0].rows, 7);
    let readers = answers.iter().flat_map(|answer| &answer.report.stages).flat_map(agents);
    assert_eq!(readers.collect::<BTreeSet<_>>().len(), 2);
    assert!(site.lab.status().unwrap().agents.iter().any(|agent| agent.name == "far" && agent.relayed.0 > 4 << 20));

    // Bounds prune the splits, and show that the file is in order of `id`.
    let pruned = site.rows("EXPLAIN SELECT max(note) FROM long WHERE id > 49990");
    assert!(!pruned.contains("7 splits") && site.rows("EXPLAIN SELECT max(note) FROM long").contains("7 splits"));
    assert_eq!(site.rows("SELECT count(late) FROM long WHERE id > 49990"), "10");
    let joined = site.ask("SELECT count(*) FROM (SELECT id, max(late) FROM long GROUP BY id)");
    assert_eq!(body(&joined.csv), ROWS.to_string());
    assert!(stage(&joined, "long").unwrap().axes.contains("key ranges of long.id"), "{:?}", joined.report);
    assert!(stage(&joined, "the survey of long").is_none());

    // All that is read now comes through the relay.
    site.lab.agents[0].kill();
    site.lab.agents[1].thaw();
    site.python("gzip.open('packed.csv.gz', 'wb', 0).write(open('long.csv', 'rb').read())");
    assert_eq!(site.rows(&WHOLE.replace("@long", "packed")), whole());
}

#[test]
fn a_long_file_is_read_alone_and_from_an_export_and_its_bad_row_has_its_line() {
    let site = Site::new(&[("long.csv", long_file())]);
    site.check(WHOLE, &whole());
    site.write("long.csv", long_file().replace("\n40000,40000,", "\n40000,"));
    let line = 2 + 3 * 39_999;
    site.check_refused(WHOLE, &[&format!("long.csv: line {line}:")]);
    assert_eq!(site.rows("SELECT line FROM rejects('long')"), line.to_string());
}

#[test]
fn a_pool_with_no_agent_still_describes_a_long_file() {
    let site = Site::without_agents();
    site.write("long.csv", long_file());
    let described = site.ask("DESCRIBE long");
    assert!(described.csv.contains("\nid,Int64,") && described.csv.contains("\nlate,Utf8View,"), "{}", described.csv);
    assert!(described.report.stages.is_empty());
}
