//! Where the coordinator listens, with what certificate, and for how long.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use gleaner_bench::lab::output;

use super::{LOOPBACK, address, beside, check};
use crate::{daemon::Pool, fixtures::assert_refused};

#[test]
fn any_address_but_loopback_has_tls_and_may_be_shared() {
    let pool = Pool::start(&["--http", "0.0.0.0:0", "--flight", "0.0.0.0:0"]);
    assert_eq!(address(&pool, "HTTP").replace("https", "grpc+tls"), address(&pool, "Flight SQL"));
    pool.login("ann", "client");
    fs::write(pool.folder.path().join("ca.pem"), pool.run("ann", &["certificate"])).unwrap();
    check(&pool, "over_flight", "both_are_private_under_tls");
}

#[test]
fn an_administrators_own_certificate_is_shown_and_kept_from_clients() {
    let mut pool = Pool::start(&[]);
    let folder = pool.folder.path().to_owned();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=lab -addext subjectAltName=IP:127.0.0.1";
    output(beside(&pool, "openssl").args(request.split(' '))).unwrap();
    let settings = |key: &str| {
        let (chain, key) = (folder.join("ca.pem"), folder.join(key));
        format!("http = '0.0.0.0:0'\nflight = '0.0.0.0:0'\ntls-certificate = {chain:?}\ntls-key = {key:?}")
    };
    fs::write(pool.home("head").join("coordinator.toml"), settings("key.pem")).unwrap();
    pool.restart_coordinator().unwrap();
    check(&pool, "over_flight", "both_are_private_under_tls");

    fs::copy(folder.join("key.pem"), folder.join("data/key.pem")).unwrap();
    for (key, cause) in
        [("data/key.pem", "would let clients read"), ("ca.pem", "ca.pem: no items found"), ("gone", "gone")]
    {
        fs::write(folder.join("settings.toml"), settings(key)).unwrap();
        let words = ["coordinator", "--listen", "127.0.0.1:0", "--data", "data", "--config", "settings.toml"];
        assert_refused(pool.at("other", &words).current_dir(&folder), cause);
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (pool, taken) = (Pool::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap();
    let words = ["coordinator", "--listen", "127.0.0.1:0", "--flight", &taken.port().to_string()];
    assert_refused(&mut pool.at("other", &words), &format!("cannot listen at {taken}"));
}

#[test]
fn a_connection_stays_only_if_it_shows_a_token() {
    let pool = Pool::start(&["--http", "0", "--flight", "0.0.0.0:0"]);
    let connect = |of| {
        let stream = TcpStream::connect(address(&pool, of).split_once("//").unwrap().1).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    };
    let token = pool.token("client");
    let request = |more| format!("GET /v1/me HTTP/1.1\r\nHost: lab\r\nAuthorization: Bearer {token}\r\n{more}\r\n");
    let mut known = connect("HTTP");
    known.write_all(request("").as_bytes()).unwrap();
    let (mut unfinished, no_handshake) = (connect("HTTP"), connect("Flight SQL"));
    unfinished.write_all(b"GET /v1/me HTTP/1.1\r\n").unwrap();
    for mut stranger in [unfinished, no_handshake] {
        assert_eq!(stranger.read(&mut [0; 64]).unwrap(), 0);
    }
    known.write_all(request("Connection: close\r\n").as_bytes()).unwrap();
    assert_eq!(std::io::read_to_string(known).unwrap().matches("200 OK").count(), 2);
}

#[test]
fn a_submitted_query_keeps_its_parameters_through_a_crash() {
    let mut pool = Pool::start(&LOOPBACK);
    check(&pool, "over_http", "submit_before_a_crash");
    pool.restart_coordinator().unwrap();
    pool.add_worker("a");
    assert_eq!(pool.run("head", &["fetch", "1", "--format", "csv"]), "n,said\n5050,it's\n");
}
