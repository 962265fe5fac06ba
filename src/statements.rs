//! Cuts SQL text into statements, at the semicolons that the tokenizer finds.

use std::fmt;

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    tokenizer::{Location, Token, Tokenizer},
};
use gleaner_operators::Place;

/// An error that names a place in its statement, with the line that holds the place.
#[derive(Debug)]
pub(crate) struct Failed {
    message: String,
    /// The line, up to the place and from it.
    pub(crate) line: (String, String),
}

impl Failed {
    pub(crate) fn mark(error: anyhow::Error, sql: &str) -> anyhow::Error {
        let message = format!("{error:#}");
        let line = Place::named_in(&message).and_then(|place| {
            let line = sql.lines().nth(place.line.checked_sub(1)?)?;
            let (before, after) = line.split_at(line.char_indices().nth(place.column.checked_sub(1)?)?.0);
            Some((before.to_owned(), after.to_owned()))
        });
        line.map_or(error, |line| Self { message, line }.into())
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failed {}

/// Each token, with its offset in bytes if it is a semicolon or a placeholder.
pub(crate) fn tokens(text: &str) -> Option<Vec<(usize, Token)>> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().ok()?;
    let mut positions = text.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
        let here = *next;
        *next =
            if character == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        Some((here, offset))
    });
    let mut offset = |start| positions.find(|(place, _)| *place == start).map_or(text.len(), |(_, offset)| offset);
    let placed = tokens.into_iter().map(|token| match token.token {
        Token::SemiColon | Token::Placeholder(_) => (offset(token.span.start), token.token),
        other => (0, other),
    });
    Some(placed.collect())
}

/// The statements that end in a semicolon, and the text after the last, if it says anything.
/// Text that cannot be tokenized, such as an open quote, is all rest.
pub(crate) fn split(text: &str) -> (Vec<&str>, Option<&str>) {
    let Some(tokens) = tokens(text) else { return (Vec::new(), Some(text)) };
    let (mut statements, mut start, mut says_anything) = (Vec::new(), 0, false);
    for (end, token) in tokens {
        match token {
            Token::SemiColon => {
                statements.extend(std::mem::take(&mut says_anything).then(|| text[start..end].trim()));
                start = (end + 1).min(text.len());
            }
            Token::Whitespace(_) => {}
            _ => says_anything = true,
        }
    }
    (statements, says_anything.then(|| &text[start..]))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn only_bare_semicolons_end_statements() {
        let text = "select 'é;' -- a; b\r\n;;\n select \"x;\" ; /* ; */";
        assert_eq!(split(text), (vec!["select 'é;' -- a; b", "select \"x;\""], None));
        assert_eq!(split("select 1; select 2"), (vec!["select 1"], Some(" select 2")));
        assert_eq!(split("select ';"), (vec![], Some("select ';")));
    }
}
