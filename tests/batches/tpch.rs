//! 128 instances of each TPC-H template.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use gleaner_bench::{
    lab::{Lab, wait_for},
    tpch,
};
use gleaner_protocol::{Outcome, QueryReport};
use parquet::file::metadata::ParquetMetaDataReader;
use tempfile::NamedTempFile;

use super::{assert_same, left_alone, run, script};
use crate::fixtures::{SF1, lab, machine};

pub(super) static SMALL: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tpch-sf0.01");
    tpch::generate(&folder, 0.01, &tpch::TABLES).unwrap();
    folder
});

fn sql(lab: &Lab) -> Command {
    let mut command = lab.command("head");
    command.arg("sql");
    command
}

/// Rows that tie in a sort may come in either order, which only these templates' sorts allow.
fn settled(number: usize, csv: String) -> String {
    let mut lines: Vec<_> = csv.lines().collect();
    if number == 11 {
        let same_value = |a: &&str, b: &&str| a.rsplit(',').next() == b.rsplit(',').next();
        lines.chunk_by_mut(same_value).for_each(<[_]>::sort_unstable);
    }
    lines.join("\n")
}

#[test]
fn every_template_is_shared_and_gives_the_answers_of_its_instances() {
    let lab = lab(&SMALL, 2);
    for number in 1..=22 {
        let statements = tpch::instances(number, 128, 1).unwrap();
        assert_eq!(left_alone(sql(&lab), &statements), [""; 0], "query {number}");
        let [batched, alone] = [&["--batch"][..], &[]].map(|flags| settled(number, run(sql(&lab), &statements, flags)));
        assert_same(&batched, &alone, &format!("query {number}"));
    }
}

#[test]
fn units_on_one_agent_read_a_row_group_that_they_share_once() {
    let (lab, report) = (lab(&SF1, 1), NamedTempFile::new().unwrap());
    let statements = tpch::instances(16, 128, 1).unwrap();
    run(sql(&lab), &statements, &["--batch", "--report", report.path().to_str().unwrap()]);
    let report: QueryReport = serde_json::from_slice(&std::fs::read(&report).unwrap()).unwrap();
    let columns = [("part", "p_partkey p_brand p_type p_size"), ("partsupp", "ps_partkey ps_suppkey")];
    let mut stored = 0;
    for (table, names) in columns.into_iter().chain([("supplier", "s_suppkey s_comment")]) {
        let file = std::fs::File::open(SF1.join(format!("{table}.parquet"))).unwrap();
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let wanted = chunks.filter(|chunk| names.split(' ').any(|name| name == chunk.column_descr().name()));
        stored += wanted.map(|chunk| chunk.compressed_size() as u64).sum::<u64>();
    }
    let reading = report.attempts().map(|attempt| attempt.file_bytes.0);
    assert!(report.stages.iter().any(|stage| stage.axes.contains("key ranges") && stage.attempts.len() > 2));
    assert!((stored / 2..=stored).contains(&reading.sum()), "{stored} bytes are stored: {report:?}");
}

#[test]
fn a_batch_reads_its_columns_once_and_outlives_an_agent() {
    let _machine = machine();
    let (mut lab, report) = (lab(&SF1, 2), NamedTempFile::new().unwrap());
    let statements = tpch::instances(12, 128, 1).unwrap();
    let bytes = |report: &QueryReport| {
        let committed = report.attempts().filter(|attempt| attempt.outcome == Outcome::Committed);
        committed.map(|attempt| attempt.file_bytes.0).sum::<u64>()
    };
    let one = bytes(&lab.query(&statements[0]).unwrap().report);

    lab.agents.iter_mut().for_each(|agent| agent.throttle(0.03).unwrap());
    let (file, mut command) = (script(&statements), sql(&lab));
    command.args(["--batch", "--format", "csv", "--file"]).arg(file.path()).arg("--report").arg(report.path());
    let client = command.stdout(Stdio::piped()).spawn().unwrap();
    let all_work = || Ok(lab.status()?.agents.iter().all(|agent| agent.attempts > 0).then_some(()));
    wait_for("every agent to hold a unit", all_work).unwrap();
    lab.agents[0].kill();
    lab.agents[1].thaw();
    let batched = String::from_utf8(client.wait_with_output().unwrap().stdout).unwrap();

    let report: QueryReport = serde_json::from_slice(&std::fs::read(&report).unwrap()).unwrap();
    assert!(report.stages.iter().all(|stage| stage.axes.starts_with("shared by 128 queries")));
    assert!(report.attempts().any(|attempt| attempt.agent == "a0" && attempt.outcome != Outcome::Committed));
    assert!(bytes(&report) as f64 <= 1.2 * one as f64, "{} bytes, where one query reads {one}", bytes(&report));
    assert_same(&batched, &run(sql(&lab), &statements, &[]), "query 12");
}
