//! Makes a statement for each row of a CSV file, with `$name` standing for the column of that name.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::statements::tokens;

/// All of `statements` for the first row, then all for the next.
pub(crate) fn sweep(statements: &[&str], file: &Path) -> Result<Vec<String>> {
    let unread = || format!("cannot read {}", file.display());
    let mut reader = csv::Reader::from_path(file).with_context(unread)?;
    let names = reader.headers().with_context(unread)?.clone();
    let rows = reader.records().collect::<Result<Vec<_>, _>>().with_context(unread)?;
    ensure!(!rows.is_empty(), "{} has no row after its header", file.display());
    let is_numeric = |column: usize| rows.iter().all(|row| row[column].is_empty() || is_number(&row[column]));
    let numeric: Vec<_> = (0..names.len()).map(is_numeric).collect();

    // Each statement as runs of text, each with the column that follows it.
    let mut forms = Vec::new();
    for sql in statements {
        let (mut parts, mut start) = (Vec::new(), 0);
        for (offset, token) in tokens(sql).unwrap_or_default() {
            let Token::Placeholder(name) = token else { continue };
            let mut columns = (0..names.len()).filter(|&column| name.strip_prefix('$') == Some(names[column].trim()));
            let (Some(column), None) = (columns.next(), columns.next()) else {
                bail!("{} must have exactly one column for {name}", file.display());
            };
            parts.push((&sql[start..offset], column));
            start = offset + name.len();
        }
        forms.push((parts, &sql[start..]));
    }
    ensure!(forms.iter().any(|(parts, _)| !parts.is_empty()), "no statement has a parameter such as ${}", &names[0]);
    let fill = |row: &csv::StringRecord, (parts, rest): &(Vec<(&str, usize)>, &str)| {
        let parts = parts.iter().map(|&(text, column)| text.to_owned() + &literal(&row[column], numeric[column]));
        parts.collect::<String>() + rest
    };
    Ok(rows.iter().flat_map(|row| forms.iter().map(|form| fill(row, form))).collect())
}

/// A leading zero, as in a postal code, makes it text.
fn is_number(field: &str) -> bool {
    let digits = field.strip_prefix('-').unwrap_or(field).as_bytes();
    let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
    digits.first().is_some_and(u8::is_ascii_digit) && !is_padded && field.parse::<f64>().is_ok()
}

/// Brackets and spaces keep it from running into the text around it.
fn literal(field: &str, is_number: bool) -> String {
    match field {
        "" => " NULL ".to_owned(),
        _ if is_number && field.starts_with('-') => format!("({field})"),
        _ if is_number => format!(" {field} "),
        _ => format!(" '{}' ", field.replace('\'', "''")),
    }
}
