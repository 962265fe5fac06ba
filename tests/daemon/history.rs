//! What is remembered of queries and agents.

use std::process::Stdio;

use gleaner_bench::lab::wait_for;
use gleaner_protocol::transport::QueryState::{Done, Failed};

use super::{PAIRS, Pool};
use crate::fixtures::assert_refused;

#[test]
fn history_outlasts_a_crash_and_shows_a_client_only_its_own() {
    let mut pool = Pool::start(&[]);
    pool.login("ada", "client");
    pool.login("bob", "client");
    pool.run("ada", &["sql", "SELECT 'of ada'"]);
    assert_refused(&mut pool.at("bob", &["sql", "SELECT nothing"]), "No field named nothing");
    let mut interrupted = pool.at("bob", &["sql", PAIRS]).stderr(Stdio::null()).spawn().unwrap();
    pool.waiting(1);
    pool.restart_coordinator().unwrap();
    assert!(!interrupted.wait().unwrap().success());
    pool.run("ada", &["sql", &format!("SELECT '\u{1b}{}' IS NULL AS n", "é".repeat(9000))]);

    let seen = |home| pool.history(home).iter().map(|record| (record.id.0, record.state)).collect::<Vec<_>>();
    assert_eq!(seen("head"), [(1, Done), (2, Failed), (3, Failed), (4, Done)]);
    assert_eq!([seen("ada"), seen("bob")], [[(1, Done), (4, Done)], [(2, Failed), (3, Failed)]]);
    let all = pool.history("head");
    assert_eq!((all[2].why.as_deref(), all[3].sql.chars().count()), (Some("the coordinator stopped"), 4000));
    let table = pool.run("ada", &["history"]);
    assert!(table.contains("SELECT 'of ada'") && table.contains("ada@") && !table.contains('\u{1b}'), "{table}");
    assert_refused(&mut pool.at("ada", &["fetch", "1"]), "was not detached");
}

#[test]
fn only_the_latest_queries_stay_and_those_that_still_run() {
    let pool = Pool::start(&["--keep-results", "1s"]);
    pool.detach("head", PAIRS);
    let more = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10500)
        INSERT INTO queries (identity, detached, state, began, sql) SELECT 1, 0, 'done', 0, 'SELECT 1' FROM n";
    pool.catalog().execute(more, []).unwrap();
    let count = || pool.catalog().query_row("SELECT count(*), min(id) FROM queries", [], |row| row.try_into());
    wait_for("old queries to go", || Ok((count() == Ok((10_001, 1))).then_some(()))).unwrap();
    pool.query("SELECT 2").unwrap();
    assert_eq!(pool.history("head").last().unwrap().id.0, 10_502);
}

#[test]
fn an_agents_rates_outlast_a_crash() {
    let mut pool = Pool::start(&[]);
    pool.add_worker("a0");
    pool.query(PAIRS).unwrap();
    let factor = |pool: &Pool| {
        let sql = "SELECT value ->> 'factor' FROM learnt WHERE key = 'rates/a0'";
        pool.catalog().query_row(sql, [], |row| row.get::<_, f64>(0))
    };
    wait_for("its rates to be saved", || Ok(factor(&pool).ok())).unwrap();
    pool.agents.clear();
    pool.coordinator.kill();

    // A factor that no run would give shows that the stored one is used.
    pool.catalog().execute("UPDATE learnt SET value = json_set(value, '$.factor', 0.625)", []).unwrap();
    pool.restart_coordinator().unwrap();
    pool.add_worker("a0");
    pool.wait_for_agents(1).unwrap();
    let log = wait_for("its calibration", || Ok(pool.log("head").split_once("rate=").map(|(_, rest)| rest.to_owned())));
    let calibrated: f64 = log.unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!((pool.status().unwrap().agents[0].rate.0 / calibrated - 0.625).abs() < 1e-9);
}

#[test]
fn a_shutdown_tells_clients_why_and_leaves_the_catalog_in_one_file() {
    let mut pool = Pool::start(&[]);
    let client = pool.at("head", &["sql", PAIRS]).stderr(Stdio::piped()).spawn().unwrap();
    pool.waiting(1);
    assert!(pool.coordinator.terminate().unwrap());
    let ended = client.wait_with_output().unwrap();
    assert!(ended.status.code() == Some(1) && ended.stderr.ends_with(b"the coordinator has stopped\n"), "{ended:?}");
    assert_eq!(pool.home("head").join("coordinator/catalog.sqlite-wal").metadata().map_or(0, |log| log.len()), 0);
    assert_eq!(pool.catalog().query_row("SELECT state FROM queries", [], |row| row.get(0)), Ok("failed".to_owned()));
}
