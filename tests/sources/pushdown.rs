//! What PostgreSQL is asked, by its own log: how much, how often, and of which snapshot.

use std::{
    fs,
    sync::mpsc::{self, RecvTimeoutError::Timeout},
    thread,
    time::Duration,
};

use super::Site;

const SAMPLES: &str = "CREATE TABLE samples AS SELECT n AS id, (n % 5)::int2 AS plot, (n / 4.0)::float4 AS depth,
        (n / 100.0)::numeric(8, 2) AS cost, 'tube ' || n % 3 AS label, date '2026-01-01' + n / 100 AS day,
        timestamp '2026-01-01' + n * interval '1 min' AS taken, timestamptz '2026-01-01 +00' + n * interval '1 min' AS filed
    FROM generate_series(1, 1000) n";

#[test]
fn filters_projections_and_aggregates_run_in_the_database_once() {
    let mut site = Site::new(SAMPLES, "");
    fs::write(site.path("pool/plots.csv"), "plot,soil\n1,clay\n2,sand\n").unwrap();
    site.export();

    // The answer is PostgreSQL's own to the same query.
    let mut wrong = Vec::new();
    for (query, pushed) in [
        ("SELECT id FROM samples WHERE id = 7", r#"SELECT "id" FROM "public"."samples" WHERE "id" = $1::int8"#),
        (
            "SELECT count(*) FROM samples WHERE plot IN (1, 2, 3, 9)",
            r#"count(*) FROM "public"."samples" WHERE "plot" IN"#,
        ),
        ("SELECT count(*) FROM samples WHERE label LIKE '%1'", r#"WHERE "label" COLLATE "C" LIKE $1"#),
        ("SELECT count(*) FROM samples WHERE depth > 10.1", r#"WHERE "depth" > $1"#),
        ("SELECT count(*) FROM samples WHERE cost < 1.5", r#"WHERE "cost" < $1"#),
        ("SELECT count(*) FROM samples WHERE cost < 2", r#"WHERE "cost" < $1"#),
        ("SELECT count(*) FROM samples WHERE day >= '2026-01-05'", r#"WHERE "day" >= $1"#),
        ("SELECT count(*) FROM samples WHERE taken < '2026-01-01 01:00:00'", r#"WHERE "taken" < $1"#),
        ("SELECT count(*) FROM samples WHERE taken < TIMESTAMP '2026-01-01 01:00:00'", r#"WHERE "taken" < $1"#),
        ("SELECT count(*) FROM samples WHERE filed < '2026-01-01 03:00:00+02:00'", r#"WHERE "filed" < $1"#),
        (
            "SELECT sum(cost), max(label), sum(plot) FROM samples",
            r#"sum("cost"), max("label" COLLATE "C"), sum("plot")"#,
        ),
        ("SELECT plot, avg(depth) > 125, sum(depth) > 0 FROM samples GROUP BY 1 ORDER BY 1", "GROUP BY 1"),
        ("SELECT id FROM samples LIMIT 2", r#"SELECT "id" FROM "public"."samples" LIMIT 2"#),
        (
            "SELECT count(*) FROM samples WHERE id % 2 = 0 AND plot = 1",
            r#"SELECT "id" FROM "public"."samples" WHERE "plot" ="#,
        ),
    ] {
        let (sent, answer) = site.sent(&query.replace("samples", "lims.samples"));
        let rows = answer.split_once('\n').unwrap().1.trim_end().replace(',', "|");
        assert_eq!(rows.replace("true", "t").replace("false", "f"), site.postgres.run(query), "{query}");
        if !matches!(&sent[..], [only] if only.contains(pushed)) {
            wrong.push(format!("{query}: {sent:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    for join in ["s.plot = p.plot", "s.plot < p.plot"] {
        let query = format!("SELECT soil, max(label) FROM lims.samples s JOIN plots p ON {join} GROUP BY soil");
        assert_eq!(site.sent(&query).0.len(), 1, "{query}");
    }
    let (sent, plan) = site.sent("EXPLAIN SELECT plot, count(*) FROM lims.samples WHERE label = 'it''s' GROUP BY plot");
    assert!(sent.is_empty() && plan.contains("at the source lims"), "{plan}");
    assert!(plan.replace("\"\"", "\"").contains(r#"WHERE "label" = 'it''s' GROUP BY 1"#), "{plan}");
    site.postgres.wait_for("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'gleaner'", "0");
}

#[test]
fn every_stage_of_a_query_reads_one_snapshot() {
    // A read of `gate` lasts until the writer has opened it, and the writer commits in the middle of one.
    let mut site = Site::new(
        "CREATE TABLE stock AS SELECT 10 AS n; CREATE SEQUENCE opened;
         CREATE FUNCTION pass() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT (SELECT is_called FROM opened) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN 0; END $$;
         CREATE VIEW gate AS SELECT pass() AS zero",
        "CREATE TABLE stock (n INT); INSERT INTO stock VALUES (10)",
    );
    site.export();
    let query = "SELECT n FROM lims.stock WHERE n > (SELECT zero FROM lims.gate)";
    let running = site.lab.begin(query).unwrap();
    site.postgres.wait_for("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1");
    site.postgres.run("UPDATE stock SET n = 11");
    site.postgres.run("SELECT nextval('opened')");
    assert_eq!(running.finish().unwrap().csv, "n\n10\n");
    assert_eq!(site.csv(query), "n\n11\n");

    // SQLite, against a writer that never pauses: a subquery and its parent are separate stages.
    let (path, (stop, stopped)) = (site.path("logger.db"), mpsc::channel::<()>());
    let writer = thread::spawn(move || {
        let connection = rusqlite::Connection::open(path).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
        while stopped.recv_timeout(Duration::from_micros(200)).is_err_and(|why| why == Timeout) {
            connection.execute_batch("UPDATE stock SET n = n + 1").unwrap();
        }
    });
    let query = "SELECT count(*) AS found, max(n) AS n FROM logger.stock WHERE n = (SELECT max(n) FROM logger.stock)";
    let answers: Vec<_> = (0..8).map(|_| site.csv(query)).collect();
    drop(stop);
    writer.join().unwrap();
    assert!(answers.iter().all(|answer| answer.starts_with("found,n\n1,")), "{answers:?}");
    assert_ne!(answers.first(), answers.last());
}
