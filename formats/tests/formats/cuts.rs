//! However a file is cut, it gives the same rows.

use fastrand::Rng;
use gleaner_formats::{Format, Options};

use crate::table::{Table, outline, source};

/// What is hard to cut, or looks like a record from inside quotes.
const PIECES: [&str; 12] =
    ["x", "é", " ", ",", "\"", "\n", "\r\n", "\r", "\n7,a,b\n", "\n8,\"a\",\"b\"\n", "\",\"", "#"];

/// The file, its rows, and the line of each.
fn write(random: &mut Rng, rows: usize) -> (String, Vec<Vec<String>>, Vec<u64>) {
    let ends = random.choice([&["\n"][..], &["\r\n"], &["\r"], &["\n", "\r\n", "\n\n"]]).unwrap();
    let (kinds, has_strays) = (random.usize(1..=PIECES.len()), random.bool());
    let (mut file, mut table, mut lines, mut line) = (String::from("n,s,t\n"), Vec::new(), Vec::new(), 2);
    for number in 0..rows {
        let (mut row, mut record) = (vec![number.to_string()], number.to_string());
        for _ in 0..2 {
            let value: String = (0..random.usize(0..5)).map(|_| PIECES[random.usize(..kinds)]).collect();
            let is_bare =
                !value.contains([',', '\r', '\n']) && !value.starts_with('"') && (has_strays || !value.contains('"'));
            // Spaces in the first rows would look like padding.
            if is_bare && number > 0 && random.bool() {
                record += &format!(",{value}");
                row.push(if value.is_empty() { "∅".into() } else { value });
            } else {
                record += &format!(",\"{}\"", value.replace('"', "\"\""));
                row.push(value);
            }
        }
        if number + 1 < rows || random.bool() {
            record += random.choice(ends).unwrap();
        }
        lines.push(line);
        line += record.replace("\r\n", "\n").matches(['\r', '\n']).count() as u64;
        file += &record;
        table.push(row);
    }
    (file, table, lines)
}

#[test]
fn any_cutting_gives_the_rows_that_were_written() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let count = if seed % 100 == 0 { 10_000 } else { random.usize(1..60) };
        let (file, rows, lines) = write(&mut random, count);
        let independent = csv::Reader::from_reader(file.as_bytes()).into_records().map(Result::unwrap);
        assert!(independent.zip(&rows).all(|(a, b)| a.iter().eq(b.iter().map(|value| value.replace('∅', "")))));
        let least = file.len() as u64 / 100 + 1;
        for stretch_bytes in [least, random.u64(least..least + 40), random.u64(least..=file.len() as u64), 1 << 20] {
            let table = Table::read(&[file.as_bytes()], &Options::default(), stretch_bytes, None);
            let table = table.unwrap_or_else(|error| panic!("seed {seed}, stretches of {stretch_bytes}: {error}"));
            assert!(table.rows == rows, "seed {seed}, stretches of {stretch_bytes}");
            let mut first = 0;
            for split in &table.outlines[0].splits {
                let bounds = split.bounds[0].unwrap();
                assert_eq!((bounds.least, bounds.greatest), (first, first + split.rows as i64 - 1), "seed {seed}");
                // A blank line may come first.
                assert!(lines[first as usize] - split.first_line <= 1, "seed {seed}");
                first += split.rows as i64;
            }
        }
    }
}

#[test]
fn any_cutting_finds_a_fault_on_its_line() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let file = write(&mut random, 30).0.trim_end_matches(['\r', '\n']).to_owned() + "\n";
        let line = file.replace("\r\n", "\n").matches(['\r', '\n']).count() + 1;
        let source = source("1.csv", format!("{file}ragged,row\n9,a,b\n").as_bytes());
        let error = outline(&source, gleaner_formats::Format::Csv, &Options::default(), random.u64(1..200))
            .unwrap_err()
            .to_string();
        assert!(error.contains(&format!("line {line}: 'ragged,row'")), "seed {seed}: {error}");
    }
}

#[test]
fn any_bytes_give_one_outcome_however_they_are_cut() {
    const PIECES: [&[u8]; 14] =
        [b"1", b"a", b",", b",", b";", b"\"", b"\n", b"\n", b"\r", b" ", b"# ", b"\\", b"\xff", b"\xef\xbb\xbf"];
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let mut file = random.choice([&b""[..], b"a,b\n", b"a, b\n", b"a\n", b"a,b\n1,2,\n"]).unwrap().to_vec();
        (0..random.usize(..40)).for_each(|_| file.extend(*random.choice(&PIECES).unwrap()));
        let options = Options::parse(Format::Csv, [("rejects", random.bool().to_string())]).unwrap();
        let outcome = |stretch_bytes| {
            let table = Table::read(&[&file], &options, stretch_bytes, None);
            table.map(|table| (table.shown(), table.rejects)).map_err(|error| error.to_string())
        };
        assert_eq!(outcome(random.u64(1..12)), outcome(1 << 20), "seed {seed}: {}", file.escape_ascii());
    }
}
