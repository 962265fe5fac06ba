//! JSON in its forms, with its types and its faults.

use std::io::Write;

use arrow::datatypes::DataType;
use fastrand::Rng;
use gleaner_formats::{Format, Options, Result};
use serde_json::{Value, json};

use crate::table::{Table, check_as};

fn read(file: impl AsRef<[u8]>, options: &[(&str, &str)], stretch_bytes: u64) -> Result<Table> {
    let options = Options::parse(Format::Json, options.iter().copied())?;
    Table::read_as(Format::Json, &[file.as_ref()], &options, stretch_bytes, None)
}

#[test]
fn every_form_gives_the_same_rows() {
    let lines = "{\"a\":1,\"b\":\"é\"}\n{\"b\":\"x\\ny\",\"a\":2}\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(lines.as_bytes()).unwrap();
    let forms = [
        lines.into(),
        format!("\u{feff}\r\n{}\r\n\r\n", lines.replace('\n', "\r\n\r\n")).into_bytes(),
        lines.replace('\n', "").into_bytes(),
        lines.replace('\n', ",\n").into_bytes(),
        lines.replace(',', ",\n  ").replace('{', "{\n  ").replace('}', "\n}").into_bytes(),
        format!("[{}]", lines.trim().replace('\n', ",")).into_bytes(),
        format!("\u{feff} [\n{}]\n", lines.replace('\n', " ,\n")).into_bytes(),
        format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip.finish().unwrap(),
        zstd::encode_all(lines.as_bytes(), 0).unwrap(),
    ];
    check_as(Format::Json, &forms.map(|form| (form, &[][..], "a:int|b:text / 1|é / 2|x\ny")));
}

#[test]
fn types_hold_for_all_values() {
    check_as(
        Format::Json,
        &[
            (r#"{"a":1} {"b":true} {"a":2.5,"c":null}"#, &[], "a:double|b:bool|c:text / 1.0|∅|∅ / ∅|true|∅ / 2.5|∅|∅"),
            (r#"{"a":1.50} {"a":"x"} {"a":[1, {}]} {"a":false}"#, &[], "a:text / 1.50 / x / [1, {}] / false"),
            (
                r#"{"a":12345678901234567890,"b":"007","c":"7"}"#,
                &[],
                "a:text|b:text|c:text / 12345678901234567890|007|7",
            ),
            (
                r#"{"d":"2024-02-29","t":"2024-02-29T01:02:03+01:00"} {"d":""}"#,
                &[],
                "d:date|t:instant / 2024-02-29|2024-02-29T00:02:03Z / ∅|∅",
            ),
            (r#"{"a":NaN} {"a":-Infinity} {"a":1e3}"#, &[], "a:double / NaN / -inf / 1000.0"),
            (r#"{"a":1,"a":2} {"\u0061":3,"":""}"#, &[], "a:int|column:text / 2|∅ / 3|"),
            (r#"{"a":{}} {"a":{}}"#, &[], "a:text / {} / {}"),
            (r#"{"a":[]} {"a":[1,null]} {"a":"NA"}"#, &[], "a:List(Int64) / [] / [1, ∅] / ∅"),
            (
                r#"{"a":{"x":1}} {"a":{"y":[],"x":"z"}}"#,
                &[],
                r#"a:Struct("x": Utf8, "y": List(Utf8)) / {x: 1, y: ∅} / {x: z, y: []}"#,
            ),
            ("[1, 2, null]", &[], "value:int / 1 / 2 / ∅"),
            ("[1,2]\n[3]\n", &[], "value:List(Int64) / [1, 2] / [3]"),
            ("[]", &[], ""),
            (" \n", &[], ""),
        ],
    );
}

#[test]
fn a_late_value_changes_the_type_and_loses_nothing() {
    let early = r#"{"a":1,"n":{"id":9007199254740993,"until":"2024-01-01T00:00:00"}}"#;
    let late = r#"{"a":"x","n":{"id":0.5,"until":"9999-12-31T00:00:00"},"z":1}"#;
    let table = read(format!("{early}\n").repeat(50) + late, &[], 200).unwrap();
    assert!(table.outlines[0].splits.len() > 10);
    assert_eq!(table.rows[0], ["1", "{id: 9007199254740993.0, until: 2024-01-01T00:00:00}", "∅"]);
    assert_eq!(table.rows[50], ["x", "{id: 0.5, until: 9999-12-31T00:00:00}", "1"]);
}

#[test]
fn a_fault_names_its_line() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(300), "]".repeat(300));
    let wide: String = (0..10_001).map(|key| format!("{{\"{key}\":1}}\n")).collect();
    check_as(
        Format::Json,
        &[
            (&b"{\"a\":1}\n\n{\"a\":\n{\"a\":3}\n"[..], &[], "line 3: not JSON"),
            (b"{\n \"a\": 1\n}\n{\n \"a\": 1\n \"b\": 2\n}", &[], "line 6: not JSON"),
            (b"[{\"a\":1},\n{\"a\":2}", &[], "line 2: the array is never closed"),
            (b"[{\"a\":1}\n{\"a\":2}]", &[], "line 2: a comma is missing"),
            (b"[{\"a\":1}]\nx", &[], "line 2: there is more after"),
            (b"{\"a\":1}\n7\n", &[], "line 2: '7' is not an object"),
            (b"{\"a\":1}\n{\"a\":\"\xe9\"}", &[], "line 2: the text is not UTF-8"),
            (b"{\"a\":\"\xe9\"}", &[("encoding", "latin1")], "a:text / é"),
            (b"{}\n{\"d\":\"01/02/2024\"}", &[], "line 2: column d: '01/02/2024' may have the day or the month first"),
            (deep.as_bytes(), &[], "line 1: not JSON: recursion limit"),
            (wide.as_bytes(), &[], "line 10001: there are more than 10000 columns"),
        ],
    );
}

#[test]
fn what_is_too_deep_or_has_too_many_keys_stays_text() {
    let keys: Value = (0..501).map(|key| (key.to_string(), json!(key))).collect::<serde_json::Map<_, _>>().into();
    let deep = format!("{}1{}", "[".repeat(40), "]".repeat(40));
    let table = read(format!("{{\"keys\":{keys},\"deep\":{deep}}}"), &[], 1 << 20).unwrap();
    assert_eq!(table.schema.field(0).data_type(), &DataType::Utf8View);
    assert_eq!(table.schema.field(1).data_type().to_string().matches("List").count(), 16);
    assert_eq!(table.rows, [[keys.to_string(), deep]]);
}

#[test]
fn bad_lines_are_set_aside_and_shape_no_column() {
    let file = "log begins\n{\"a\":1}\n{\"a\":\"x\",\"b\":\n{\"a\":2}\n[]\n{\"a\":3}\n{\"a\"";
    for stretch_bytes in 1..=file.len() as u64 {
        let table = read(file, &[("rejects", "true")], stretch_bytes).unwrap();
        let rejects: Vec<_> = table.rejects.iter().map(|reject| (reject.line, &*reject.text)).collect();
        assert_eq!(table.shown(), "a:int / 1 / 2 / 3");
        assert_eq!(rejects, [(1, "log begins"), (3, "{\"a\":\"x\",\"b\":"), (5, "[]"), (7, "{\"a\"")]);
    }
}

#[test]
fn any_cutting_gives_the_rows_that_were_written() {
    const TRAPS: [&str; 7] = ["},{", "}\n{\"id\":0}", "\\", "\"", "],[", "é😀", "} {"];
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let (mut records, mut expected) = (Vec::new(), Vec::new());
        for id in 0..rng.usize(1..40) {
            // A few are longer than what is read ahead.
            let note = rng.choice(TRAPS).unwrap().repeat(if rng.u8(..) == 0 { 9000 } else { rng.usize(1..4) });
            let parts: Vec<_> = (0..rng.usize(1..5)).map(|part| json!({"id": part})).collect();
            let shown: Vec<_> = (0..parts.len()).map(|part| format!("{{id: {part}}}")).collect();
            let mut record = json!({"id": id, "note": note, "parts": parts});
            let has_note = id == 0 || rng.bool() || record.as_object_mut().unwrap().remove("note").is_none();
            expected.push([
                id.to_string(),
                if has_note { note } else { "∅".into() },
                format!("[{}]", shown.join(", ")),
            ]);
            records.push(record);
        }
        let file = match seed % 4 {
            0 => records.iter().map(|record| format!("{record}\n")).collect(),
            1 => records.iter().map(|record| format!("{record:#}\n\n")).collect(),
            2 => json!(records).to_string(),
            _ => format!("{:#}", json!(records)),
        };
        let stretch_bytes = rng.u64(1..400).max(file.len() as u64 / 200);
        let table = read(&file, &[], stretch_bytes).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(table.rows, expected, "seed {seed}");
        for split in &table.outlines[0].splits {
            let line = 1 + file[..split.bytes.start as usize].matches('\n').count() as u64;
            assert_eq!(split.first_line, line, "seed {seed}");
        }
    }
}

#[test]
fn a_value_is_taken_only_if_another_parser_takes_it() {
    const PIECES: [&str; 16] =
        ["0", "1", "23456789", "-", ".", "e", "\"", "\"", "\\", "é", "\t", " ", "/", ":", "#", "n"];
    let (mut rng, mut taken) = (Rng::with_seed(0), 0);
    for _ in 0..5000 {
        let value: String = (0..rng.usize(1..6)).map(|_| rng.choice(PIECES).unwrap()).collect();
        let file = format!("{{\"a\":\"text\"}}\n{{\"a\":{value}}}\n{{\"a\":\"text after it\"}}");
        let found = read(&file, &[], 1 << 20).ok().map(|mut table| table.rows.remove(1).remove(0));
        let raw = serde_json::from_str::<&serde_json::value::RawValue>(&value).ok().map(|raw| raw.get());
        let expected = raw.map(|raw| serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()));
        assert_eq!(found, expected, "{value}");
        taken += usize::from(found.is_some());
    }
    assert!(taken > 200, "{taken}");
}
