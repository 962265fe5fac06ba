//! One table, written in every way, always gives the same answer or a message that settles it.

use super::Site;

const CLEAN: &str = "id,name,weight,born\n1,Ash,1.5,2020-01-31\n2,NA,,2021-12-01\n3,Éa,2.25,\n";
/// Its arithmetic shows the types.
const ASKED: &str = "SELECT id + 1, name, weight * 2, born + INTERVAL '1 day' FROM @TABLE ORDER BY id";
const ANSWER: &str = "2,Ash,3.0,2020-02-01\n3,NA,,2021-12-02\n4,Éa,4.5,";

#[track_caller]
fn check_clean(site: &Site, table: &str) {
    site.check(&ASKED.replace("TABLE", table), ANSWER);
}

#[test]
fn every_dialect_gives_the_clean_answer() {
    let files = [
        ("clean.csv", CLEAN.to_owned()),
        ("semicolons.csv", CLEAN.replace(',', ";").replace('.', ",")),
        ("tabs.tsv", CLEAN.replace(',', "\t")),
        ("pipes.csv", CLEAN.replace(',', "|")),
        ("windows.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))),
        ("blanks.csv", format!("\n{}", CLEAN.replace('\n', "\n\n"))),
        ("titled.csv", format!("Weights, spring\n\n{CLEAN}")),
        ("capitals.csv", CLEAN.replace("id,name", "ID,Name")),
        ("absent.csv", CLEAN.replace(",,", ",NA,").replace("2.25,", "2.25,NULL")),
        ("british.csv", CLEAN.replace("2020-01-31", "31/01/2020").replace("2021-12-01", "01/12/2021")),
        ("american.csv", CLEAN.replace("2020-01-31", "1/31/2020").replace("2021-12-01", "12/1/2021")),
        ("named.csv", CLEAN.replace("2020-01-31", "31-Jan-2020").replace("2021-12-01", "01-Dec-2021")),
        ("quoted.csv", CLEAN.replace("Ash", "\"Ash\"").replace("id,name", "\"id\",\"name\"").trim_end().to_owned()),
    ];
    let site = Site::new(&files);
    files.iter().for_each(|(name, _)| check_clean(&site, name.split('.').next().unwrap()));

    site.write("headless.csv", CLEAN.split_once('\n').unwrap().1);
    check_clean(&site, "headless AS t (id, name, weight, born)");
    site.write("odd.csv", "Sample id,Größe,n,n\n1,2,3,4\n");
    site.check("SELECT \"Sample id\", größe, n FROM @odd", "1,2,3");
    site.check("SELECT * FROM @odd", "1,2,3,4");
    site.write("lines.csv", "id,note\n1,\"two\nlines, \"\"quoted\"\"\"\n2,plain\n");
    site.check("SELECT id, length(note) FROM @lines ORDER BY id", "1,19\n2,5");
    site.write("codes.csv", "code,id\n007,12345678901234567890\n12,1\n");
    site.check("SELECT * FROM @codes", "007,12345678901234567890\n12,1");
}

#[test]
fn every_format_gives_the_clean_answer() {
    let objects = [
        r#"{"id": 1, "name": "Ash", "weight": 1.5, "born": "2020-01-31"}"#,
        r#"{"born": "2021-12-01", "id": 2, "name": "NA", "weight": null}"#,
        r#"{"id": 3, "name": "Éa", "weight": 2.25}"#,
    ];
    let xml = "<?xml version='1.0'?><rows><row id='1'><name>Ash</name><weight>1.5</weight><born>2020-01-31</born></row>\
        <row id='2'><name>NA</name><born>2021-12-01</born></row><row id='3'><name>Éa</name><weight>2.25</weight></row></rows>";
    let (lines, array) = (objects.join("\n"), format!("[\n{}\n]", objects.join(",\n")));
    let site = Site::new(&[("clean.csv", CLEAN), ("lines.jsonl", &lines), ("listed.json", &array), ("tags.xml", xml)]);
    site.python(include_str!("formats.py"));
    for table in ["lines", "listed", "tags", "gzipped", "squeezed", "logs", "striped", "ipc", "streamed", "sheet"] {
        check_clean(&site, table);
    }
    check_clean(&site, "'gzipped.csv.gz'");
}

#[test]
fn what_is_in_doubt_is_refused_with_a_statement_that_works() {
    let site = Site::new::<&[u8]>(&[
        ("days.csv", b"n,day\n1,01/02/2020\n2,03/04/2020\n"),
        ("latin.csv", b"n,word\n1,tea\n2,caf\xe9\n"),
        ("ragged.csv", b"n,m\n1,2\n3\n4,5\n6,7,8\n"),
        ("it's.dat", b"n|m\n1|2\n"),
    ]);
    let cases = [
        ("days", &["days.csv", "line 2"][..], "read('days', date_order => 'dmy')", "1,2020-02-01\n2,2020-04-03"),
        ("latin", &["latin.csv", "line 3"], "read('latin', encoding => 'latin1')", "1,tea\n2,café"),
        ("'ragged.csv'", &["ragged.csv", "line 3"], "read('ragged.csv', rejects => true)", "1,2\n4,5"),
    ];
    for (table, causes, remedy, rows) in cases {
        site.check_refused(
            &format!("SELECT count(*) FROM @{table}"),
            &[causes, &[&format!("FROM @{remedy}")]].concat(),
        );
        site.check(&format!("SELECT * FROM @{remedy}"), rows);
    }
    site.check("SELECT day FROM @read_csv('days.csv', date_order = 'mdy') AS d WHERE d.n = 1", "2020-01-02");
    site.check("SELECT line, text FROM @rejects('ragged') WHERE file LIKE '%/ragged.csv'", "3,3\n5,\"6,7,8\"");
    site.check_refused("SELECT * FROM @\"it's.dat\"", &["read('it''s.dat', format => 'csv')"]);
    site.check("SELECT * FROM @read('it''s.dat', format => 'csv')", "1,2");
    site.check_refused("SELECT * FROM @read('days', colour => 'red')", &["CSV has no option colour"]);
    site.check_refused("SELECT * FROM @read('days', skip => 1 + 1)", &["only constants"]);
}
