//! Does arithmetic between written numbers exactly, as the standard asks. As doubles, which is how
//! DataFusion reads them, `0.06 + 0.01` is less than `0.07`.
//!
//! It works on the text, so that a batch sees one literal where a lone query does. The result is
//! padded to the length of what it replaces, so places in errors stay true.

use std::borrow::Cow;

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

/// A number of units of ten to the power of `-scale`.
#[derive(Clone, Copy)]
struct Exact {
    units: i128,
    scale: u32,
}

impl Exact {
    fn of(token: &Token) -> Option<Self> {
        let Token::Number(digits, false) = token else { return None };
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Some(Self { units: format!("{whole}{fraction}").parse().ok()?, scale: fraction.len().try_into().ok()? })
    }

    fn plus(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let scaled = |number: Self| number.units.checked_mul(10_i128.checked_pow(scale - number.scale)?);
        Some(Self { units: scaled(self)?.checked_add(scaled(other)?)?, scale })
    }

    fn times(self, other: Self) -> Option<Self> {
        Some(Self { units: self.units.checked_mul(other.units)?, scale: self.scale.checked_add(other.scale)? })
    }

    fn text(self) -> String {
        let digits = format!("{:0>1$}", self.units.unsigned_abs(), self.scale as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - self.scale as usize);
        format!("{}{whole}.{fraction}", if self.units < 0 { "-" } else { "" })
    }
}

pub(crate) fn fold(sql: &str) -> Cow<'_, str> {
    let tokens = may_fold(sql).then(|| Tokenizer::new(&GenericDialect, sql).tokenize_with_location().ok()).flatten();
    let Some(mut tokens) = tokens else { return sql.into() };
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut lines: Vec<Vec<char>> = sql.split_inclusive('\n').map(|line| line.chars().collect()).collect();
    for run in tokens.split(|token| is_edge(&token.token)) {
        let ([first, .., last], Some(value)) = (run, value(run)) else { continue };
        let (start, end, text) = (first.span.start, last.span.end, value.text());
        let line = lines.get_mut(start.line as usize - 1).filter(|_| start.line == end.line);
        let written = line.and_then(|line| line.get_mut(start.column as usize - 1..end.column as usize - 1));
        if let Some(written) = written.filter(|written| written.len() >= text.len()) {
            written.iter_mut().zip(text.chars().chain(std::iter::repeat(' '))).for_each(|(old, new)| *old = new);
        }
    }
    lines.into_iter().flatten().collect()
}

/// Spares most statements the tokenizer.
fn may_fold(sql: &str) -> bool {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    sql.match_indices(['+', '-', '*']).any(|(at, _)| {
        let (left, right) = (sql[..at].trim_end(), sql[at + 1..].trim_start());
        let left = &left[left.trim_end_matches(is_numeric).len()..];
        let right = &right[..right.len() - right.trim_start_matches(is_numeric).len()];
        !left.is_empty() && !right.is_empty() && (left.contains('.') || right.contains('.'))
    })
}

/// Whether it binds less tightly than a sum does. A name beside an operator spoils the run that it
/// ends, since that then begins or ends with the operator.
fn is_edge(token: &Token) -> bool {
    use Token::{Comma, Eq, Gt, GtEq, LParen, Lt, LtEq, Neq, RParen, SemiColon, Word};
    match token {
        Word(word) => !matches!(word.keyword, Keyword::DIV | Keyword::INTERVAL),
        other => matches!(other, Comma | LParen | RParen | SemiColon | Eq | Neq | Lt | LtEq | Gt | GtEq),
    }
}

/// Of a sum of products of numbers, at least one of which has a fraction.
fn value(run: &[TokenWithSpan]) -> Option<Exact> {
    let (mut sum, mut term) = (Exact { units: 0, scale: 0 }, Exact::of(&run.first()?.token)?);
    for pair in run[1..].chunks(2) {
        let number = Exact::of(&pair.get(1)?.token)?;
        (sum, term) = match pair[0].token {
            Token::Mul => (sum, term.times(number)?),
            Token::Plus => (sum.plus(term)?, number),
            Token::Minus => (sum.plus(term)?, Exact { units: -number.units, ..number }),
            _ => return None,
        };
    }
    sum.plus(term).filter(|sum| sum.scale > 0)
}

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn only_whole_sums_of_written_numbers_are_folded() {
        assert_eq!(fold("é BETWEEN 0.06 - 0.01\nAND 0.06+0.01"), "é BETWEEN 0.05       \nAND 0.07     ");
        assert_eq!(fold("f(0.01-0.06, 1 + 0.1 * 3)"), "f(-0.05    , 1.3        )");
        for kept in ["x - 0.1 + 0.2", "0.1 + 0.2 / 3", "0.1 + 0.2::INT", "2 / 0.1 * 3.0", "'0.1 + 0.2'", "1e3 + 0.1"] {
            assert_eq!(fold(kept), kept);
        }
    }
}
