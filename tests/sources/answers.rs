//! The same rows in a folder, in SQLite and in PostgreSQL give single-process DataFusion's answers.

use datafusion::prelude::SessionContext;
use gleaner_shared_fs::write::{Format, ResultWriter};
use tokio::runtime::Runtime;

use super::Site;

/// `A` and `B` stand for exports. `plots` is a table of the pool.
const QUERIES: &[&str] = &[
    "SELECT * FROM A.birds ORDER BY id",
    "SELECT count(*) AS n FROM A.birds",
    "SELECT count(*) AS n FROM (SELECT 1 FROM A.birds LIMIT 7)",
    "SELECT count(*) AS n FROM A.birds WHERE id % 3 = 0",
    "SELECT id FROM A.birds WHERE name > 'Tern' AND mass BETWEEN 2 AND 9.5 AND NOT ringed ORDER BY id",
    "SELECT id FROM A.birds WHERE name LIKE 't%' OR plot NOT IN (1, 2, 3, 5, 8) OR day = '2026-03-04' ORDER BY id",
    "SELECT id FROM A.birds WHERE plot NOT IN (1, 2, 3, 4, NULL) OR 5 > id ORDER BY id",
    "SELECT id FROM A.birds WHERE plot < 2.5 AND upper(name) = 'TERN' AND id < 5000000000 ORDER BY id LIMIT 9 OFFSET 2",
    "SELECT name, count(mass) AS n, sum(plot) AS s, avg(plot) AS a, avg(mass) AS m, min(day) AS d, max(name) AS z
     FROM A.birds GROUP BY name ORDER BY name",
    "SELECT sum(mass) AS s, avg(plot) AS a, min(name) AS m, count(*) AS n FROM A.birds WHERE id < 0",
    "SELECT max(CAST(plot AS BIGINT)) * 4000000000 AS m, arrow_typeof(min(CAST(plot AS BIGINT))) AS t FROM A.birds",
    "SELECT plot, count(DISTINCT name) AS n, sum(mass) FILTER (WHERE ringed) AS s FROM A.birds
     GROUP BY plot HAVING count(*) > 20 ORDER BY plot",
    "SELECT ringed, name, count(*) AS n FROM A.birds GROUP BY ROLLUP (ringed, name) ORDER BY 1, 2, 3",
    "SELECT DISTINCT name, ringed FROM A.birds ORDER BY 1, 2",
    "SELECT sum(id) AS s FROM (SELECT id FROM A.birds ORDER BY mass DESC, id LIMIT 10)",
    "SELECT id, rank() OVER (PARTITION BY plot ORDER BY mass) AS r FROM A.birds ORDER BY id",
    "SELECT soil, sum(mass) AS s FROM A.birds JOIN plots USING (plot) WHERE area > 2 GROUP BY soil ORDER BY soil",
    "SELECT p.plot, count(id) AS n FROM plots p FULL JOIN A.birds b ON b.plot = p.plot GROUP BY 1 ORDER BY 1",
    "SELECT id FROM A.birds WHERE plot NOT IN (SELECT plot FROM plots) ORDER BY id",
    "SELECT plot FROM plots p WHERE NOT EXISTS (SELECT 1 FROM A.birds WHERE plot = p.plot) ORDER BY plot",
    "SELECT count(*) AS n FROM A.birds b, plots p WHERE b.mass < p.area",
    "SELECT id FROM A.birds WHERE mass > (SELECT avg(mass) + 5 FROM A.birds) ORDER BY id",
    "SELECT id FROM A.birds b WHERE mass = (SELECT max(mass) FROM B.birds WHERE plot = b.plot) ORDER BY id",
    "SELECT a.id, b.name FROM A.birds a JOIN A.birds b ON a.id = b.plot ORDER BY 1, 2",
    "SELECT soil, count(*) AS n FROM A.birds a JOIN B.birds b ON a.id = b.id + 1 JOIN plots p ON p.plot = b.plot
     WHERE a.ringed GROUP BY soil ORDER BY soil",
    "SELECT name FROM A.birds UNION SELECT name FROM B.birds UNION SELECT soil FROM plots ORDER BY 1",
    "WITH RECURSIVE r(n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM r JOIN A.birds ON id = n WHERE n < 4)
     SELECT n FROM r ORDER BY n",
];

fn birds() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut row = |id| {
        let name = rng.choice(["tern", "Tern", "tern ", "auk", "émeu", "o''o"]).unwrap();
        let values = [
            rng.u8(..12).to_string(),
            format!("'{name}'"),
            format!("{:?}", f64::from(rng.u8(..60)) / 4.0),
            rng.bool().to_string(),
            format!("'2026-03-0{}'", rng.u8(1..=9)),
        ];
        let values = values.map(|value| if rng.u8(..10) == 0 { "NULL".to_owned() } else { value });
        format!("({id}, {})", values.join(", "))
    };
    let rows: Vec<_> = (0..300).map(&mut row).collect();
    let columns = "id BIGINT, plot INT, name TEXT, mass DOUBLE PRECISION, ringed BOOLEAN, day DATE";
    format!("CREATE TABLE birds ({columns}); INSERT INTO birds VALUES {}", rows.join(", "))
}

#[test]
fn every_kind_of_export_answers_as_datafusion_does() {
    let birds = birds();
    let caseless = birds.replace("name TEXT", "name TEXT COLLATE NOCASE");
    let mut site = Site::new(&birds.replace("name TEXT", "name TEXT COLLATE \"und-x-icu\""), &caseless);
    let (runtime, session) = (Runtime::new().unwrap(), SessionContext::new());
    let oracle = |sql: &str| {
        let batches = runtime.block_on(async { session.sql(sql).await.unwrap().collect().await.unwrap() });
        let Some(first) = batches.first() else { return String::new() };
        let mut writer = ResultWriter::new(Format::CSV, &first.schema(), Vec::new()).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        String::from_utf8(writer.finish().unwrap()).unwrap()
    };
    let plots = "SELECT value AS plot, value % 7 AS area, 'soil ' || (value % 3) AS soil FROM range(4, 15)";
    let copy = |table: &str, to: &str| format!("COPY {table} TO '{}'", site.path(to).display());
    birds.split("; ").for_each(|statement| drop(oracle(statement)));
    oracle(&format!("CREATE TABLE plots AS {plots}"));
    oracle(&copy("plots", "pool/plots.parquet"));
    oracle(&copy("(SELECT * FROM birds WHERE id < 100)", "camera/birds/1.parquet"));
    oracle(&copy("(SELECT * FROM birds WHERE id >= 100)", "camera/birds/2.parquet"));
    site.export();

    let mut wrong = Vec::new();
    for query in QUERIES {
        let expected = oracle(&query.replace("A.", "").replace("B.", ""));
        assert!(expected.lines().count() > 1, "{query}");
        for (a, b) in [("lims.", "logger."), ("logger.", "camera."), ("camera.", "lims.")] {
            let sql = query.replace("A.", a).replace("B.", b);
            match site.lab.query(&sql) {
                Ok(answer) if answer.csv == expected => {}
                Ok(answer) => wrong.push(format!("{sql}\n{:.200}\nand not\n{expected:.200}", answer.csv)),
                Err(error) => wrong.push(format!("{sql}\n{error}")),
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));

    // An export feeds views and tables, and a new query sees new rows and files.
    site.csv("CREATE VIEW heavy AS SELECT id FROM logger.birds WHERE mass > 99");
    site.sqlite.execute_batch("INSERT INTO birds (id, mass) VALUES (1000, 100)").unwrap();
    site.csv("CREATE TABLE kept AS SELECT * FROM heavy");
    assert_eq!(site.csv("SELECT * FROM kept"), "id\n1000\n");
    std::fs::remove_file(site.path("camera/birds/2.parquet")).unwrap();
    assert_eq!(site.csv("SELECT count(*) AS n FROM camera.birds"), "n\n100\n");
}
