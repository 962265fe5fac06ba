//! Folders of many files.

use std::fs;

use super::Site;

#[test]
fn folders_named_key_equals_value_are_columns() {
    let site = Site::new(&[
        ("runs/day=2026-01-02/plot=007/site=a%2Fb%20c/part.csv", "n\n1\n"),
        ("runs/day=2026-01-03/plot=12/site=__HIVE_DEFAULT_PARTITION__/part.csv", "n\n2\n"),
        ("runs/day=NULL/plot=12/site=NULL/part.csv", "n\n3\n"),
        ("runs/loose.csv", "n\n4\n"),
        ("both/n=1/part.csv", "n,m\n5,6\n"),
        ("both/n=2/part.csv", "m\n7\n"),
    ]);
    let rows = "1,2026-01-03,007,a/b c,false\n2,2026-01-04,12,,true\n3,,12,NULL,false\n4,,,,true";
    site.check("SELECT n, day + INTERVAL '1 day', plot, site, site IS NULL FROM @runs ORDER BY n", rows);
    site.check("SELECT n FROM @runs WHERE day IS NULL AND plot IS NOT NULL", "3");
    site.check("SELECT count(*), min(day) FROM @'runs/day=2026-01-02/**/*.csv'", "1,2026-01-02");
    site.check("SELECT plot FROM @'runs/day=NULL/plot=12/site=NULL/part.csv'", "12");
    site.check("SELECT n, m FROM @both ORDER BY m", "5,6\n2,7");

    site.python(
        "t = pa.table({'year': [2024, 2024, 2025, None], 'who': ['a=b', 'é %', 'c', 'c'], 'n': [1, 2, 3, 4]})\n\
         pq.write_to_dataset(t, 'arrow', partition_cols=['year', 'who'])\n\
         duckdb.sql(\"COPY t TO 'duck' (FORMAT parquet, PARTITION_BY (year, who))\")",
    );
    for table in ["arrow", "duck"] {
        site.check(&format!("SELECT year + 1, who FROM @{table} ORDER BY n"), "2025,a=b\n2025,é %\n2026,c\n,c");
        site.check(&format!("SELECT sum(n) FROM @{table} WHERE year % 2 = 0 OR n = 4"), "7");
    }
}

#[test]
fn a_pruned_partition_is_not_needed() {
    let site = Site::new(&[("t/year=2024/a.csv", "n,m\n1,2\n"), ("t/year=2025/a.csv", "n,m\n3,4\n5\n")]);
    site.python("pq.write_to_dataset(pa.table({'year': [2024], 'n': [1]}), 'p', partition_cols=['year'])");
    site.write("p/year=2025/half.parquet", "PAR1 and no more");
    site.ask(
        "CREATE EXTERNAL TABLE declared (year INT, n INT, m INT) STORED AS CSV LOCATION 't' PARTITIONED BY (year)",
    );
    site.ask("CREATE EXTERNAL TABLE typed STORED AS PARQUET LOCATION 'p' PARTITIONED BY (year VARCHAR)");
    for (table, fault) in [("t", "line 3"), ("declared", "line 3"), ("p", "half.parquet is damaged")] {
        assert_eq!(site.rows(&format!("SELECT n, year FROM {table} WHERE year < 2025")), "1,2024");
        assert_eq!(site.rows(&format!("SELECT n FROM {table} WHERE year % 2 = 0")), "1");
        assert_eq!(site.rows(&format!("SELECT count(*) FROM {table} WHERE year = 1")), "0");
        for filter in ["true", "year = 2025", "n = 1", "year = 2024 OR n = 3"] {
            assert!(site.refusal(&format!("SELECT count(*) FROM {table} WHERE {filter}")).contains(fault), "{table}");
        }
    }
    assert_eq!(site.rows("SELECT year || '!' FROM typed WHERE year LIKE '%4'"), "2024!");
    let wrong = site.refusal("CREATE EXTERNAL TABLE wrong STORED AS CSV LOCATION 't' PARTITIONED BY (month)");
    assert!(wrong.contains("no file is in a folder named month=VALUE"), "{wrong}");
}

#[test]
fn columns_that_differ_are_matched_by_name_and_lose_nothing() {
    let site = Site::new(&[
        ("text/a.csv", "id,code,day\n1,10,01/02/2020\n"),
        ("text/b.csv", "Day;CODE;id;extra\n25/02/2020;007;2;x\n"),
        ("logs/a.jsonl", r#"{"id": 1, "at": {"x": 1}}"#),
        ("logs/b.jsonl", r#"{"at": {"y": "far", "x": 2.5}, "id": 2}"#),
    ]);
    site.check("SELECT * FROM @text ORDER BY id", "1,10,2020-02-01,\n2,007,2020-02-25,x");
    site.check("SELECT at.x, at.y FROM @logs ORDER BY id", "1.0,\n2.5,far");
    site.python(
        "import os\nfor name in ['wide', 'lossy', 'unlike']: os.mkdir(name)\n\
         pq.write_table(pa.table({'id': pa.array([1], pa.int8()), 'Tag': [7], 'at': [{'x': 1}], 'v': [1]}), 'wide/a.parquet')\n\
         pq.write_table(pa.table({'at': [{'y': 'far', 'x': 2}], 'tag': ['007'], 'ID': [2**40], 'v': [0.5], 'new': [True]}), 'wide/b.parquet')\n\
         pq.write_table(pa.table({'n': [2**53 + 1]}), 'lossy/a.parquet')\n\
         pq.write_table(pa.table({'n': [0.5]}), 'lossy/b.parquet')\n\
         pq.write_table(pa.table({'n': [1]}), 'unlike/a.parquet')\n\
         pq.write_table(pa.table({'n': [[1]]}), 'unlike/b.parquet')",
    );
    let rows = "1,7,1,,1.0,\n1099511627776,007,2,far,0.5,true";
    site.check("SELECT id, tag, at.x, at.y, v, new FROM @wide ORDER BY id", rows);
    site.check("SELECT tag FROM @wide WHERE id > 127", "007");
    site.check("SELECT tag FROM @wide WHERE id < 127 AND new IS NULL", "7");
    site.check_refused("SELECT * FROM @lossy", &["9007199254740993"]);
    site.check_refused("SELECT * FROM @unlike", &["column n is", "b.parquet"]);
}

#[test]
fn only_data_is_read_and_the_next_query_sees_changes() {
    let mut files = vec![("t/a.csv", "n\n1\n"), ("t/empty.csv", ""), ("t/header.csv", "n\n"), ("t/_SUCCESS", "")];
    let strays = ["t/.a.csv", "t/_temporary/0/b.csv", "t/README.md", "t/README", "t/metadata.json", "t/~$open.xlsx"];
    files.extend(strays.map(|name| (name, "n\n100\n")));
    let site = Site::new(&files);
    site.check("SELECT sum(n) FROM @t", "1");
    site.write("t/later/b.csv", "n,m\n2,3\n");
    site.check("SELECT sum(n), sum(m) FROM @t", "3,3");
    site.write("t/a.csv", "n\nx\n");
    site.check("SELECT n FROM @t ORDER BY n", "2\nx");
    fs::remove_file(site.path("t/a.csv")).unwrap();
    site.check("SELECT sum(n) FROM @t", "2");

    site.write("t/more.jsonl", "{\"n\": 5}");
    site.check_refused("SELECT * FROM @t", &["holds both CSV and JSON files", "format => 'csv'"]);
    site.check("SELECT sum(n) FROM @read('t', format => 'json')", "5");
    site.write("hive/k=1/000000_0", "1\u{1}a\n");
    site.check("SELECT * FROM @read_csv('hive', header => false, delimiter => '\u{1}')", "1,a,1");
}

#[test]
fn a_folder_whose_log_says_which_files_count_is_refused() {
    let logs =
        [("Delta Lake", "d/_delta_log/0.json"), ("Hudi", "h/.hoodie/x"), ("Iceberg", "i/metadata/v1.metadata.json")];
    let site = Site::new(&logs.map(|(_, log)| (log, "{}")));
    site.python("for name in 'dhi': pq.write_table(pa.table({'n': [1]}), name + '/a.parquet')");
    for (kind, log) in logs {
        site.check_refused(&format!("SELECT * FROM @{}", &log[..1]), &[kind]);
        site.check(&format!("SELECT * FROM @'{}/**/*.parquet'", &log[..1]), "1");
    }
}

#[test]
fn images_stay_a_table_of_files_beside_what_describes_them() {
    let site = Site::new(&[
        ("stray/a.png", "a"),
        ("stray/b.png", "b"),
        ("stray/camera.json", "{}"),
        ("labelled/a.png", "a"),
        ("labelled/a.xml", "<a/>"),
    ]);
    site.check("SELECT name FROM @stray ORDER BY name", "a.png\nb.png\ncamera.json");
    site.check("SELECT name, size FROM @labelled ORDER BY name", "a.png,1\na.xml,4");
}

#[test]
fn one_table_over_several_folders() {
    let site = Site::new(&[("old/k=1/a.csv", "n\n1\n"), ("new/k=2/a.csv", "m,n\n5,2\n")]);
    site.ask("CREATE EXTERNAL TABLE united STORED AS CSV LOCATION ('old', 'new', 'new/k=2/a.csv')");
    for table in ["united", "read('old', 'new')", "read(['old/*/*.csv', 'new'])"] {
        assert_eq!(site.rows(&format!("SELECT n, m, k FROM {table} ORDER BY n")), "1,,1\n2,5,2");
    }
    assert!(site.refusal("SELECT * FROM read('old', 'new/*.orc')").contains("no data file matches new/*.orc"));
    assert!(site.refusal("SELECT * FROM read('old', '../x.csv')").contains("outside the folders"));
}

#[test]
fn many_small_files_make_few_units() {
    const FILES: usize = 3000;
    let site = Site::new::<&str>(&[]);
    (0..FILES).for_each(|n| site.write(&format!("t/part={}/{n}.csv", n % 10), format!("n,word\n{n},w\n")));
    let answer = site.ask("SELECT sum(n), count(DISTINCT part) FROM t");
    assert!(answer.csv.ends_with(&format!("\n{},10\n", FILES * (FILES - 1) / 2)), "{}", answer.csv);
    let units = answer.report.attempts().count();
    assert!((1..FILES / 20).contains(&units), "{units} units");
}
