//! The examples of docs/sources.md give the results printed there.

use std::fs;

use super::Site;

#[test]
fn the_examples_run() {
    let mut site = Site::new(
        "CREATE TABLE samples (id int, plot int, species text, grams float8);
         INSERT INTO samples VALUES (1, 1, 'tern', 110), (2, 1, 'tern', 130), (3, 2, 'auk', 700), (4, 2, 'tern', 90);
         CREATE SCHEMA archive; CREATE TABLE archive.samples AS SELECT * FROM samples WHERE id < 3",
        "CREATE TABLE readings (plot INT, celsius REAL); INSERT INTO readings VALUES (1, 11.5), (1, 14.5), (2, 9)",
    );
    fs::create_dir(site.path("camera/sightings")).unwrap();
    for (path, text) in [
        ("pool/plots.csv", "plot,soil\n1,clay\n2,sand\n"),
        ("camera/sightings/may.csv", "plot,species\n1,tern\n2,auk\n"),
        ("camera/sightings/june.csv", "plot,species\n1,tern\n"),
    ] {
        fs::write(site.path(path), text).unwrap();
    }
    site.export();

    let blocks: Vec<_> = include_str!("../../docs/sources.md").split("```").skip(1).step_by(2).collect();
    let examples: Vec<_> =
        blocks.windows(2).filter_map(|pair| Some((pair[0].strip_prefix("sql\n")?, pair[1]))).collect();
    assert!(examples.len() >= 4);
    for (sql, shown) in examples {
        let answer = site.csv(sql);
        match shown.split_once('\n').unwrap() {
            ("csv", rows) => assert_eq!(answer, rows, "{sql}"),
            (_, excerpt) => assert!(answer.replace("\"\"", "\"").contains(excerpt.trim()), "{answer}"),
        }
    }
}
