//! Tokens, roles and revocation.

use std::{process::Stdio, time::Duration};

use gleaner_bench::lab::wait_for;
use gleaner_protocol::{
    AgentProfile, AttemptId, ByteCount, CodeHash, Offer, QueryId, Rate, RestingAgent,
    transport::{QueryState, Request, Role, Token, enrol, save_private},
};

use super::{assert_says, join};
use crate::{
    daemon::{PAIRS, Pool},
    fixtures::assert_refused,
};

#[test]
fn a_wrong_token() {
    let pool = Pool::start(&[]);
    assert_refused(&mut join(&pool, &pool.token[..pool.token.len() - 3]), "not a whole Gleaner token");
    let guess = Token { secret: [0; 16], ..pool.token.parse().unwrap() };
    assert_refused(&mut join(&pool, &guess.reveal()), "token is not known");
}

#[test]
fn an_expired_token() {
    let pool = Pool::start(&[]);
    let token = pool.run("head", &["token", "create", "--role", "agent", "--expires", "1s"]);
    wait_for("it to expire", || Ok(pool.run("head", &["token", "list"]).contains("expired").then_some(()))).unwrap();
    assert_refused(&mut join(&pool, &token), "token has expired");
}

#[test]
fn a_revoked_token() {
    let pool = Pool::start(&[]);
    pool.run("head", &["token", "revoke", "1"]);
    assert_refused(&mut join(&pool, &pool.token), "token has been revoked");
    assert_refused(&mut pool.at("head", &["token", "revoke", "2"]), "no token has that id");
}

#[test]
fn a_token_of_another_role() {
    let pool = Pool::start(&[]);
    assert_refused(&mut join(&pool, &pool.token("client")), "client role");
    assert_refused(&mut pool.at("guest", &["login", &pool.token]), "agent role");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_agents_credential_used_as_a_clients() {
    let pool = Pool::start(&[]);
    let (identity, _) = enrol(&pool.token.parse().unwrap(), "desk", true).await.unwrap();
    save_private(&pool.home("desk").join("login.json"), &identity).unwrap();
    let file = pool.folder.path().join("data/numbers.csv");
    for words in [
        &["sql", "SELECT 1"][..],
        &["sql", "--detach", "SELECT 1"],
        &["status"],
        &["history"],
        &["follow", "1"],
        &["cancel", "1"],
        &["discard", "1"],
        &["put", file.to_str().unwrap()],
        &["token", "list"],
        &["revoke", "desk"],
    ] {
        assert_refused(&mut pool.at("desk", words), "the agent role does not allow that");
    }
    assert_says(pool.link("desk").await.ask(&Request::Kept(QueryId(1), 0)).await, "agent role does not allow");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_clients_credential_used_as_an_agents_or_an_admins() {
    let pool = Pool::start(&[]);
    pool.login("ada", "client");
    let (link, name, offer) = (pool.link("ada").await, "ada".to_owned(), Offer::default());
    for request in [
        Request::Work(AgentProfile {
            name: name.clone(),
            threads: 1,
            memory: ByteCount::mib(64),
            rate: Rate(1.0),
            offer: offer.clone(),
        }),
        Request::Rest(RestingAgent { name: name.clone(), reason: String::new(), offer }),
        Request::Upload(AttemptId(1)),
        Request::Code(CodeHash([0; 32])),
        Request::CreateToken { role: Role::Admin, lifetime: Duration::MAX },
        Request::ListTokens,
        Request::RevokeToken(1),
        Request::Revoke(name),
    ] {
        assert_says(link.ask(&request).await, "the client role does not allow that");
    }
}

#[test]
fn a_revoked_machine_is_put_out_and_needs_a_new_token() {
    let mut pool = Pool::start(&[]);
    ["a0", "a1"].iter().for_each(|name| pool.add_worker(name));
    pool.wait_for_agents(2).unwrap();
    pool.run("head", &["revoke", "a0"]);
    assert_eq!(pool.status().unwrap().agents.iter().map(|agent| &agent.name).collect::<Vec<_>>(), ["a1"]);
    wait_for("a0 to be told", || Ok(pool.log("a0").contains("machine has been revoked").then_some(()))).unwrap();
    pool.agents.remove(0);
    let again = ["agent", "--policy", "dedicated", "--name", "a0", "--join", &pool.token];
    assert_refused(&mut pool.at("a0", &again), "token has been revoked");
    assert_refused(&mut pool.at("head", &["revoke", "coordinator"]), "no machine has that name");

    pool.token = pool.token("agent");
    pool.add_worker("a0");
    pool.wait_for_agents(2).unwrap();
}

#[test]
fn revoking_a_client_ends_its_running_and_detached_queries() {
    let mut pool = Pool::start(&[]);
    pool.login("ada", "client");
    pool.detach("ada", PAIRS);
    let attached = pool.at("ada", &["sql", PAIRS]).stderr(Stdio::piped()).spawn().unwrap();
    pool.waiting(2);
    pool.run("head", &["token", "revoke", "2"]);
    assert_eq!(pool.status().unwrap().queries, []);
    let ended = attached.wait_with_output().unwrap();
    assert!(ended.stderr.ends_with(b"this machine has been revoked\n"), "{ended:?}");
    let cancelled =
        |pool: &Pool| pool.history("head").iter().filter(|record| record.state == QueryState::Cancelled).count() == 2;
    wait_for("both to be recorded", || Ok(cancelled(&pool).then_some(()))).unwrap();

    pool.restart_coordinator().unwrap();
    assert!(cancelled(&pool));
    assert_refused(&mut pool.at("ada", &["sql", "SELECT 1"]), "machine has been revoked");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_admin_that_revokes_itself_keeps_no_power() {
    let pool = Pool::start(&[]);
    pool.login("root", "admin");
    let link = pool.link("root").await;
    link.ask(&Request::RevokeToken(2)).await.unwrap();
    assert_says(link.ask(&Request::ListTokens).await, "revoked");
}
