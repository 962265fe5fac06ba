//! The types that text is given.

use arrow::datatypes::DataType;
use chrono::NaiveDate;
use gleaner_formats::{Bounds, Options};

use crate::table::{Table, check};

/// Each case is a column's values, parted by ` & `, and what becomes of them.
#[track_caller]
fn check_columns(delimiter: char, options: &[(&str, &str)], cases: &[(&str, &str)]) {
    let file = |values: &str| {
        let rows = values.split(" & ").map(|value| format!("\"{value}\"{delimiter}k\n"));
        format!("v{delimiter}k\n{}", rows.collect::<String>())
    };
    let shown = |expected: &str| match expected.split_once(": ").filter(|(kind, _)| !kind.starts_with("line")) {
        Some((kind, values)) => format!("v:{kind}|k:text / {}|k", values.replace(" & ", "|k / ")),
        None => expected.to_owned(),
    };
    let cases: Vec<_> = cases.iter().map(|(values, expected)| (file(values), shown(expected))).collect();
    check(&cases.iter().map(|(file, expected)| (file, options, &**expected)).collect::<Vec<_>>());
}

#[test]
fn numbers_lose_nothing() {
    check_columns(
        ',',
        &[],
        &[
            ("1 & -2 &  3  & +4 & NA & NULL & ", "int: 1 & -2 & 3 & 4 & ∅ & ∅ & ∅"),
            ("9223372036854775807 & -9223372036854775808", "int: 9223372036854775807 & -9223372036854775808"),
            ("1 & 007", "text: 1 & 007"),
            ("1 & 12345678901234567890", "text: 1 & 12345678901234567890"),
            ("+4915112345678", "text: +4915112345678"),
            ("NA & NA", "text: NA & NA"),
            ("1 & NA & x", "text: 1 & NA & x"),
            ("1 & 2.5 & .5 & 1e3 & -1.5E-2 & −4.5", "double: 1.0 & 2.5 & 0.5 & 1000.0 & -0.015 & -4.5"),
            ("1.234 & NaN & -Inf", "double: 1.234 & NaN & -inf"),
            ("0.30000000000000004 & 0.10000000000000001", "double: 0.30000000000000004 & 0.1"),
            ("99999999999999.99 & 1", "Decimal128(38, 2): 99999999999999.99 & 1.00"),
            ("9007199254740993 & 0.5", "Decimal128(38, 1): 9007199254740993.0 & 0.5"),
            ("9007199254740993 & 1e3", "text: 9007199254740993 & 1e3"),
            ("1e999 & 1", "text: 1e999 & 1"),
            ("1,234.5 & 2,000", "double: 1234.5 & 2000.0"),
            ("1,234,567 & 2,000", "int: 1234567 & 2000"),
            ("1,2 & 3", "text: 1,2 & 3"),
            ("1.2.3 & 192.168.100.200", "text: 1.2.3 & 192.168.100.200"),
            ("5 & 1,234", "line 3: column v: '1,234' may have a decimal mark or a thousands mark; say decimal => '.'"),
            ("TRUE & false & NA", "bool: true & false & ∅"),
            ("T & F", "text: T & F"),
        ],
    );
}

#[test]
fn the_decimal_mark_is_settled_or_asked_for() {
    check_columns(
        ';',
        &[],
        &[
            ("1,234 & 2,5", "double: 1.234 & 2.5"),
            ("1.234 & 2,5 & 1\u{a0}000,5", "double: 1234.0 & 2.5 & 1000.5"),
            ("1.234 & 2.5", "double: 1.234 & 2.5"),
            ("0,125 & 1,5e-3", "double: 0.125 & 0.0015"),
            ("1,5 & 2.5", "text: 1,5 & 2.5"),
            ("1.234", "line 2: column v: '1.234' may have"),
            ("1,234", "line 2: column v: '1,234' may have"),
        ],
    );
    check_columns(';', &[("decimal", ",")], &[("1.234", "int: 1234"), ("1,234", "double: 1.234")]);
    check_columns(';', &[("decimal", ".")], &[("1.234", "double: 1.234"), ("1,234", "int: 1234")]);
    check(&[
        ("a;b\n1,234;2,5\n", &[], "a:double|b:double / 1.234|2.5"),
        ("a;b\n1.234;2,5\n", &[], "line 2: column a: '1.234' may have"),
        ("a\tb\n1.234\t2\n", &[], "a:double|b:int / 1.234|2"),
        ("a\tb\n10,5\t2.5\n", &[], "a:text|b:double / 10,5|2.5"),
    ]);
}

#[test]
fn dates_are_settled_or_asked_for() {
    let both = "date: 2024-01-31 & 2024-02-01";
    check_columns(
        ',',
        &[],
        &[
            ("2024-01-31 & 2024-02-01", both),
            ("2024/01/31 & 2024/2/1", both),
            ("31/01/2024 & 01/02/2024", both),
            ("1/31/2024 & 2/1/2024", both),
            ("1/31/24 & 2/1/24", both),
            ("31.01.2024 & 1.2.2024", both),
            ("31 Jan 2024 & 01-FEB-24", both),
            ("January 31, 2024 & Feb 1 2024", both),
            ("01/01/2024", "date: 2024-01-01"),
            ("2023-02-30", "text: 2023-02-30"),
            ("31/01/2024 & 01/31/2024", "text: 31/01/2024 & 01/31/2024"),
            (
                "01/01/2024 & 01/02/2024",
                "line 3: column v: '01/02/2024' may have the day or the month first; say date_order => 'dmy'",
            ),
            ("31/01/24", "line 2: column v: '31/01/24' may have the day, the month or the year first"),
            (
                "2024-01-31 & 2024-01-31T10:15:00.123456789",
                "timestamp: 2024-01-31T00:00:00 & 2024-01-31T10:15:00.123456789",
            ),
            ("1/31/2024 12:05 AM & 2/1/2024 1:05:09 pm", "timestamp: 2024-01-31T00:05:00 & 2024-02-01T13:05:09"),
            ("9999-12-31 23:59:59", "timestamp: 9999-12-31T23:59:59"),
            (
                "2024-01-31 00:30:00+01 & 2024-01-31T10:00:00-05:30",
                "instant: 2024-01-30T23:30:00Z & 2024-01-31T15:30:00Z",
            ),
            ("2024-01-31 10:00:00Z & 2024-01-31 10:00:00", "text: 2024-01-31 10:00:00Z & 2024-01-31 10:00:00"),
            ("10:15:00 & 23:59:59.5", "time: 10:15:00 & 23:59:59.500"),
        ],
    );
    check_columns(',', &[("date_order", "mdy")], &[("01/02/2024", "date: 2024-01-02")]);
    check_columns(',', &[("date_format", "%Y%m%d")], &[("20240131 & 20240201", both)]);
    check_columns(',', &[("date_format", "%d.%m.%y %Hh%M")], &[("31.01.24 10h15", "timestamp: 2024-01-31T10:15:00")]);
    check(&[("a,b\n01/02/2024,31/01/2024\n", &[], "a:date|b:date / 2024-02-01|2024-01-31")]);
}

#[test]
fn files_share_one_schema() {
    let read = |files: &[&[u8]]| Table::read(files, &Options::default(), 8, None).map(|table| table.shown());
    let table = read(&[b"a,b,c\n+1,2,NA\n", b"", b"B;a;d;c\n2,5;x;true;3\n"]).unwrap();
    assert_eq!(table, "a:text|b:double|c:int|d:bool / +1|2.0|∅|∅ / x|2.5|3|true");
    let (unsure, british, american): (&[u8], &[u8], &[u8]) =
        (b"d,n\n01/02/2024,1\n", b"d,n\n31/01/2024,2\n", b"d,n\n01/31/2024,3\n");
    assert_eq!(read(&[unsure, british]).unwrap(), "d:date|n:int / 2024-02-01|1 / 2024-01-31|2");
    assert_eq!(read(&[british, american]).unwrap(), "d:date|n:int / 2024-01-31|2 / 2024-01-31|3");
    let error = read(&[british, unsure, american]).unwrap_err().to_string();
    assert!(error.starts_with("cannot read 2.csv: line 2: column d: '01/02/2024'"), "{error}");
}

#[test]
fn late_values_count() {
    let file = format!("a,b,c\n{}x,y,01/02/2024\n", "1,,\n".repeat(30_000));
    let error = Table::read(&[file.as_bytes()], &Options::default(), 10_000, None).err().unwrap();
    assert!(error.to_string().contains("line 30002: column c"), "{error}");
    let table = Table::of(&file, &[("date_order", "dmy")]).unwrap();
    assert!(table.shown().starts_with("a:text|b:text|c:date / 1|∅|∅ /") && table.shown().ends_with("/ x|y|2024-02-01"));
}

#[test]
fn splits_have_bounds() {
    let table = Table::of("n,d,x\n5,1970-01-03,1.5\n-2,,2\n", &[]).unwrap();
    let split = &table.outlines[0].splits[0];
    assert_eq!(
        split.bounds_of(0, &DataType::Int64),
        Some(Bounds { dates: false, least: -2, greatest: 5, may_hold_null: false })
    );
    assert_eq!(
        split.bounds_of(1, &DataType::Date32),
        Some(Bounds { dates: true, least: 2, greatest: 2, may_hold_null: true })
    );
    assert_eq!((split.bounds_of(0, &DataType::Utf8View), split.bounds_of(2, &DataType::Int64)), (None, None));
}

#[test]
fn doubles_are_the_nearest() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut value = || {
        let (double, scale) = ((random.f64() - 0.5) * 10_f64.powi(random.i32(-3..9)), random.usize(1..7));
        if random.bool() { format!("{double:.scale$}") } else { double.to_string() }
    };
    let values: Vec<_> = (0..5000).map(|_| value()).collect();
    let table = Table::of(format!("x\n{}\n", values.join("\n")), &[]).unwrap();
    assert_eq!(table.schema.field(0).data_type(), &DataType::Float64);
    let bits = |text: &String| text.parse::<f64>().unwrap().to_bits();
    assert!(table.rows.iter().map(|row| bits(&row[0])).eq(values.iter().map(bits)));
}

#[test]
fn every_day_and_whole_number_is_read_as_written() {
    let days = NaiveDate::from_ymd_opt(1895, 1, 1).unwrap().iter_days().take(45_000);
    let mut random = fastrand::Rng::with_seed(9);
    let rows: Vec<_> =
        days.map(|day| vec![day.to_string(), (random.i64(..) >> random.u32(..64)).to_string()]).collect();
    let file: String = rows.iter().map(|row| row.join(",") + "\n").collect();
    let table = Table::of(file, &[]).unwrap();
    assert!(table.shown().starts_with("column_1:date|column_2:int") && table.rows == rows);
    let near_misses =
        ["2023-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-01-00", "2024-01-0:", "1:2", "1-", "-", "."];
    for value in near_misses {
        check_columns(',', &[], &[(value, &format!("text: {value}"))]);
    }
}
