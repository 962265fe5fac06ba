//! Each stated limit is above real use, and what passes it is refused.

use std::{fs, time::Duration};

use futures::future::join_all;
use gleaner_protocol::transport::{Error, MOST_PART_BYTES, MOST_SQL_BYTES, Reply, Request, Token, enrol};

use super::assert_says;
use crate::{
    daemon::{PAIRS, Pool},
    fixtures::{assert_refused, machine},
};

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_oversized_message() {
    let pool = Pool::start(&[]);
    let token = pool.token.parse().unwrap();
    for size in [5000, 8 << 20] {
        assert_says(enrol(&token, &"a".repeat(size), true).await, "over the limit of 4096");
    }
    pool.login("ada", "client");
    let link = pool.link("ada").await;
    assert_says(link.ask(&Request::Sql { sql: " ".repeat(8 << 20), budget: None }).await, "over the limit of 1114112");

    let (mut sender, mut receiver) =
        link.request(&Request::Put { name: "a.csv".into(), overwrite: false }).await.unwrap();
    _ = sender.send_bytes(vec![0; MOST_PART_BYTES + 1].into()).await;
    assert_says(receiver.reply().await, "over the limit of 1048576");
    assert!(matches!(link.ask(&Request::Status).await, Ok(Reply::Status(_))));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn sql_of_any_size_up_to_the_limit() {
    let pool = Pool::start(&[]);
    pool.login("ada", "client");
    let padded = |size: usize| format!("SELECT /*{}*/ 1 AS n", "-".repeat(size - 18));
    let file = pool.folder.path().join("long.sql");
    let words = ["sql", "--format", "csv", "--file", file.to_str().unwrap()];
    fs::write(&file, padded(MOST_SQL_BYTES)).unwrap();
    assert_eq!(pool.run("ada", &words), "n\n1\n");
    fs::write(&file, padded(MOST_SQL_BYTES + 1)).unwrap();
    assert_refused(&mut pool.at("ada", &words), "at most 1.0 MiB");
    let link = pool.link("ada").await;
    assert_says(link.ask(&Request::Sql { sql: padded(MOST_SQL_BYTES + 1), budget: None }).await, "at most 1.0 MiB");
    assert_says(
        link.ask(&Request::Sql { sql: "SELECT 1".into(), budget: Some(f64::NAN) }).await,
        "a budget is a number",
    );
}

#[test]
fn sql_that_nests_too_deep() {
    let pool = Pool::start(&[]);
    let file = pool.folder.path().join("deep.sql");
    let ctes: String = (1..600).map(|n| format!(", t{n} AS (SELECT * FROM t{})", n - 1)).collect();
    let doubling: String = (1..40).map(|n| format!(", t{n} AS (SELECT 1 FROM t{0} a, t{0} b)", n - 1)).collect();
    for (sql, cause) in [
        (format!("WITH t0 AS (SELECT 1){doubling} SELECT * FROM t39"), "more than 10000 times"),
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "recursion limit"),
        (format!("SELECT 1{}", "+1".repeat(30_000)), "chains more than 1000"),
        (format!("SELECT 1{}", " UNION SELECT 1".repeat(20_000)), "more than 500"),
        (
            format!("SELECT 1 FROM numbers{}", (0..20_000).map(|n| format!(", numbers t{n}")).collect::<String>()),
            "more than 500",
        ),
        (format!("WITH t0 AS (SELECT 1){ctes} SELECT * FROM t599"), "more than 500"),
    ] {
        fs::write(&file, sql).unwrap();
        assert_refused(&mut pool.at("head", &["sql", "--file", file.to_str().unwrap()]), cause);
    }
}

#[test]
fn a_room_enrols_at_once_from_one_address() {
    let (_machine, pool) = (machine(), Pool::start(&[]));
    let token: Token = pool.token.parse().unwrap();
    let one = async |desk| {
        let name = format!("desk-{desk}");
        // A starved coordinator may be slow to answer, but it must turn nobody away.
        for _ in 0..10 {
            match enrol(&token, &name, true).await {
                Err(Error::Absent(_) | Error::Lost(_)) => {}
                answered => return answered.map(drop).unwrap(),
            }
        }
        panic!("{name} got no answer");
    };
    runtime().block_on(join_all((0..200).map(one)));
    assert_eq!(
        pool.catalog().query_row("SELECT count(DISTINCT name) FROM identities WHERE token = 1", [], |row| row.get(0)),
        Ok(200)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn guessing_shuts_an_address_out_but_an_old_token_does_not() {
    let pool = Pool::start(&[]);
    let old = pool.run("head", &["token", "create", "--role", "agent", "--expires", "0s"]).parse().unwrap();
    let good: Token = pool.token.parse().unwrap();
    for _ in 0..30 {
        assert_says(enrol(&old, "desk", true).await, "expired");
    }
    for guess in 0..20 {
        assert_says(enrol(&Token { secret: [guess; 16], ..good.clone() }, "desk", true).await, "not known");
    }
    let shut_out = enrol(&good, "desk", true).await;
    assert!(shut_out.as_ref().is_err_and(Error::is_passing));
    assert_says(shut_out, "too many attempts");
    pool.run("head", &["status"]);
}

#[test]
fn one_clients_connections_streams_and_queries() {
    let (_machine, pool) = (machine(), Pool::start(&[]));
    pool.login("ada", "client");
    runtime().block_on(async {
        let link = pool.link("ada").await;
        let detach = Request::Detach { statements: vec![PAIRS.into()], budget: None };
        let Ok(Reply::Accepted(id)) = link.ask(&detach).await else { panic!("not accepted") };
        for _ in 1..256 {
            link.ask(&detach).await.unwrap();
        }
        assert_says(link.ask(&detach).await, "already running 256 queries");
        pool.query("SELECT 'another client'").unwrap();

        let (busy, follow, mut streams) = (pool.link("ada").await, Request::Follow(id), Vec::new());
        for _ in 0..64 {
            streams.push(busy.request(&follow).await.unwrap());
        }
        assert!(tokio::time::timeout(Duration::from_millis(500), busy.request(&follow)).await.is_err());

        let mut links = vec![link, busy];
        for _ in links.len()..512 {
            links.push(pool.link("ada").await);
            links.last().unwrap().ask(&Request::History(0)).await.unwrap();
        }
        assert_says(pool.link("ada").await.ask(&Request::Status).await, "already has 512 connections");
    });
}
