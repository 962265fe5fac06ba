//! Exports that are missing, wrong or leave, and what must stay on their agents.

use std::{fs, os::unix::fs::symlink, path::Path, process::Stdio};

use gleaner_bench::{
    lab::{output, wait_for},
    machine::Machine,
};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    Site,
    server::{PASSWORD, USER},
};
use crate::fixtures::assert_refused;

const SLOW: &str = "CREATE VIEW slow AS SELECT pg_sleep(600)::text AS nothing";
const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'gleaner'";
const SLEEPERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";

#[test]
fn what_cannot_be_read_is_named_and_an_export_is_confined_and_read_only() {
    let mut site = Site::new(
        "CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW broken AS SELECT 1 / (x - 1) AS x FROM t",
        "CREATE TABLE t (x INT); INSERT INTO t VALUES (1), ('n/a'); CREATE VIEW broken AS SELECT * FROM gone",
    );
    for (path, text) in [("pool/own.csv", "x\n1\n"), ("camera/t.csv", "x\n1\n"), ("private.csv", "x\n1\n")] {
        fs::write(site.path(path), text).unwrap();
    }
    fs::write(site.path("camera/broken.parquet"), "not Parquet").unwrap();
    symlink(site.path("private.csv"), site.path("camera/link.csv")).unwrap();
    site.assert_refused("SELECT * FROM lims.t", "no working agent exports");
    site.export();

    for (sql, cause) in [
        ("SELECT * FROM lims.absent", "lims.absent"),
        ("SELECT * FROM camera.absent", "camera.absent"),
        ("SELECT * FROM lims.broken", "export lims: PostgreSQL: division by zero"),
        ("SELECT * FROM logger.broken", "export logger: SQLite: no such table"),
        ("SELECT * FROM camera.broken", "broken.parquet is damaged"),
        ("SELECT count(*) FROM logger.t WHERE x > 5", "export logger: column x of t holds 'n/a'"),
        ("SELECT * FROM camera.\"../private.csv\"", "is outside"),
        ("SELECT * FROM camera.\"../pool/own.csv\"", "is outside"),
        ("SELECT * FROM camera.link", "is outside"),
        (&format!("SELECT * FROM '{}'", site.path("camera/t.csv").display()), "is outside"),
        ("CREATE TABLE lims.u AS SELECT 1", "read-only"),
        ("INSERT INTO lims.t VALUES (2)", ""),
        ("DROP TABLE camera.t", "read-only"),
    ] {
        site.assert_refused(sql, cause);
    }
    assert_eq!(site.csv("SELECT x FROM lims.t UNION ALL SELECT x FROM camera.t"), "x\n1\n1\n");

    // Broken tables hide no others.
    let tables = site.csv("SHOW TABLES");
    assert!(["public,own", "lims,t", "logger,t", "camera,t"].iter().all(|name| tables.contains(name)), "{tables}");
    for table in ["own", "lims.t"] {
        assert!(site.csv(&format!("SHOW COLUMNS FROM {table}")).contains(",x,Int"));
    }

    site.add("twin", &[format!("camera={}", site.path("pool").display())]);
    site.assert_refused("SELECT * FROM camera.t", "both export camera");
}

#[test]
fn credentials_stay_on_the_agent() {
    let mut site = Site::new("CREATE TABLE t AS SELECT 1 AS x", "");
    let url = site.postgres.url();
    site.add("mistaken", &[format!("locked={}", url.replace(PASSWORD, &format!("{PASSWORD}2")))]);
    site.export();

    let mut agent = site.lab.command("careful");
    let bare = format!("quiet={}", url.replace(&format!(":{PASSWORD}"), ""));
    agent.args(["agent", "--policy", "dedicated", "--name", "careful", "--export", &bare]);
    agent.env("GLEANER_TOKEN", &site.lab.token).env("PGPASSWORD", PASSWORD).stderr(Stdio::null());
    site.lab.agents.push(Machine::start(&mut agent).unwrap());
    site.lab.wait_for_agents(4).unwrap();
    assert_eq!(site.csv("SELECT * FROM quiet.t"), "x\n1\n");

    let refusal = site.lab.query("SELECT * FROM locked.t").err().unwrap().to_string();
    assert!(refusal.contains("export locked: cannot connect to PostgreSQL: password authentication"), "{refusal}");
    let status = |format| output(site.lab.command("head").args(["status", "--format", format])).unwrap();
    let plans = ["EXPLAIN", "EXPLAIN ANALYZE"].map(|explain| site.csv(&format!("{explain} SELECT * FROM lims.t")));
    assert!(status("table").contains("export lims"));
    for said in [refusal, status("table"), status("json"), site.csv("SHOW TABLES")].iter().chain(&plans) {
        assert!(!said.contains(PASSWORD) && !said.contains(USER), "{said}");
    }

    // Every process's log and home.
    let home =
        site.lab.command("head").get_envs().find(|(name, _)| *name == "GLEANER_HOME").unwrap().1.unwrap().to_owned();
    assert!(searched_for_password(Path::new(&home).parent().unwrap()) > 5);

    for (export, cause) in [
        (format!("lims={}", url.replace("postgres://", "mysql://")), "must be postgres://"),
        (format!("lims=host=127.0.0.1 password={PASSWORD}"), "must be postgres://"),
        (url.clone(), "an export is NAME=PATH or NAME=URL"),
        (format!("public={url}"), "the name public is taken"),
        (format!("lims={}", site.path("absent").display()), "absent"),
    ] {
        let mut agent = site.lab.command("wrong");
        agent.args(["agent", "--policy", "dedicated", "--export", &export]).env("GLEANER_TOKEN", &site.lab.token);
        assert_refused(&mut agent, cause);
        assert!(!String::from_utf8(agent.output().unwrap().stderr).unwrap().contains(PASSWORD));
    }
}

/// Returns the number of files.
fn searched_for_password(path: &Path) -> usize {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.map(|entry| searched_for_password(&entry.unwrap().path())).sum();
    }
    let bytes = if path.is_file() { fs::read(path).unwrap() } else { return 0 };
    assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD), "{}", path.display());
    1
}

#[test]
fn a_query_lets_go_of_its_database_however_it_ends() {
    let mut site = Site::new(SLOW, "");
    site.export();
    let begin = |site: &Site| {
        let running = site.lab.begin("SELECT * FROM lims.slow").unwrap();
        site.postgres.wait_for(SLEEPERS, "1");
        running
    };

    let mut running = begin(&site);
    let client = Pid::from_child(&running.client);
    kill_process(client, Signal::INT).unwrap();
    running.client.wait().unwrap();
    site.postgres.wait_for(SESSIONS, "0");

    let running = begin(&site);
    site.postgres.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'gleaner'");
    let refusal = running.finish().err().unwrap().to_string();
    assert!(refusal.contains("export lims: PostgreSQL: "), "{refusal}");

    let mut running = begin(&site);
    assert!(site.lab.agents[1].terminate().unwrap());
    wait_for("the query to fail", || Ok(running.client.try_wait()?)).unwrap();
    let refusal = running.finish().err().unwrap().to_string();
    assert!(refusal.contains("field, which exports lims, has left"), "{refusal}");
    site.assert_refused("SELECT * FROM lims.slow", "no working agent exports");
}
