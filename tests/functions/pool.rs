//! Functions while agents come and go.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gleaner_bench::lab::{Lab, output, wait_for};
use gleaner_protocol::Outcome;

use super::{TWICE, assert_fails, data, python_lab, rows};
use crate::fixtures::{assert_refused, lab};

/// Adds the number in `step.txt`. But the first worker to be called writes its id, and never returns.
fn create_stuck(lab: &Lab, folder: &Path) {
    fs::write(folder.join("step.txt"), "1").unwrap();
    let create = format!(
        "CREATE OR REPLACE FUNCTION step(BIGINT) RETURNS BIGINT LANGUAGE python WITH (files = 'step.txt', timeout = '1h') AS $$
        import os
        def step(x):
            if not os.path.islink('{0}/stuck'):
                os.symlink(f'/proc/{{os.getpid()}}/stat', '{0}/stuck')
                while True: pass
            return x.to_numpy() + int(open('step.txt').read()) $$",
        folder.display()
    );
    rows(lab, &create);
}

fn wait_until_stuck(folder: &Path) {
    wait_for("a worker to be called", || Ok(folder.join("stuck").read_link().ok())).unwrap();
}

fn wait_until_ended(folder: &Path) {
    let process = folder.join("stuck").read_link().unwrap();
    let is_running = || fs::read_to_string(&process).is_ok_and(|stat| !stat.contains(") Z "));
    wait_for("the worker to end", || Ok((!is_running()).then_some(()))).unwrap();
}

fn stored_code(lab: &Lab) -> usize {
    let command = lab.command("head");
    let home = command.get_envs().find(|(name, _)| *name == "GLEANER_HOME").and_then(|(_, home)| home).unwrap();
    PathBuf::from(home).join("coordinator/code").read_dir().unwrap().count()
}

#[test]
fn an_agent_that_joins_mid_query_gets_the_version_that_the_query_began_with() {
    let folder = data();
    let mut lab = python_lab(folder.path(), 1);
    create_stuck(&lab, folder.path());
    let running = lab.begin("SELECT sum(step(n)) AS s FROM numbers").unwrap();
    wait_until_stuck(folder.path());

    rows(&lab, "CREATE OR REPLACE FUNCTION step(BIGINT) RETURNS BIGINT LANGUAGE python AS 'def step(x): return x'");
    assert_eq!(stored_code(&lab), 3);
    rows(&lab, "DROP FUNCTION step");
    fs::remove_file(folder.path().join("step.txt")).unwrap();
    lab.add_agent("late", &["--threads", "1", "--allow-python"]).unwrap();
    let answer = running.finish().unwrap();
    assert_eq!(answer.csv, format!("s\n{}\n", (1..=800).sum::<u32>()));
    assert!(answer.report.attempts().any(|attempt| attempt.agent == "late" && attempt.outcome == Outcome::Committed));
    wait_until_ended(folder.path());
    assert_fails(&lab, "SELECT step(1)", "step");
    assert_eq!(stored_code(&lab), 0);
}

#[test]
fn a_busy_worker_ends_with_its_query_and_with_its_agent() {
    let folder = data();
    let mut lab = python_lab(folder.path(), 1);
    create_stuck(&lab, folder.path());
    for kills_agent in [false, true] {
        let mut running = lab.begin("SELECT sum(step(n)) FROM numbers").unwrap();
        wait_until_stuck(folder.path());
        if kills_agent {
            lab.agents[0].kill();
        } else {
            let id = lab.status().unwrap().queries[0].id.to_string();
            output(lab.command("head").args(["cancel", &id])).unwrap();
        }
        wait_until_ended(folder.path());
        _ = (running.client.kill(), running.client.wait());
        fs::remove_file(folder.path().join("stuck")).unwrap();
    }
}

#[test]
fn a_failure_names_the_function_the_row_and_the_file_and_the_agent_lives() {
    let folder = data();
    let lab = python_lab(folder.path(), 1);
    let create = |options: &str| {
        let body = "import os\ndef picky(n, word): return [os.abort() if one == 345 else 1 // (one % 300) for one in n.to_pylist()]";
        format!("CREATE OR REPLACE FUNCTION picky(BIGINT, TEXT) RETURNS INT LANGUAGE python {options} AS $$ {body} $$")
    };
    rows(&lab, &create(""));
    assert_fails(
        &lab,
        "SELECT picky(n, word) FROM numbers WHERE n > 400",
        "function picky failed: ZeroDivisionError: ",
    );
    let file = folder.path().canonicalize().unwrap().join("numbers/6.csv");
    assert_fails(
        &lab,
        "SELECT picky(n, word) FROM 'numbers/6.csv'",
        &format!("(line 2), in picky(600, 'w600'), while reading {}", file.display()),
    );
    assert_fails(&lab, "SELECT picky(n, word) FROM numbers WHERE n = 345", "its worker died");

    rows(&lab, &create("WITH (on_error = 'null')"));
    let answer = lab.query("SELECT count(picky(n, word)) AS c FROM numbers WHERE n <> 345").unwrap();
    let nulled = answer.report.stages.iter().flat_map(|stage| &stage.functions).map(|used| used.nulled);
    assert_eq!((answer.csv.as_str(), nulled.sum::<u64>()), ("c\n796\n", 3));
}

#[test]
fn only_an_admin_changes_python_and_all_outlasts_a_restart() {
    let folder = data();
    let mut lab = lab(folder.path(), 1);
    let token = output(lab.command("head").args(["token", "create", "--role", "client"])).unwrap();
    output(lab.command("guest").args(["login", token.trim()])).unwrap();
    let same = "CREATE OR REPLACE FUNCTION same(BIGINT) RETURNS BIGINT LANGUAGE python AS 'def same(x): return x'";
    rows(&lab, same);
    for sql in [same, "CREATE OR REPLACE FUNCTION same(x INT) RETURNS INT AS 'x'", "DROP FUNCTION same"] {
        assert_refused(lab.command("guest").args(["sql", sql]), "only an admin");
    }
    let script = format!(
        "CREATE TYPE whole AS BIGINT; {TWICE}; CREATE FUNCTION odd(x whole) RETURNS whole RETURN twice(x) + 1;
        CREATE VIEW odds AS SELECT odd(n) AS o FROM numbers"
    );
    output(lab.command("guest").args(["sql", &script])).unwrap();
    fs::remove_file(folder.path().join("twice.wat")).unwrap();
    let listed = rows(&lab, "SHOW FUNCTIONS");
    assert!(listed.len() == 3 && listed[0].starts_with("odd,scalar,sql,x whole,whole,"), "{listed:?}");

    lab.restart_coordinator().unwrap();
    lab.wait_for_agents(1).unwrap();
    assert_eq!(rows(&lab, "SHOW FUNCTIONS"), listed);
    assert_eq!(rows(&lab, "SELECT sum(o::whole) FROM odds"), [(800 * 800).to_string()]);
}
