//! Files from other programs give the rows that were written, through `--local` and through a pool.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use gleaner_bench::lab::{Lab, output};
use tempfile::TempDir;

use crate::fixtures::{assert_refused, lab, local, machine};

struct Written {
    writer: &'static str,
    folder: TempDir,
    queries: Vec<String>,
    /// Each query, with a part of its error.
    refusals: Vec<(String, String)>,
}

fn python(verb: &str, writer: &str, folder: &Path) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/writers/cases.py");
    output(Command::new("python3").args(["-B", script, verb, writer]).arg(folder))
        .unwrap_or_else(|cause| panic!("python3, which needs tests/requirements.txt, said: {cause:#}"))
}

impl Written {
    fn by(writer: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (queries, refusals) = serde_json::from_str(&python("write", writer, folder.path())).unwrap();
        Self { writer, folder, queries, refusals }
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn check(&self, lab: &Lab) {
        for place in ["local", "pool"] {
            let command = || match place {
                "local" => local(&self.data()),
                _ => {
                    let mut command = lab.command("head");
                    command.arg("sql");
                    command
                }
            };
            for (index, sql) in self.queries.iter().enumerate() {
                let answer = self.folder.path().join(format!("{place}{index}.arrow"));
                output(command().arg("--output").arg(answer).arg(sql))
                    .unwrap_or_else(|cause| panic!("{sql}: {cause:#}"));
            }
            self.refusals.iter().for_each(|(sql, cause)| assert_refused(command().arg(sql), cause));
        }
        python("check", self.writer, self.folder.path());
    }
}

fn check(writer: &'static str) {
    let written = Written::by(writer);
    written.check(&lab(&written.data(), 2));
}

#[test]
fn every_parquet_codec_encoding_and_page_version() {
    check("parquet.codecs_and_encodings");
}

#[test]
fn parquet_from_pandas() {
    check("parquet.from_pandas");
}

#[test]
fn parquet_from_duckdb() {
    check("parquet.from_duckdb");
}

#[test]
fn parquet_as_spark_and_impala_lay_it_out() {
    check("parquet.from_spark_and_impala");
}

#[test]
fn doubtful_statistics_prune_nothing() {
    check("parquet.statistics");
}

#[test]
fn one_row_group_is_spread_and_read_about_once() {
    let (_machine, written) = (machine(), Written::by("parquet.one_row_group"));
    let (mut lab, empty) = (lab(&written.data(), 1), tempfile::tempdir().unwrap());
    lab.add_agent("far", &["--threads", "1", "--mount", empty.path().to_str().unwrap()]).unwrap();
    lab.wait_for_agents(2).unwrap();
    for (sql, name) in written.queries.iter().zip(["indexed", "walked"]) {
        let report = lab.query(sql).unwrap().report;
        let size = written.data().join(format!("{name}.parquet")).metadata().unwrap().len();
        let reads: Vec<_> = report.attempts().map(|attempt| attempt.file_bytes.0).filter(|&bytes| bytes > 0).collect();
        assert!(reads.len() >= 4 && reads.iter().all(|&bytes| bytes < size / 2), "{name}: {reads:?} of {size}");
    }
    written.check(&lab);
}

#[test]
fn orc() {
    check("others.orc_files");
}

#[test]
fn arrow() {
    check("others.arrow_files");
}

#[test]
fn json() {
    check("others.json_files");
}

#[test]
fn xml_and_workbooks() {
    check("others.small_tables");
}
