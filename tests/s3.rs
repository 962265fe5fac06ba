//! Buckets as data, workspace and spool, on a real server.

#[path = "../shared-fs/tests/shared_fs/minio.rs"]
mod minio;

use std::{
    fs,
    io::ErrorKind,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use gleaner_bench::lab::{Answer, Lab, output, wait_for};
use tempfile::TempDir;

use self::minio::{KEY_ID, Minio, SECRET};
use crate::fixtures::{BINARY, assert_refused, machine};

struct Site {
    server: Minio,
    folder: TempDir,
    /// Runs `gleaner` with a profile that has credentials, or from a home named `stranger`, has none.
    binary: PathBuf,
}

impl Site {
    fn start() -> Self {
        let (server, folder) = (Minio::start(&["lab", "other"]), tempfile::tempdir().unwrap());
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
        write("config", format!("[profile lab]\nregion = us-east-1\nendpoint_url = http://{}\n", server.address));
        write("credentials", format!("[lab]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"));
        let script = format!(
            "#!/bin/sh\ncase $GLEANER_HOME in *stranger) keys=absent;; *) keys=credentials;; esac\n\
             exec env -i PATH=\"$PATH\" HOME='{0}' GLEANER_HOME=\"$GLEANER_HOME\" \
             ${{GLEANER_TOKEN:+GLEANER_TOKEN=$GLEANER_TOKEN}} AWS_EC2_METADATA_SERVICE_ENDPOINT=http://{1} \
             AWS_PROFILE=lab AWS_CONFIG_FILE='{0}/config' AWS_SHARED_CREDENTIALS_FILE=\"{0}/$keys\" \
             $VARIABLES '{BINARY}' \"$@\"\n",
            folder.path().display(),
            server.address,
        );
        write("script", script);
        // A copy made by another process is not open for writing in any child of this one.
        let binary = folder.path().join("gleaner");
        output(Command::new("cp").arg(folder.path().join("script")).arg(&binary)).unwrap();
        fs::set_permissions(&binary, fs::Permissions::from_mode(0o700)).unwrap();
        Self { server, folder, binary }
    }

    fn command(&self, home: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.env("GLEANER_HOME", self.folder.path().join(home)).current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    fn local(&self, home: &str, sql: &str) -> Command {
        let mut command = self.command(home);
        command.args(["sql", "--local", "--format", "csv", "--data", "s3://lab/data", sql]);
        command
    }

    /// Rows whose `id` counts from 1, with text that does not compress.
    fn fill(&self, url: &str, rows: u64) {
        let select = format!("SELECT value AS id, md5(value::text) AS hash FROM generate_series(1, {rows})");
        output(&mut self.local("user", &format!("COPY ({select}) TO '{url}'"))).unwrap();
    }

    fn lab(&self, flags: &[&str]) -> Lab {
        Lab::start(&self.binary, Path::new("s3://lab/data"), self.folder.path(), flags).unwrap()
    }
}

fn totals(table: &str) -> String {
    format!("SELECT sum(id) AS ids, sum(length(hash)) AS letters FROM {table}")
}

fn expected(rows: u64) -> String {
    format!("ids,letters\n{},{}\n", rows * (rows + 1) / 2, rows * 32)
}

#[test]
fn one_process_reads_and_writes_buckets() {
    let site = Site::start();
    site.fill("s3://lab/data/runs/a.parquet", 1000);
    site.fill("s3://lab/data/long.csv", 100_000);
    assert_eq!(site.server.keys("lab"), ["data/long.csv", "data/runs/a.parquet"]);
    for (table, rows) in [("runs", 1000), ("long", 100_000), ("'runs/*.parquet'", 1000), ("'s3://lab/data/runs'", 1000)]
    {
        assert_eq!(output(&mut site.local("user", &totals(table))).unwrap(), expected(rows), "{table}");
    }
    assert_refused(&mut site.local("user", "COPY runs TO 's3://lab/data/long.csv'"), "exists");
    assert_refused(&mut site.local("user", &totals("'s3://lab/data/absent'")), "s3://lab/data/absent");
    assert_refused(&mut site.local("user", &totals("'s3://absent/t.csv'")), "NoSuchBucket");
    assert_refused(&mut site.local("user", &totals("'gs://lab/t.csv'")), "must begin with s3://");
}

#[test]
fn one_partitioned_table_lies_in_a_bucket_and_a_folder() {
    let site = Site::start();
    site.fill("s3://lab/data/runs/day=1/a.csv", 150_000);
    site.fill("runs/day=2/a.csv", 10);
    let sql = "SELECT day, sum(id) AS ids FROM read('s3://lab/data/runs', './runs') GROUP BY day ORDER BY day";
    assert_eq!(output(&mut site.local("user", sql)).unwrap(), "day,ids\n1,11250075000\n2,55\n");
    assert!(output(&mut site.local("user", "SHOW TABLES")).unwrap().contains("partitioned by day"));
    site.fill("s3://lab/data/runs/_delta_log/0.parquet", 1);
    assert_refused(&mut site.local("user", &totals("runs")), "Delta Lake");
}

#[test]
fn credentials_are_never_shown_nor_sought_at_a_metadata_address() {
    let site = Site::start();
    site.fill("s3://lab/data/runs.parquet", 10);
    let metadata = TcpListener::bind("127.0.0.1:0").unwrap();
    metadata.set_nonblocking(true).unwrap();
    let variable = format!("AWS_EC2_METADATA_SERVICE_ENDPOINT=http://{}", metadata.local_addr().unwrap());
    assert_refused(site.local("stranger", &totals("runs")).env("VARIABLES", &variable), "no usable credentials");
    assert_eq!(metadata.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_refused(site.local("stranger", &totals("runs")).env("VARIABLES", "AWS_NO_SIGN_REQUEST=yes"), "AccessDenied");

    let mut asking = site.local("stranger", &totals("runs"));
    asking.env("VARIABLES", format!("{variable} AWS_EC2_METADATA_DISABLED=false")).stderr(Stdio::null());
    let _asking = gleaner_bench::machine::Machine::start(&mut asking).unwrap();
    wait_for("the request that the user allowed", || Ok(metadata.accept().ok())).unwrap();

    let wrong = format!("AWS_ACCESS_KEY_ID={KEY_ID} AWS_SECRET_ACCESS_KEY=not-{SECRET}");
    assert_refused(site.local("user", &totals("runs")).env("VARIABLES", &wrong), "SignatureDoesNotMatch");
    for variables in ["", &wrong, &format!("{wrong} AWS_SESSION_TOKEN=token-{SECRET}")] {
        let mut command = site.local("user", &totals("runs"));
        let said = command.env("VARIABLES", format!("GLEANER_LOG=trace {variables}")).output().unwrap().stderr;
        let said = String::from_utf8_lossy(&said);
        assert!(said.contains("string to sign") && !said.contains(SECRET) && !said.contains(KEY_ID));
    }
    let in_url = format!("s3://{KEY_ID}:{SECRET}@lab/data");
    let refusal = output(site.command("head").args(["coordinator", "--listen", "127.0.0.1:0", "--data", &in_url]));
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("a bucket's name") && !refusal.contains(SECRET), "{refusal}");
}

#[test]
fn agents_read_a_bucket_themselves_or_through_the_relay() {
    const ROWS: u64 = 500_000;
    let (_machine, site) = (machine(), Site::start());
    for url in ["s3://lab/data/runs.parquet", "s3://lab/data2/secret.parquet", "s3://other/data/secret.parquet"] {
        site.fill(url, if url.contains("runs") { ROWS } else { 1 });
    }
    let mut lab = site.lab(&["--workspace", "s3://lab/work"]);
    let relayed = |answer: &Answer| {
        assert_eq!(answer.csv, expected(ROWS));
        let attempts = &answer.report.stages[0].attempts;
        assert!(!attempts.is_empty());
        attempts.iter().map(|attempt| attempt.moved_bytes.0).sum::<u64>() > ROWS
    };
    let agents =
        [("given", "s3://lab/data", false), ("not-given", "s3://lab/dat", true), ("stranger", "s3://lab", true)];
    for (name, mount, needs_relay) in agents {
        lab.agents.clear();
        lab.add_agent(name, &["--threads", "1", "--mount", mount]).unwrap();
        wait_for("the agent", || Ok(lab.status()?.agents.iter().find(|agent| agent.name == name).map(drop))).unwrap();
        assert_eq!(relayed(&lab.query(&totals("runs")).unwrap()), needs_relay, "{name}");
        assert!(lab.agents[0].terminate().unwrap());
    }

    lab.add_agent("given", &["--threads", "1"]).unwrap();
    lab.query("CREATE TABLE kept AS SELECT * FROM runs WHERE id <= 100").unwrap();
    lab.query("INSERT INTO kept SELECT * FROM runs WHERE id BETWEEN 101 AND 200").unwrap();
    lab.query("COPY kept TO 'copied.csv'").unwrap();
    lab.restart_coordinator().unwrap();
    for table in ["kept", "copied"] {
        assert_eq!(lab.query(&totals(table)).unwrap().csv, expected(200));
    }
    lab.query("DROP TABLE kept").unwrap();
    let refusals = [
        (totals("'s3://lab/data2/secret.parquet'"), "outside the folders"),
        (totals("'s3://lab/data/../data2/secret.parquet'"), "outside the folders"),
        (totals("'../data2/secret.parquet'"), "outside the folders"),
        (totals("'s3://other/data/secret.parquet'"), "outside the folders"),
        ("COPY runs TO 's3://lab/data/new.csv'".into(), "outside the workspace"),
        ("COPY runs TO '../new.csv'".into(), "outside the workspace"),
        ("COPY runs TO 'runs.csv'".into(), "two tables of one name"),
    ];
    for (sql, cause) in refusals {
        assert_refused(lab.command("head").args(["sql", &sql]), cause);
    }
    assert_eq!(site.server.keys("lab"), ["data/runs.parquet", "data2/secret.parquet", "work/copied.csv"]);
}

#[test]
fn a_spool_in_a_bucket_is_emptied_however_its_query_ends() {
    const ROWS: u64 = 2_000_000;
    let (_machine, site) = (machine(), Site::start());
    site.fill("s3://lab/data/runs.parquet", ROWS);
    site.fill("s3://other/spool/theirs.csv", 1);
    let mut lab = site.lab(&["--spool", "s3://other/spool", "--memory", "64MiB"]);
    lab.add_agent("a0", &["--threads", "1"]).unwrap();
    // Nothing reads this client's output yet, so the query cannot end.
    let begin = |lab: &Lab| {
        let running = lab.begin("SELECT id, hash FROM runs ORDER BY hash").unwrap();
        wait_for("the spool to reach the bucket", || Ok((site.server.keys("other").len() > 1).then_some(()))).unwrap();
        running
    };
    let is_emptied = || site.server.settles_to("other", &["spool/theirs.csv"]);

    let csv = begin(&lab).finish().unwrap().csv;
    let rows: Vec<_> = csv.lines().skip(1).map(|line| line.split_once(',').unwrap()).collect();
    assert!(rows.is_sorted_by_key(|(_, hash)| hash));
    assert_eq!(rows.iter().map(|(id, _)| id.parse::<u64>().unwrap()).sum::<u64>(), ROWS * (ROWS + 1) / 2);
    is_emptied();

    let mut cancelled = begin(&lab).client;
    cancelled.kill().and_then(|()| cancelled.wait()).unwrap();
    is_emptied();

    let mut crashed = begin(&lab).client;
    lab.coordinator.kill();
    crashed.kill().and_then(|()| crashed.wait()).unwrap();
    assert!(site.server.keys("other").len() > 1);
    lab.restart_coordinator().unwrap();
    is_emptied();
}
