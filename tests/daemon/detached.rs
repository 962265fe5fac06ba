//! Queries that outlive their client and their coordinator.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    process::Stdio,
};

use gleaner_bench::lab::{output, wait_for};
use gleaner_protocol::transport::QueryState;
use rustix::fs::{CWD, FileType, Mode, OFlags, mknodat};

use super::{PAIRS, PAIRS_ANSWER, Pool};
use crate::fixtures::{assert_refused, local};

fn kept_folders(pool: &Pool) -> usize {
    pool.home("head").join("coordinator/results").read_dir().unwrap().count()
}

#[test]
fn a_result_is_fetched_later_in_any_format_until_it_is_discarded() {
    let mut pool = Pool::start(&[]);
    pool.login("ada", "client");
    let id = pool.detach("ada", PAIRS);
    pool.waiting(1);
    pool.add_worker("a0");
    assert_eq!(pool.run("ada", &["follow", &id]), "");

    pool.restart_coordinator().unwrap();
    assert_eq!(pool.run("ada", &["fetch", &id, "--format", "json"]), "[{\"n\":5050}]\n");
    let file = pool.folder.path().join("out.parquet");
    pool.run("ada", &["fetch", &id, "--output", file.to_str().unwrap()]);
    let reread = output(local(pool.folder.path()).args(["--format", "csv", "SELECT * FROM 'out.parquet'"]));
    assert_eq!(reread.unwrap(), PAIRS_ANSWER);

    pool.run("ada", &["discard", &id]);
    assert_refused(&mut pool.at("ada", &["fetch", &id]), "no longer kept");
    assert_eq!(kept_folders(&pool), 0);
}

#[test]
fn a_script_goes_on_from_its_unfinished_statement_after_a_crash_and_a_shutdown() {
    let mut pool = Pool::start(&[]);
    pool.query("CREATE TABLE t (n BIGINT)").unwrap();
    let id =
        pool.detach("head", &format!("INSERT INTO t VALUES (1); INSERT INTO t {PAIRS}; SELECT n FROM t ORDER BY n"));
    pool.waiting(1);
    let fetching =
        pool.at("head", &["fetch", &id, "--format", "csv"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut fetching = fetching.unwrap();
    let mut said = BufReader::new(fetching.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().starts_with("waiting for an agent"));

    pool.restart_coordinator().unwrap();
    assert_eq!(pool.waiting(1), [id]);
    assert!(pool.coordinator.terminate().unwrap());
    pool.restart_coordinator().unwrap();
    pool.add_worker("a0");
    let fetched = fetching.wait_with_output().unwrap();
    assert_eq!(String::from_utf8(fetched.stdout).unwrap(), "count\n1\ncount\n1\nn\n1\n5050\n");
}

#[test]
fn a_write_that_took_effect_just_before_a_crash_is_not_applied_again() {
    let mut pool = Pool::start(&[]);
    pool.query("CREATE TABLE t (n BIGINT)").unwrap();
    let id = pool.detach("head", &format!("{PAIRS}; INSERT INTO t VALUES (1)"));
    pool.waiting(1);
    // A full pipe in place of the insert's result holds it between its effect and the record of that.
    let result = pool.home("head").join(format!("coordinator/results/{id}/1"));
    mknodat(CWD, &result, FileType::Fifo, Mode::RWXU, 0).unwrap();
    let mut pipe =
        File::options().read(true).write(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(&result).unwrap();
    assert!(pipe.write_all(&vec![0; 4 << 20]).is_err());
    pool.add_worker("a0");
    let rows = |pool: &Pool| pool.query("SELECT count(*) AS n FROM t").unwrap().csv;
    wait_for("the insert", || Ok((rows(&pool) == "n\n1\n").then_some(()))).unwrap();

    pool.coordinator.kill();
    fs::remove_file(result).unwrap();
    pool.restart_coordinator().unwrap();
    assert_refused(&mut pool.at("head", &["follow", &id]), "statement 2 was putting its write in place");
    assert_eq!(rows(&pool), "n\n1\n");
}

#[test]
fn a_query_that_is_running_at_five_crashes_is_given_up() {
    let mut pool = Pool::start(&[]);
    let id = pool.detach("head", PAIRS);
    for _ in 0..5 {
        assert_eq!(pool.history("head")[0].state, QueryState::Running);
        pool.restart_coordinator().unwrap();
    }
    assert_refused(&mut pool.at("head", &["fetch", &id]), "crashed 5 times");
}

#[test]
fn a_client_cancels_its_own_queries_and_an_admin_any() {
    let mut pool = Pool::start(&[]);
    pool.login("ada", "client");
    pool.login("bob", "client");
    let detached = pool.detach("ada", &format!("CREATE TABLE never AS {PAIRS}"));
    let attached = pool.at("ada", &["sql", PAIRS]).stderr(Stdio::piped()).spawn().unwrap();
    let ids = pool.waiting(2);
    for verb in ["cancel", "follow", "fetch", "discard"] {
        assert_refused(&mut pool.at("bob", &[verb, &detached]), "has no query");
    }
    pool.run("ada", &["cancel", &detached]);
    pool.run("head", &["cancel", &ids[1]]);
    let ended = attached.wait_with_output().unwrap();
    assert!(ended.status.code() == Some(1) && ended.stderr.ends_with(b"error: the query was cancelled\n"), "{ended:?}");
    pool.waiting(0);

    pool.restart_coordinator().unwrap();
    assert_refused(&mut pool.at("ada", &["fetch", &detached]), "was cancelled");
    assert_refused(&mut pool.at("ada", &["sql", "SELECT * FROM never"]), "not found");
    let done = pool.detach("ada", "SELECT 1");
    pool.run("ada", &["follow", &done]);
    assert_refused(&mut pool.at("ada", &["cancel", &done]), "already ended");
}

#[test]
fn a_failure_names_its_statement_and_keeps_nothing() {
    let mut pool = Pool::start(&[]);
    let id = pool.detach("head", &format!("{PAIRS}; SELECT nothing FROM numbers; CREATE VIEW v AS SELECT 1"));
    pool.add_worker("a0");
    wait_for("the failure", || Ok((pool.history("head")[0].state == QueryState::Failed).then_some(()))).unwrap();
    assert_refused(&mut pool.at("head", &["fetch", &id]), "statement 2: ");
    assert_refused(&mut pool.at("head", &["sql", "SELECT * FROM v"]), "not found");
    wait_for("its files to go", || Ok((kept_folders(&pool) == 0).then_some(()))).unwrap();
    assert_refused(&mut pool.at("guest", &["sql", "--detach", "SELECT 1"]), "knows no coordinator");
    assert_refused(&mut pool.at("head", &["sql", "--detach", &"SELECT 1;".repeat(1001)]), "1 to 1000 statements");
}

#[test]
fn results_are_kept_under_a_cap_and_a_damaged_one_is_refused() {
    let mut pool = Pool::start(&["--kept-size", "100KiB"]);
    pool.add_worker("a0");
    let hashes = "SELECT sha256(x::text) AS h FROM numbers";
    let first = pool.detach("head", hashes);
    assert_eq!(pool.run("head", &["fetch", &first, "--format", "csv"]).lines().count(), 2001);
    // It fails either while its client still looks on, or after.
    _ = output(&mut pool.at("head", &["sql", "--detach", hashes]));
    let failure = wait_for("the second to fail", || Ok(pool.history("head").remove(1).why)).unwrap();
    assert!(failure.contains("may take only 100.0 KiB"), "{failure}");

    let file = File::options().write(true).open(pool.home("head").join(format!("coordinator/results/{first}/0")));
    file.unwrap().set_len(1000).unwrap();
    assert_refused(&mut pool.at("head", &["fetch", &first]), "cannot read the result");
}

#[test]
fn a_result_expires() {
    let pool = Pool::start(&["--keep-results", "1s"]);
    let id = pool.detach("head", "SELECT 1");
    pool.run("head", &["follow", &id]);
    wait_for("its files to go", || Ok((kept_folders(&pool) == 0).then_some(()))).unwrap();
    assert_refused(&mut pool.at("head", &["fetch", &id]), "no longer kept");
}
