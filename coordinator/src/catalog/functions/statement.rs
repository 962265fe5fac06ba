//! Parses the statements about functions and types, which DataFusion's grammar lacks.

use datafusion::sql::{
    planner::IdentNormalizer,
    sqlparser::{
        ast::{DataType, Expr, StructBracketKind, StructField},
        dialect::GenericDialect,
        keywords::Keyword::*,
        parser::{Parser, ParserError},
        tokenizer::Token,
    },
};

pub(super) enum Statement {
    Show,
    Change(Change),
}

pub(super) enum Change {
    CreateFunction(Box<Create>),
    CreateType { name: String, replace: bool, kind: DataType },
    DropFunction { name: String, if_exists: bool },
    DropType { name: String, if_exists: bool },
}

pub(super) struct Create {
    pub(super) name: String,
    pub(super) replace: bool,
    pub(super) is_aggregate: bool,
    pub(super) parameters: Vec<(Option<String>, DataType)>,
    pub(super) returns: DataType,
    pub(super) state: Option<DataType>,
    pub(super) language: String,
    pub(super) options: Vec<(String, Expr)>,
    pub(super) body: String,
}

type Result<T> = std::result::Result<T, ParserError>;

/// `None` for any other statement.
pub(super) fn parse(sql: &str) -> Result<Option<Statement>> {
    let Ok(mut parser) = Parser::new(&GenericDialect).try_with_sql(sql) else { return Ok(None) };
    let parser = &mut parser;
    let change = match parser.parse_one_of_keywords(&[CREATE, DROP, SHOW]) {
        Some(CREATE) => {
            let (replace, is_aggregate) = (parser.parse_keywords(&[OR, REPLACE]), parser.parse_keyword(AGGREGATE));
            match parser.parse_one_of_keywords(&[FUNCTION, TYPE]) {
                Some(FUNCTION) => Change::CreateFunction(Box::new(function(parser, replace, is_aggregate)?)),
                Some(_) if !is_aggregate => {
                    Change::CreateType { name: name(parser)?, replace, kind: named_type(parser)? }
                }
                _ => return Ok(None),
            }
        }
        Some(DROP) => {
            let Some(kind) = parser.parse_one_of_keywords(&[FUNCTION, TYPE]) else { return Ok(None) };
            let (if_exists, name) = (parser.parse_keywords(&[IF, EXISTS]), name(parser)?);
            // A name has one function, so its parameters add nothing.
            parser.maybe_parse(parameters)?;
            if kind == TYPE { Change::DropType { name, if_exists } } else { Change::DropFunction { name, if_exists } }
        }
        Some(_) if parser.parse_keyword(FUNCTIONS) => return end(parser, Statement::Show),
        _ => return Ok(None),
    };
    end(parser, Statement::Change(change))
}

fn end(parser: &mut Parser, statement: Statement) -> Result<Option<Statement>> {
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF).map(|_| Some(statement))
}

fn name(parser: &mut Parser) -> Result<String> {
    Ok(IdentNormalizer::default().normalize(parser.parse_identifier()?))
}

fn list<T>(parser: &mut Parser, item: impl FnMut(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated0(item, Token::RParen)?;
    parser.expect_token(&Token::RParen).map(|_| items)
}

fn parameters(parser: &mut Parser) -> Result<Vec<(Option<String>, DataType)>> {
    let unnamed = |parser: &mut Parser| match (parser.parse_data_type()?, parser.peek_token()) {
        (kind, next) if matches!(next.token, Token::Comma | Token::RParen) => Ok(kind),
        (_, next) => parser.expected("a comma", next),
    };
    list(parser, |parser| match parser.maybe_parse(unnamed)? {
        Some(kind) => Ok((None, kind)),
        None => Ok((Some(name(parser)?), parser.parse_data_type()?)),
    })
}

fn named_type(parser: &mut Parser) -> Result<DataType> {
    parser.expect_keyword(AS)?;
    if parser.peek_token().token != Token::LParen {
        return parser.parse_data_type();
    }
    let field = |parser: &mut Parser| {
        let field_name = Some(parser.parse_identifier()?);
        Ok(StructField { field_name, field_type: parser.parse_data_type()?, options: None })
    };
    Ok(DataType::Struct(list(parser, field)?, StructBracketKind::AngleBrackets))
}

fn function(parser: &mut Parser, replace: bool, is_aggregate: bool) -> Result<Create> {
    let (called, parameters) = (name(parser)?, parameters(parser)?);
    parser.expect_keyword(RETURNS)?;
    let returns = parser.parse_data_type()?;
    let (mut state, mut language, mut options, mut body) = (None, None, None, None);
    // The clauses come in any order, each once.
    loop {
        let next = parser.peek_token();
        let Token::Word(word) = &next.token else { break };
        parser.advance_token();
        match word.keyword {
            _ if word.value.eq_ignore_ascii_case("state") && state.is_none() => state = Some(parser.parse_data_type()?),
            LANGUAGE if language.is_none() => language = Some(parser.parse_identifier()?.value.to_lowercase()),
            WITH if options.is_none() => options = Some(list(parser, option)?),
            AS if body.is_none() => body = Some(text(parser)?),
            RETURN if body.is_none() => body = Some(parser.parse_expr()?.to_string()),
            _ => return parser.expected("one each of STATE, LANGUAGE, WITH and AS", next),
        }
    }
    let Some(body) = body else { return parser.expected("AS", parser.peek_token()) };
    let (language, options) = (language.unwrap_or_else(|| "sql".into()), options.unwrap_or_default());
    Ok(Create { name: called, replace, is_aggregate, parameters, returns, state, language, options, body })
}

fn option(parser: &mut Parser) -> Result<(String, Expr)> {
    let name = name(parser)?;
    parser.expect_token(&Token::Eq)?;
    Ok((name, parser.parse_prefix()?))
}

fn text(parser: &mut Parser) -> Result<String> {
    let next = parser.next_token();
    match next.token {
        Token::DollarQuotedString(text) => Ok(text.value),
        Token::SingleQuotedString(text) => Ok(text),
        _ => parser.expected("text in '' or $$", next),
    }
}
