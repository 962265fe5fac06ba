//! The 22 queries, from their templates and the specification's validation parameters.

use anyhow::{Context, Result};

const PARAMETERS: [&[&str]; 22] = [
    &["90"],
    &["15", "BRASS", "EUROPE"],
    &["BUILDING", "1995-03-15"],
    &["1993-07-01"],
    &["ASIA", "1994-01-01"],
    &["1994-01-01", "0.06", "24"],
    &["FRANCE", "GERMANY"],
    &["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
    &["green"],
    &["1993-10-01"],
    &["GERMANY", "0.0001"],
    &["MAIL", "SHIP", "1994-01-01"],
    &["special", "requests"],
    &["1995-09-01"],
    &["1996-01-01"],
    &["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"],
    &["Brand#23", "MED BOX"],
    &["300"],
    &["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
    &["forest", "1994-01-01", "CANADA"],
    &["SAUDI ARABIA"],
    &["13", "31", "23", "29", "30", "18", "17"],
];

/// The specification's "return the first N rows", which the templates leave out.
const LIMITS: [(usize, u32); 5] = [(2, 100), (3, 10), (10, 20), (18, 100), (21, 100)];

/// Query `number`, from 1 to 22, as one statement.
pub fn query(number: usize) -> Result<String> {
    fill(number, PARAMETERS.get(number.wrapping_sub(1)).context("TPC-H has queries 1 to 22")?)
}

pub(super) fn fill(number: usize, parameters: &[impl AsRef<str>]) -> Result<String> {
    let template = tpchgen::q_and_a::queries::query(number as i32).context("TPC-H has queries 1 to 22")?;
    let mut sql = template.replace(" day (3)", " day").replace("revenue:s", "revenue");
    for (index, value) in parameters.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value.as_ref());
    }
    let sql = match sql.split(';').map(str::trim).collect::<Vec<_>>()[..] {
        [view, select, ..] if let Some(view) = view.strip_prefix("create view ") => {
            format!("with {}) {select}", view.replacen(") as", ") as (", 1))
        }
        [select, ..] => select.to_owned(),
        [] => sql,
    };
    Ok(match LIMITS.iter().find(|(limited, _)| *limited == number) {
        Some((_, rows)) => format!("{sql}\nlimit {rows}"),
        None => sql,
    })
}
