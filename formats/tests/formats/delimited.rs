//! CSV as programs and people write it.

use std::io::Write;

use arrow::datatypes::{DataType, Field, Schema};
use flate2::{Compression, write::GzEncoder};
use gleaner_formats::{Format, Options};

use crate::table::{Table, check};

const CLEAN: &str = "id,name,mass\n1,Zoé,1.5\n2,Bo,20.25\n3,Cy,\n";
const ROWS: &str = "1|Zoé|1.5 / 2|Bo|20.25 / 3|Cy|∅";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn each_form_gives_the_clean_files_table() {
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replacen('\n', "\r\n", 2),
        CLEAN.replace('\n', "\n\n"),
        CLEAN.replace('\n', "\n  \t\n"),
        CLEAN.replace('\n', "\n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",,,\r\n"),
        CLEAN.replacen('\n', ",\n", 1),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace("Cy,", "Cy,NA"),
        CLEAN.replace("Cy,", "Cy,\"\""),
        CLEAN.replace("2,Bo", "# paused\n2,Bo"),
        CLEAN.trim_end().to_owned(),
        format!("{CLEAN}\x1a"),
        format!("\u{feff}{CLEAN}"),
        format!("\n\n{CLEAN}"),
        format!("# {CLEAN}"),
        format!("sep=;\r\n{}", CLEAN.replace(',', ";")),
        format!("Masses\n{CLEAN}"),
        format!("Masses,,\n,,\n{CLEAN}"),
        format!("Masses, May 2024\n\n{}", CLEAN.replace(',', ";")),
        format!("Scale 4\nOperator,Ann\nDate,2024-01-31\n\n{CLEAN}"),
        format!("# scale 4, \"north\n# one, two, three\n{CLEAN}"),
        format!("{}{CLEAN}#end\n", "##contig=1\n".repeat(5000)),
        format!("Sample,,Result\n{CLEAN}"),
        "\"id\",\"name\",\"mass\"\n\"1\",\"Zoé\",\"1.5\"\n\"2\",\"Bo\",\"20.25\"\n\"3\",\"Cy\",\"\"\n".to_owned(),
        "id, name, mass\n1, \"Zoé\", 1.5\n2, \"Bo\" , 20.25\n3, \"Cy\", \n".to_owned(),
        "id, name, mass\n1,\"Zoé\", 1.5\n2, Bo, 20.25\n3, Cy, \n".to_owned(),
        "id ,name ,mass\n  1,Zoé ,  1.5\n  2,Bo   ,20.25\n  3,Cy   ,\n".to_owned(),
    ];
    let marked = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let packed = [
        gzip(CLEAN.as_bytes()),
        [gzip(&CLEAN.as_bytes()[..20]), gzip(&CLEAN.as_bytes()[20..])].concat(),
        gzip(format!("\u{feff}Masses\n{CLEAN}").as_bytes()),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        gzip(&utf16(&marked, u16::to_le_bytes)),
    ];
    let expected = format!("id:int|name:text|mass:double / {ROWS}");
    let files = texts.into_iter().map(String::into_bytes).chain(packed);
    check(&files.map(|file| (file, &[][..], &*expected)).collect::<Vec<_>>());
}

#[test]
fn headers_are_found_and_named() {
    check(&[
        ("1,x\n2,y\n", &[], "column_1:int|column_2:text / 1|x / 2|y"),
        ("1|x|\n2|y|\n", &[], "column_1:int|column_2:text / 1|x / 2|y"),
        ("1,5;2,5\n3,5;4\n", &[], "column_1:double|column_2:double / 1.5|2.5 / 3.5|4.0"),
        ("# run 4\n1,2\n3,4\n", &[], "column_1:int|column_2:int / 1|2 / 3|4"),
        ("#ff0000,1\n#00ff00,2\n", &[], "column_1:text|column_2:int / #ff0000|1 / #00ff00|2"),
        ("#,name\n1,x\n#2,y\n", &[], "#:text|name:text / 1|x / #2|y"),
        ("a,b\nx,y\n", &[], "a:text|b:text / x|y"),
        ("a,b\nx,y\n", &[("header", "false")], "column_1:text|column_2:text / a|b / x|y"),
        ("1,2\n3,4\n", &[("format.has_header", "true")], "1:int|2:int / 3|4"),
        ("p,q\na,b\nx,y\n", &[("skip", "1")], "a:text|b:text / x|y"),
        ("Staff list\nname;town\nAnn;Oslo\n", &[], "name:text|town:text / Ann|Oslo"),
        ("land,2019,2020\nFR,5,6\n", &[], "land:text|2019:int|2020:int / FR|5|6"),
        ("site,2024-01-01\nx,5\n", &[], "site:text|2024-01-01:int / x|5"),
        (",0,1\n0,5,6\n", &[], "column_1:int|0:int|1:int / 0|5|6"),
        (",a\n0,5\n", &[], "column_1:int|a:int / 0|5"),
        ("\"a\",\"b\"\n\"r1\",5,NA\n\"r2\",6,7\n", &[], "column_1:text|a:int|b:int / r1|5|∅ / r2|6|7"),
        ("a\tb\ng1\t5\t6\ng2\t7\t8\n", &[], "column_1:text|a:int|b:int / g1|5|6 / g2|7|8"),
        ("Âge ,a,a,a_3,\"x\ny\"\n1,2,3,4,5\n", &[], "Âge:int|a:int|a_3_3:int|a_3:int|x\ny:int / 1|2|3|4|5"),
        ("a,b,\n1,2,\n3,4,late\n", &[], "a:int|b:int|column_3:text / 1|2|∅ / 3|4|late"),
        ("true,guess\ncat,dog\n", &[], "true:text|guess:text / cat|dog"),
        ("a,b\n", &[], "a:text|b:text"),
        ("", &[], ""),
        ("\n \n", &[], ""),
    ]);
}

#[test]
fn text_is_kept_as_written() {
    check(&[
        ("n,t\n1,\n2,\"\"\n3, x \n4,NA\n", &[], "n:int|t:text / 1|∅ / 2| / 3| x  / 4|NA"),
        ("n,t\n1,5\" nail\n2,6\" nail\n", &[], "n:int|t:text / 1|5\" nail / 2|6\" nail"),
        ("n\tt\n1\t\"Up\" (2009)\n2\t\"a\" or \"b\"\n", &[], "n:int|t:text / 1|\"Up\" (2009) / 2|\"a\" or \"b\""),
        ("n,t\n1,\"a,\r\n\"\"b\"\"\"\n", &[], "n:int|t:text / 1|a,\r\n\"b\""),
        ("n,t\n1,\"say \\\"a, b\\\"\"\n", &[], "n:int|t:text / 1|say \"a, b\""),
        ("n,t\n1,\"C:\\\"\n2,\"D:\\\"\n", &[], "n:int|t:text / 1|C:\\ / 2|D:\\"),
        ("n,t\n1,\"a\n2,b\n", &[("quote", "")], "n:int|t:text / 1|\"a / 2|b"),
        ("n,t\n1,'a,b'\n", &[("quote", "'")], "n:int|t:text / 1|a,b"),
        ("n,t\n%1,a\n2,b\n", &[("comment", "%")], "n:int|t:text / 2|b"),
        ("n,t\n1,a;b\n2,c;d\n", &[], "n:int|t:text / 1|a;b / 2|c;d"),
        ("n;t, u\n1;a, b\n2;c, d\n", &[], "n:int|t, u:text / 1|a, b / 2|c, d"),
        ("tags\na;b\nc;d\n", &[], "tags:text / a;b / c;d"),
        ("t\nx\n\n\"\"\n", &[], "t:text / x / ∅ / "),
        ("t\nx\n\ny\n", &[("empty_rows", "false")], "t:text / x / y"),
        ("a,b\n,\n\n1,2\n", &[("empty_rows", "true")], "a:int|b:int / ∅|∅ / 1|2"),
        ("a,b\n-999,NA\n1,-999\n", &[("nulls", "-999")], "a:int|b:text / ∅|NA / 1|∅"),
    ]);
}

#[test]
fn faults_name_their_line_and_their_cure() {
    let late = [&b"n,t\n"[..], &b"1,x\n".repeat(50_000), b"2,caf\xe9\n"].concat();
    let cut = gzip(&late);
    check::<&[u8]>(&[
        (
            b"a,b\n1,2\n3\n",
            &[],
            "line 3: '3' has 1 field, but the table has 2; to set such rows aside, say rejects => true",
        ),
        (b"a,b\n1,2,3\n4,5,6\n", &[], "line 2: '1,2,3' has 3 fields"),
        (
            b"a,b\n1,2\n\nx,y,z\n3,4,5\n6,7,8\n",
            &[],
            "line 4: 'x,y,z' has 3 fields, but the table has 2; to set such rows aside, say rejects => true, or skip => 3 if",
        ),
        (b"Title\r\ra,b\r1,\"x\ry\"\r#3\r", &[], "line 6: '#3' has 1 field"),
        (b"a,b\n1,2\n3,\"x\n4,y\n", &[], "line 3: the quote that opens '\"x\\n4,y\\n' is never closed"),
        (b"\"a,b\n1,2\n", &[], "line 1: a quote is never closed"),
        (
            b"a,b\n1,\"x\n2,\"y\"\n",
            &[],
            "line 2: the quote that opens '\"x\\n2,\"y\"' does not close at the field's end",
        ),
        (&late, &[], "line 50002: 'caf\\xe9' is not UTF-8; name its encoding, such as encoding => 'latin1'"),
        (b"caf\xe9,b\n1,2\n", &[], "line 1: 'caf\\xe9' is not UTF-8"),
        (b"caf\xe9,b\n\xe9,2\n", &[("encoding", "latin-1")], "café:text|b:int / é|2"),
        (b"a,b\n1,\x82\n", &[("encoding", "shift_jis")], "line 2: '\\xff' is not Shift_JIS"),
        (&cut[..cut.len() / 2], &[], "incomplete deflate stream"),
        (b"a\n", &[("delimiter", "ab")], "option delimiter must be one ASCII character, not \"ab\""),
        (b"a\n", &[("sheet", "1")], "CSV has no option sheet; it has delimiter, header"),
    ]);
}

#[test]
fn units_and_totals_are_asked_about() {
    let (units, totals) = ("id,t,u\n,s,mV\nx,1,2\ny,3,4\n", "id,t,u\nx,1,2\ny,3,4\nTotal,,6\n,,\n");
    let table = "id:text|t:int|u:int / x|1|2 / y|3|4";
    check(&[
        (units, &[], "line 2: ',s,mV' may be units or a row; say units => true"),
        (units, &[("units", "true")], table),
        (units, &[("units", "false")], "id:text|t:text|u:text / ∅|s|mV / x|1|2 / y|3|4"),
        ("id,t,u\nw,low,low\nx,1,2\ny,3,4\n", &[], "id:text|t:text|u:text / w|low|low / x|1|2 / y|3|4"),
        (totals, &[], "line 4: 'Total,,6' may be totals or a row; say totals => true"),
        (totals, &[("totals", "true")], table),
        (totals, &[("totals", "false")], &format!("{table} / Total|∅|6")),
        ("firm,n\nShell,1\nTotal,2\n", &[], "firm:text|n:int / Shell|1 / Total|2"),
    ]);
}

#[test]
fn a_record_has_a_limit() {
    let file = [&b"n,t\n"[..], &b"1,x\n".repeat(300), b"2,\"", &vec![b'x'; 65 << 20]].concat();
    check(&[(file, &[], "line 302: a record is longer than 64 MiB")]);
}

#[test]
fn bad_rows_can_be_set_aside() {
    let declared = [DataType::Int64, DataType::Float64];
    let schema =
        Schema::new(vec![Field::new("n", declared[0].clone(), true), Field::new("x", declared[1].clone(), true)]);
    let options = Options { rejects: true, declared: declared.into(), ..Options::default() };
    let file = b"a;b\n1;1,5\n2\nthree;3\n4;\xe9\n005;6,5\n";
    for stretch_bytes in 1..file.len() as u64 {
        let table = Table::read(&[file], &options, stretch_bytes, Some(schema.clone())).unwrap();
        assert_eq!(table.shown(), "n:int|x:double / 1|1.5 / 5|6.5");
        let rejects: Vec<_> =
            table.rejects.iter().map(|reject| (reject.line, &*reject.text, &reject.cause[..20])).collect();
        let expected = [
            (3, "2", "'2' has 1 field, but"),
            (4, "three;3", "column a: 'three' is"),
            (5, "4;\u{fffd}", "'\\xe9' is not UTF-8;"),
        ];
        assert_eq!(rejects, expected);
    }
    let error = Table::read(&[b"a,b\n1,2\nx,3\n"], &Options::default(), 4, Some(schema)).err().unwrap();
    assert_eq!(error.to_string(), "cannot read 1.csv: line 3: column a: 'x' is not a whole number");
}

#[test]
fn what_was_detected_is_told() {
    let table = Table::of(gzip(b"Title\n\na;b\n1;2\n"), &[]).unwrap();
    assert_eq!(table.outlines[0].layout.detected(), ["gzip", "delimiter ';'", "header on line 3"]);
    assert_eq!(Format::of_name("a.b.TSV.gz"), Some(("a.b", Format::Csv)));
    assert_eq!(Format::of_name("a.gz"), None);
}
