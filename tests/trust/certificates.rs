//! Knowing the coordinator, and certificates' lives.

use std::{fs, net::UdpSocket, time::Duration};

use gleaner_protocol::transport::{Authority, Error, Identity, Link, Request, Token, listen, save_private};

use super::{assert_says, join};
use crate::{
    daemon::{PAIRS, PAIRS_ANSWER, Pool},
    fixtures::assert_refused,
};

#[test]
fn a_coordinator_with_another_authority() {
    let (pool, impostor) = (Pool::start(&[]), Pool::start(&[]));
    let addresses = impostor.token.parse::<Token>().unwrap().addresses;
    let token = Token { addresses: addresses.clone(), ..pool.token.parse().unwrap() };
    assert_refused(&mut join(&pool, &token.reveal()), "not the one that issued");
    assert!(!impostor.log("head").contains("unknown token"), "the secret was sent");

    pool.login("ada", "client");
    save_private(&pool.home("ada").join("login.json"), &Identity { addresses, ..pool.identity("ada") }).unwrap();
    assert_refused(&mut pool.at("ada", &["sql", "SELECT 1"]), "not the one that issued");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_coordinator_of_another_version() {
    let pool = Pool::start(&[]);
    let authority = Authority::open(&pool.folder.path().join("authority.json")).unwrap();
    let endpoint = listen("127.0.0.1:0".parse().unwrap(), &authority, "gleaner/0.1.0").unwrap();
    let token = Token::new(vec![endpoint.local_addr().unwrap().to_string()], authority.fingerprint()).unwrap();
    tokio::spawn(async move {
        while let Some(incoming) = endpoint.accept().await {
            _ = incoming.await;
        }
    });
    assert_refused(&mut join(&pool, &token.reveal()), "another version");
}

#[test]
fn udp_that_is_dropped() {
    let (pool, firewall) = (Pool::start(&[]), UdpSocket::bind("127.0.0.1:0").unwrap());
    let token = Token { addresses: vec![firewall.local_addr().unwrap().to_string()], ..pool.token.parse().unwrap() };
    assert_refused(&mut join(&pool, &token.reveal()), "UDP port is not blocked");
    firewall.set_nonblocking(true).unwrap();
    assert!(firewall.recv(&mut [0; 2000]).is_ok());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn certificates_in_use_are_renewed_and_others_expire() {
    let mut pool = Pool::start(&["--certificate-life", "15s"]);
    pool.add_worker("a0");
    pool.wait_for_agents(1).unwrap();
    pool.login("ada", "client");
    // The last to be made, so all the first certificates have expired when it has.
    pool.login("asleep", "client");
    let unrenewed = async || Link::open(&pool.identity("asleep")).await?.ask(&Request::Status).await;
    for _ in 0..120 {
        pool.run("ada", &["status"]);
        if matches!(unrenewed().await, Err(Error::Refused(_))) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert_says(unrenewed().await, "certificate has expired");
    assert_refused(&mut pool.at("asleep", &["status"]), "it needs a new token");
    pool.run("head", &["status"]);

    pool.restart_coordinator().unwrap();
    assert_eq!(pool.run("ada", &["sql", "--format", "csv", PAIRS]), PAIRS_ANSWER);
    assert!(!pool.log("head").contains("enrolled"), "the agent fell back on its token");
}

#[test]
fn deleting_the_coordinators_own_identity_replaces_its_key() {
    let mut pool = Pool::start(&[]);
    fs::create_dir(pool.home("copy")).unwrap();
    fs::rename(pool.home("head").join("coordinator/admin.json"), pool.home("copy").join("login.json")).unwrap();
    pool.run("copy", &["token", "list"]);
    pool.restart_coordinator().unwrap();
    pool.run("head", &["token", "list"]);
    assert_refused(&mut pool.at("copy", &["token", "list"]), "not known");
}
