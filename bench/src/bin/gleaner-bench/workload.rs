//! Queries, and the independent answers that they are checked against.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use gleaner_bench::tpch;
use gleaner_protocol::transport::Fingerprint;

use crate::{
    Places, data,
    engine::{Engine, Rival},
    scenario::{Case, EngineName},
};

pub(crate) type Rows = Vec<Vec<String>>;

pub(crate) struct Query {
    pub(crate) name: String,
    pub(crate) sql: String,
}

pub(crate) fn read(suite: &Path, names: &[String]) -> Result<Vec<Query>> {
    let mut queries = Vec::new();
    for name in names {
        if name == "tpch" {
            for number in 1..=22 {
                queries.push(Query { name: format!("q{number}"), sql: tpch::query(number)? });
            }
        } else {
            let path = suite.join(format!("queries/{name}.sql"));
            let sql = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            queries.push(Query { name: name.clone(), sql });
        }
    }
    Ok(queries)
}

/// DuckDB's answer to each query, kept beside the data.
pub(crate) fn answers(places: &Places, scale: f64, queries: &[Query]) -> Result<Vec<Rows>> {
    let folder = places.data.join("answers");
    fs::create_dir_all(&folder)?;
    let mut duckdb = None;
    let answer = |query: &Query| {
        let path = folder.join(format!("sf{scale}-{}.json", Fingerprint::of(query.sql.as_bytes()).short()));
        if let Some(rows) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(rows);
        }
        let duckdb = match &mut duckdb {
            Some(duckdb) => duckdb,
            none => {
                let case = Case { agents: vec![std::thread::available_parallelism()?.get() as f64], ..Case::default() };
                none.insert(Rival::start(places, EngineName::Duckdb, &case, &data::prepare(places, scale, false)?)?)
            }
        };
        let reply = duckdb.begin(&query.sql)?.recv_timeout(Duration::from_secs(3600))?;
        let rows = reply.rows.map_err(|why| anyhow!("DuckDB cannot answer {}: {why}", query.name))?;
        fs::write(path, serde_json::to_vec(&rows)?)?;
        Ok(rows)
    };
    queries.iter().map(answer).collect()
}

/// Rows must come in the same order.
pub(crate) fn compare(found: &Rows, expected: &Rows) -> Result<()> {
    ensure!(found.len() == expected.len(), "{} rows, not {}", found.len(), expected.len());
    let agree = |(found, expected): (&String, &String)| match (found.parse::<f64>(), expected.parse::<f64>()) {
        _ if found == expected => true,
        // Engines cut a quotient of decimals at six places, and a double keeps about 15 digits.
        (Ok(found), Ok(expected)) => (found - expected).abs() <= 2e-6 + 1e-13 * expected.abs(),
        _ => false,
    };
    for (found, expected) in found.iter().zip(expected) {
        ensure!(found.len() == expected.len() && found.iter().zip(expected).all(agree), "{found:?}, not {expected:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let rows = |text: &str| text.lines().map(|row| row.split(',').map(str::to_owned).collect()).collect::<Rows>();
        let expected = rows("a,0.33333333\nb,436000000000.25");
        assert!(compare(&rows("a,0.333333\nb,436000000000.2500"), &expected).is_ok());
        for wrong in ["a,0.333333", "a,0.3333\nb,436000000000.25", "a,0.333333\nb,436000000001.25", "a\nb"] {
            assert!(compare(&rows(wrong), &expected).is_err(), "{wrong}");
        }
    }
}
