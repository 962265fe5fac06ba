//! `gleaner history`.

use std::{
    io::Write,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::Result;
use gleaner_protocol::transport::{Error, QueryRecord, Reply, Request};

use crate::{
    args::StatusFormat,
    client::ask,
    output::{printable, styled},
};

const MOST_CHARACTERS: usize = 48;

pub(super) async fn run(last: u32, format: StatusFormat) -> Result<()> {
    let Reply::History(mut records) = ask(Request::History(last)).await? else {
        return Err(Error::unexpected().into());
    };
    records.reverse();
    let text = match format {
        StatusFormat::Json => serde_json::to_string_pretty(&records)?,
        StatusFormat::Table => table(&records),
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn table(records: &[QueryRecord]) -> String {
    let mut table = styled(["query", "client", "began", "seconds", "state", "kept", "sql"]);
    for record in records {
        let state = record.state.name();
        table.add_row([
            record.id.to_string(),
            printable(&record.client).into_owned(),
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(record.began as u64)).to_string(),
            record.seconds.map_or(String::new(), |seconds| format!("{seconds:.2}")),
            if record.detached { format!("{state}, detached") } else { state.to_owned() },
            record.kept.map_or(String::new(), |size| size.to_string()),
            brief(&record.sql),
        ]);
    }
    table.to_string()
}

fn brief(sql: &str) -> String {
    let line = sql.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown: String = line.chars().take(MOST_CHARACTERS).collect();
    format!("{}{}", printable(&shown), if shown.len() < line.len() { "…" } else { "" })
}
