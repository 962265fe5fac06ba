//! `gleaner sql --batch`.

use anyhow::Result;
use gleaner_protocol::transport::{BatchUse, MOST_SQL_BYTES};

use super::results::Results;
use crate::client::Client;

/// What a request spends on a statement beyond its text.
const STATEMENT_BYTES: usize = 16;

/// Stops at the first statement that fails.
pub(super) async fn run(
    client: &Client,
    results: &mut Results,
    statements: Vec<String>,
    budget: Option<f64>,
) -> Result<()> {
    let explained: Option<Vec<_>> = statements.iter().map(|sql| after_word(sql, "explain")).collect();
    if let Some(explained) = explained.filter(|explained| explained.len() > 1) {
        let analyzed: Option<Vec<_>> = explained.iter().map(|sql| after_word(sql, "analyze")).collect();
        let (queries, wanted) = analyzed.map_or((explained, BatchUse::Explain), |queries| (queries, BatchUse::Analyze));
        return results.write(client.batch(queries.into_iter().map(str::to_owned).collect(), wanted, budget)).await;
    }
    let mut statements = statements.into_iter().peekable();
    while let Some(first) = statements.next() {
        let (mut bytes, mut part) = (first.len(), vec![first]);
        part.extend(std::iter::from_fn(|| {
            statements.next_if(|sql| {
                bytes += sql.len() + STATEMENT_BYTES;
                bytes <= MOST_SQL_BYTES
            })
        }));
        results.write_batch(part.len(), client.batch(part, BatchUse::Run, budget)).await?;
    }
    Ok(())
}

fn after_word<'a>(sql: &'a str, word: &str) -> Option<&'a str> {
    let mut sql = sql.trim_start();
    while sql.starts_with("--") {
        sql = sql.split_once('\n')?.1.trim_start();
    }
    sql.split_once(char::is_whitespace).filter(|(first, _)| first.eq_ignore_ascii_case(word)).map(|(_, rest)| rest)
}
