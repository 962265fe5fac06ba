//! Cuts SQL text into statements, at the semicolons that the tokenizer finds.

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    tokenizer::{Location, Token, Tokenizer},
};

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
