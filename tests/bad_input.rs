//! Bad input gets one clear line, a failing exit and no result.

use std::{fs, os::unix::fs::symlink, path::Path};

use gleaner_bench::lab::{Lab, output, wait_for};
use gleaner_protocol::transport::{Authority, Fingerprint, Token, listen};

use crate::fixtures::{BINARY, SF1, assert_refused, lab, local};

#[test]
fn wrong_sql_and_unknown_tables() {
    let lab = lab(&SF1, 1);
    let cases = [
        ("SELEC 1", "Expected: an SQL statement, found: SELEC"),
        ("SELECT 'open", "Unterminated string"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT nothing FROM region", "No field named nothing"),
        ("SELECT sum(100 / (l_orderkey - 5999975)) FROM lineitem", "Divide by zero"),
        ("SELECT CAST(l_comment AS INT) FROM lineitem", "Cannot cast"),
        ("SELECT (SELECT r_name FROM region)", "more than one row"),
        ("DELETE FROM region", "not supported"),
        ("INSERT INTO region SELECT * FROM region", "read-only"),
        ("COPY region TO '../out.csv'", "outside the workspace"),
        ("COPY region TO '/out.csv'", "outside the workspace"),
        ("EXPLAIN ANALYZE COPY region TO 'out.csv'", "not supported"),
        ("DROP TABLE region", "read-only"),
        ("CREATE TABLE other.t AS SELECT 1", "schema that does not exist"),
        ("SELECT * FROM orders TABLESAMPLE (10 PERCENT)", "not supported"),
        ("-- nothing", "no statement"),
    ];
    for (sql, cause) in cases {
        assert_refused(lab.command("head").args(["sql", sql]), cause);
    }
    let nested = format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000));
    assert_refused(lab.command("head").args(["sql", &nested]), "recursion limit");
    let chained = format!("SELECT 1{}", "+1".repeat(30_000));
    assert_refused(lab.command("head").args(["sql", &chained]), "chains more than 1000");
}

#[test]
fn paths_that_leave_the_roots() {
    let folder = tempfile::tempdir().unwrap();
    let (data, secret) = (folder.path().join("data"), folder.path().join("secret.csv"));
    fs::create_dir_all(data.join("nested")).unwrap();
    fs::write(&secret, "password\nhunter2\n").unwrap();
    symlink(&secret, data.join("link.csv")).unwrap();
    symlink(folder.path(), data.join("nested/up")).unwrap();
    let lab = lab(&data, 0);
    let secret = secret.display();
    for from in [
        "'../secret.csv'",
        "'../*.csv'",
        "'../absent.csv'",
        "link",
        "nested",
        &format!("'{secret}'"),
        &format!("'file://{secret}'"),
    ] {
        assert_refused(lab.command("head").args(["sql", &format!("SELECT * FROM {from}")]), "outside the folders");
    }
    let create = format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{secret}'");
    assert_refused(lab.command("head").args(["sql", &create]), "outside the folders");
}

#[test]
fn damaged_files() {
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(SF1.join("supplier.parquet")).unwrap();
    let mut scribbled = whole.clone();
    scribbled[4..whole.len() / 2].fill(0xff);
    let files: [(&str, &[u8], &str); 5] = [
        ("cut.parquet", &whole[..whole.len() / 2], "cut.parquet is damaged"),
        ("empty.parquet", b"", "empty.parquet is damaged"),
        ("scribbled.parquet", &scribbled, "scribbled.parquet is damaged"),
        ("ragged.csv", b"a,b\n1,2\n3\n", "line 3"),
        ("latin.csv", b"a,b\n1,caf\xe9\n", "UTF-8"),
    ];
    for (name, content, cause) in files {
        fs::write(folder.path().join(name), content).unwrap();
        assert_refused(local(folder.path()).args(["--output", "out.csv", &format!("SELECT * FROM '{name}'")]), cause);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), files.len(), "no output file, whole or partial");
}

fn join(home: &Path, token: &str) -> std::process::Command {
    let mut command = std::process::Command::new(BINARY);
    command.env("GLEANER_HOME", home).args(["agent", "--policy", "dedicated", "--join", token]);
    command
}

#[test]
fn wrong_tokens() {
    let (home, lab) = (tempfile::tempdir().unwrap(), lab(&SF1, 0));
    let good: Token = lab.token.parse().unwrap();
    let make = |flags: &[&str]| output(lab.command("head").args(["token", "create"]).args(flags)).unwrap();
    let cases = [
        (lab.token[..lab.token.len() - 3].to_owned(), "not a whole Gleaner token"),
        (Token { secret: [0; 16], ..good.clone() }.reveal(), "token is not known"),
        (Token { authority: Fingerprint::of(b"another"), ..good }.reveal(), "not the one that issued"),
        (make(&["--role", "agent", "--expires", "0s"]), "expired"),
        (make(&["--role", "client"]), "client role"),
    ];
    for (token, cause) in cases {
        assert_refused(&mut join(home.path(), &token), cause);
    }
    assert_refused(lab.command("guest").args(["login", &lab.token]), "agent role");
}

#[test]
fn revoked_machines_and_tokens() {
    let (home, mut lab) = (tempfile::tempdir().unwrap(), lab(&SF1, 2));
    let admin = |lab: &Lab, words: &[&str]| output(lab.command("head").args(words)).unwrap();
    let names = |lab: &Lab| lab.status().unwrap().agents.into_iter().map(|agent| agent.name).collect::<Vec<_>>();
    admin(&lab, &["revoke", "a0"]);
    wait_for("a0 to be put out", || Ok((names(&lab) == ["a1"]).then_some(()))).unwrap();
    assert_refused(&mut join(home.path(), &lab.token), "token has been revoked");
    assert_refused(lab.command("head").args(["revoke", "coordinator"]), "no machine has that name");

    // A new token lets the same machine back in.
    lab.agents.remove(0);
    lab.token = admin(&lab, &["token", "create", "--role", "agent"]);
    lab.add_agent("a0", &[]).unwrap();
    lab.wait_for_agents(2).unwrap();

    output(lab.command("guest").args(["login", &admin(&lab, &["token", "create", "--role", "client"])])).unwrap();
    admin(&lab, &["token", "revoke", "3"]);
    assert_refused(lab.command("guest").args(["sql", "SELECT 1"]), "machine has been revoked");
    assert_eq!(admin(&lab, &["token", "list"]).matches("revoked").count(), 2);
}

#[test]
fn an_absent_coordinator() {
    let mut lab = lab(&SF1, 0);
    lab.coordinator.kill();
    assert_refused(lab.command("head").args(["sql", "SELECT 1"]), "no coordinator answers at 127.0.0.1");
    assert_refused(lab.command("guest").arg("status"), "knows no coordinator");
}

#[test]
fn a_coordinator_of_another_version() {
    let home = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let authority = Authority::open(&home.path().join("authority.json")).unwrap();
    let endpoint = listen("127.0.0.1:0".parse().unwrap(), &authority, "gleaner/0.0.0").unwrap();
    let token = Token::new(vec![endpoint.local_addr().unwrap().to_string()], authority.fingerprint()).unwrap();
    runtime.spawn(async move {
        while let Some(incoming) = endpoint.accept().await {
            _ = incoming.await;
        }
    });
    assert_refused(&mut join(home.path(), &token.reveal()), "another version");
}
