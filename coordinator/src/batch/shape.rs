//! A query's tokens, with its numbers and strings taken out. Tokens cost far less than a plan.

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    keywords::Keyword,
    tokenizer::{Location, Token, Tokenizer},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape(Vec<Token>);

/// A statement that only reads.
pub struct Reading {
    pub shape: Shape,
    pub(super) literals: Vec<Token>,
    pub(super) places: Vec<Location>,
}

impl Reading {
    /// `None` for any statement that may do more.
    pub fn of(sql: &str) -> Option<Self> {
        use Keyword::{DELETE, INSERT, INTO, MERGE, SELECT, UPDATE, WITH};
        let (mut shape, mut literals, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for token in Tokenizer::new(&GenericDialect, &crate::sql::fold(sql)).tokenize_with_location().ok()? {
            let blank = match token.token {
                Token::Whitespace(_) => continue,
                Token::Word(word) if matches!(word.keyword, INTO | INSERT | UPDATE | DELETE | MERGE) => return None,
                Token::Number(_, is_long) => Token::Number(String::new(), is_long),
                Token::SingleQuotedString(_) => Token::SingleQuotedString(String::new()),
                other => {
                    shape.push(other);
                    continue;
                }
            };
            shape.push(blank);
            literals.push(token.token);
            places.push(token.span.start);
        }
        let first = shape.iter().find(|token| **token != Token::LParen)?;
        let is_query = matches!(first, Token::Word(word) if matches!(word.keyword, SELECT | WITH));
        is_query.then_some(Self { shape: Shape(shape), literals, places })
    }
}
