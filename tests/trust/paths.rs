//! Paths in SQL that leave the coordinator's folders.

use std::{fs, net::TcpListener, os::unix::fs::symlink, path::PathBuf};

use crate::{daemon::Pool, fixtures::assert_refused};

/// With a file beside its data folder.
fn pool() -> (Pool, PathBuf) {
    let pool = Pool::start(&[]);
    let secret = pool.folder.path().join("secret.csv");
    fs::write(&secret, "password\nhunter2\n").unwrap();
    (pool, secret)
}

#[track_caller]
fn assert_outside(pool: &Pool, path: &str) {
    for sql in [format!("SELECT * FROM '{path}'"), format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{path}'")] {
        assert_refused(&mut pool.at("head", &["sql", &sql]), "outside the folders");
    }
}

#[test]
fn by_dots_or_from_the_top() {
    let (pool, secret) = pool();
    // The workspace is in the coordinator's home, beside its keys.
    for path in
        ["../secret.csv", "../*.csv", "../absent.csv", "../coordinator/authority.json", secret.to_str().unwrap()]
    {
        assert_outside(&pool, path);
    }
}

#[test]
fn by_a_symlink() {
    let (pool, secret) = pool();
    let data = pool.folder.path().join("data");
    fs::create_dir(data.join("nested")).unwrap();
    symlink(&secret, data.join("link.csv")).unwrap();
    symlink(pool.folder.path(), data.join("nested/up")).unwrap();
    for path in ["link.csv", "nested", "nested/up/secret.csv"] {
        assert_outside(&pool, path);
    }
    assert_refused(&mut pool.at("head", &["sql", "SELECT * FROM link"]), "outside the folders");
}

#[test]
fn by_a_url() {
    let ((pool, secret), server) = (pool(), TcpListener::bind("127.0.0.1:0").unwrap());
    let web = format!("http://{}/secret.csv", server.local_addr().unwrap());
    for url in [format!("file://{}", secret.display()), web] {
        assert_outside(&pool, &url);
        assert_refused(&mut pool.at("head", &["sql", &format!("COPY numbers TO '{url}'")]), "outside the workspace");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn no_root_may_hold_the_coordinators_keys() {
    let pool = Pool::start(&[]);
    for flag in ["--data", "--workspace"] {
        let mut command = pool.at("careless", &["coordinator", "--listen", "127.0.0.1:0", flag]);
        assert_refused(command.arg(pool.folder.path()), "would let clients read the coordinator's own files");
    }
}
