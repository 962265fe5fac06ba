//! The coordinator merges waiting queries by itself.

use std::time::Duration;

use arrow::util::display::array_value_to_string;
use gleaner_bench::lab::wait_for;
use gleaner_protocol::{
    QueryReport,
    transport::{Link, Receiver, Reply, Request},
};
use gleaner_shared_fs::spool;

use crate::daemon::Pool;

const CLIENTS: usize = 8;
const FAILING: usize = 1;
const LEAVING: usize = 0;
const UNREAD: usize = 2;

/// Counts `1 + 2 + ... + below` pairs, unless `hole` is one of the numbers.
fn pairs(below: usize, hole: usize) -> Request {
    let sql = format!(
        "SELECT count(*) AS n, min(1 / (a.x - {hole})) FROM many a JOIN many b ON a.x + b.x < 100
         WHERE a.x >= 100 - {below}"
    );
    Request::Sql { sql, budget: None }
}

async fn answer(receiver: &mut Receiver) -> Result<(String, QueryReport), String> {
    let mut count = String::new();
    loop {
        match receiver.reply().await.unwrap() {
            Reply::Rows => {
                let batch = spool::decode(receiver.receive_bytes().await.unwrap()).unwrap();
                assert_eq!(batch.num_rows(), 1);
                count = array_value_to_string(batch.column(0), 0).unwrap();
            }
            Reply::Done(report) => return Ok((count, report)),
            Reply::Failed(why) => return Err(why),
            _ => {}
        }
    }
}

fn is_shared(report: &QueryReport) -> bool {
    report.stages.iter().any(|stage| stage.axes.starts_with("shared by"))
}

/// Says whether the queries came close enough together to be merged.
async fn round(pool: &mut Pool, links: &[Link], one_fails: bool) -> bool {
    pool.agents[0].freeze();
    let mut first = links[0].request(&pairs(100, 5000)).await.unwrap().1;
    wait_for("the first query to run", || Ok((pool.status()?.agents[0].attempts > 0).then_some(()))).unwrap();
    let mut receivers = Vec::new();
    for (client, link) in links.iter().enumerate() {
        let hole = if one_fails && client == FAILING { 99 } else { 6000 + client };
        receivers.push(Some(link.request(&pairs(10 + client, hole)).await.unwrap().1));
    }
    wait_for("the others to arrive", || Ok((pool.status()?.queries.len() > CLIENTS).then_some(()))).unwrap();
    tokio::time::sleep(Duration::from_millis(400)).await;
    receivers[LEAVING] = None;
    wait_for("one to leave", || Ok((pool.status()?.queries.len() <= CLIENTS).then_some(()))).unwrap();
    pool.agents[0].thaw();

    let (count, report) = answer(&mut first).await.unwrap();
    assert!(count == "5050" && !is_shared(&report));
    let mut shared = 0;
    for client in (0..CLIENTS).filter(|client| ![LEAVING, UNREAD].contains(client)).chain([UNREAD]) {
        match answer(receivers[client].as_mut().unwrap()).await {
            Err(why) => assert!(one_fails && client == FAILING && why.contains("zero"), "{why}"),
            Ok((count, report)) => {
                assert!(!(one_fails && client == FAILING));
                assert_eq!(count, (1..=10 + client).sum::<usize>().to_string());
                assert!(!is_shared(&report) || report.stages.iter().all(|stage| stage.rows == 0));
                shared += usize::from(is_shared(&report));
            }
        }
    }
    shared > 1
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_share_a_run_but_no_error_cancellation_or_slowness() {
    let (mut pool, mut links) = (Pool::start(&[]), Vec::new());
    // So many that their pairs are work for an agent.
    let numbers = (0..4900).fold("x\n".to_owned(), |csv, x| csv + &format!("{x}\n"));
    std::fs::write(pool.folder.path().join("data/many.csv"), numbers).unwrap();
    pool.add_worker("a");
    pool.wait_for_agents(1).unwrap();
    for client in 0..CLIENTS {
        pool.login(&format!("c{client}"), "client");
        links.push(pool.link(&format!("c{client}")).await);
    }
    for one_fails in [false, true] {
        let mut tries = 0;
        while !round(&mut pool, &links, one_fails).await {
            tries += 1;
            assert!(tries < 10, "no queries were merged");
        }
    }
    assert!(pool.history("c3").iter().all(|record| record.sql.contains("6003")));
}
