//! What the catalog keeps of a table, and what it tells.

use gleaner_bench::lab::output;

use super::Site;

#[test]
fn show_tables_and_describe_tell_what_was_detected_and_a_bad_file_hides_nothing() {
    let site = Site::new(&[
        ("yields/year=2026/a.csv", "Yields;;\n\nplot;kilos;sown\n1;2,5;31/01/2026\n"),
        ("cut.parquet", "PAR1"),
        ("ragged.csv", "a,b\n1,2\n3\n"),
        ("photos/a.png", "a"),
        ("twin.csv", "a\n1\n"),
        ("twin.json", "{}"),
    ]);
    site.ask("CREATE VIEW heavy AS SELECT plot FROM yields");
    let line = |rows: &str, name: &str| {
        rows.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("no {name} in {rows}")).to_owned()
    };
    let shown = site.rows("SHOW TABLES");
    for (name, phrase) in [
        ("public,yields,", "\"CSV, delimiter ';', header on line 3, partitioned by year\""),
        ("public,cut,", "Parquet"),
        ("public,ragged,", "CSV"),
        ("public,photos,", "files"),
        ("public,twin,", "could be any of"),
        ("public,heavy,", "VIEW"),
        ("field,yields,", "BASE TABLE"),
    ] {
        assert!(line(&shown, name).contains(phrase), "{shown}");
    }
    for table in ["yields", "field.yields"] {
        let described = site.ask(&format!("DESCRIBE {table}")).csv;
        assert!(described.starts_with("column_name,data_type,is_nullable,detected\n"), "{described}");
        for (start, phrase) in [
            ("plot,Int64,YES", "header on line 3"),
            ("kilos,Float64,YES", "decimal comma"),
            ("sown,Date32,YES", "day first"),
            ("year,Int64,YES", "partition"),
        ] {
            assert!(line(&described, start).contains(phrase), "{described}");
        }
    }
    let listed = "SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1";
    assert_eq!(site.rows(listed), "heavy\nphotos\nyields");
    assert_eq!(site.rows("SELECT table_name FROM information_schema.views"), "heavy");
    assert_eq!(site.rows("SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public'"), "6");
}

#[test]
fn options_and_views_of_calls_outlast_a_restart() {
    let mut site = Site::new(&[("a \"b\" 100%.csv", "# note\nn,day\n1,01/02/2020\nx,02/02/2020\n3\n")]);
    site.ask(
        "CREATE EXTERNAL TABLE t (n INT, day DATE) STORED AS CSV LOCATION 'a \"b\" 100%.csv' \
         OPTIONS (comment '#', date_order 'mdy', rejects true)",
    );
    site.ask("CREATE VIEW v AS SELECT day FROM read('t', date_order => 'dmy', nulls => 'it''s \"\\')");
    site.lab.restart_coordinator().unwrap();
    assert_eq!(site.rows("SELECT * FROM t"), "1,2020-01-02");
    assert_eq!(site.rows("SELECT * FROM v"), "2020-02-01");
    assert_eq!(site.rows("SELECT line, text FROM rejects(t)"), "4,\"x,02/02/2020\"\n5,3");
    let wrong = site.refusal("CREATE EXTERNAL TABLE u STORED AS CSV LOCATION '*.csv' OPTIONS (date_order 'sideways')");
    assert!(wrong.contains("dmy, mdy or ymd"), "{wrong}");
}

#[test]
fn calls_that_differ_are_not_merged_in_a_batch() {
    let site = Site::new(&[("a.csv", "n\n1\n2\n"), ("b.csv", "n\n5\n")]);
    let sum = |call, least| format!("SELECT sum(n) AS n FROM read({call}) WHERE n > {least};");
    let script = [
        sum("'a.csv'", 0),
        sum("'b.csv'", 0),
        sum("'a.csv'", 1),
        sum("'a', nulls => '2'", 0),
        sum("'a', nulls => '1'", 0),
    ];
    let said = output(site.lab.command("head").args(["sql", "--batch", "--format", "csv", &script.concat()])).unwrap();
    assert_eq!(said.lines().filter_map(|line| line.parse().ok()).collect::<Vec<u8>>(), [3, 5, 2, 1, 2], "{said}");
}

#[test]
fn a_table_stored_before_there_were_options_keeps_its_meaning() {
    let mut site = Site::new(&[("years.txt", "2024|2025\n1|2\n")]);
    site.ask("CREATE EXTERNAL TABLE headed STORED AS CSV LOCATION 'years.txt'");
    site.ask("CREATE EXTERNAL TABLE headless STORED AS CSV LOCATION 'years.txt'");
    site.lab.coordinator.kill();
    let home =
        site.lab.command("head").get_envs().find(|(key, _)| *key == "GLEANER_HOME").unwrap().1.unwrap().to_owned();
    let catalog = rusqlite::Connection::open(std::path::Path::new(&home).join("coordinator/catalog.sqlite")).unwrap();
    for (name, no_header) in [("headed", false), ("headless", true)] {
        let old = format!(
            r#"{{"locations":["years.txt"],"format":"CSV","columns":[["a","Int32"],["b","Int32"]],
                "delimiter":124,"no_header":{no_header},"owned":false,"view":null}}"#
        );
        assert_eq!(catalog.execute("UPDATE tables SET definition = ?1 WHERE name = ?2", [&old, name]).unwrap(), 1);
    }
    drop(catalog);
    site.lab.restart_coordinator().unwrap();
    assert_eq!(site.rows("SELECT sum(b) FROM headed"), "2");
    assert_eq!(site.rows("SELECT sum(b) FROM headless"), "2027");
}
