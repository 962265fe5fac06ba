//! `gleaner sql`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use gleaner_protocol::transport::BatchUse;
use tokio::io::AsyncReadExt;

use super::{batch, detached, results::Results, shell};
use crate::{
    args::SqlArgs,
    client::{Client, check_size, connect},
    home::Home,
    statements::{self, Failed},
    sweep::sweep,
};

pub(super) async fn run(args: SqlArgs) -> Result<()> {
    let text = match (&args.file, args.sql) {
        (Some(file), _) => {
            Some(std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?)
        }
        (None, None) if !io::stdin().is_terminal() => {
            let mut text = String::new();
            tokio::io::stdin().read_to_string(&mut text).await.context("cannot read standard input")?;
            Some(text)
        }
        (None, sql) => sql,
    };
    if args.detach {
        let script = script(text.as_deref().unwrap_or_default())?;
        check_size(&script.concat())?;
        return detached::begin(script.into_iter().map(str::to_owned).collect(), args.budget).await;
    }
    let batch = match (&args.sweep, text.as_deref().unwrap_or_default()) {
        (Some(file), text) => Some(sweep(&script(text)?, file)?),
        (None, text) if args.batch || args.rewrite => Some(script(text)?.into_iter().map(str::to_owned).collect()),
        _ => None,
    };
    let results = Results::open(args.result)?;
    let client = match args.local || Home::find()?.identity()?.is_none() {
        true if args.data.is_empty() => Client::local(&[".".into()])?,
        true => Client::local(&args.data)?,
        false if !args.data.is_empty() => bail!("--data is for running in this process; add --local"),
        false => Client::Remote(connect(&Home::find()?).await?),
    };
    let mut session = Session { client, results, budget: args.budget };
    let ended = match (batch, text) {
        (Some(batch), _) if args.rewrite => {
            session.results.write_text(session.client.batch(batch, BatchUse::Rewrite, None)).await
        }
        (Some(statements), _) => batch::run(&session.client, &mut session.results, statements, args.budget).await,
        (None, Some(text)) => session.script(&text).await,
        (None, None) => shell::run(&mut session).await,
    };
    session.client.close().await;
    session.results.end(ended)
}

fn script(text: &str) -> Result<Vec<&str>> {
    let (mut whole, rest) = statements::split(text.trim_start_matches('\u{feff}'));
    whole.extend(rest);
    ensure!(!whole.is_empty(), "there is no statement to run");
    Ok(whole)
}

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) results: Results,
    budget: Option<f64>,
}

impl Session {
    /// Stops at the first statement that fails.
    async fn script(&mut self, text: &str) -> Result<()> {
        for statement in script(text)? {
            self.statement(statement).await?;
        }
        Ok(())
    }

    pub(super) async fn statement(&mut self, sql: &str) -> Result<()> {
        self.results.write(self.client.query(sql, self.budget)).await.map_err(|error| Failed::mark(error, sql))
    }
}
