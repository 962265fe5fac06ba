//! `gleaner sql`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use gleaner_protocol::transport::BatchUse;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{batch, detached, results::Results};
use crate::{
    args::SqlArgs,
    client::{Client, check_size, connect},
    home::Home,
    output::printable,
    process::{Interrupted, stop_signal},
    statements,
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
        (None, None) => session.shell().await,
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

struct Session {
    client: Client,
    results: Results,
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

    async fn shell(&mut self) -> Result<()> {
        eprintln!("End each statement with a semicolon. Ctrl-C cancels one, and Ctrl-D leaves.");
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let mut typed = String::new();
        loop {
            eprint!("{}", if typed.is_empty() { "gleaner> " } else { "     ... " });
            let line = tokio::select! {
                line = lines.next_line() => line?,
                () = stop_signal()? => return Err(Interrupted.into()),
            };
            let Some(line) = line else { return Ok(()) };
            let text = format!("{typed}{line}\n");
            let (whole, rest) = statements::split(&text);
            typed = rest.unwrap_or_default().to_owned();
            for statement in whole {
                if let Err(error) = self.statement(statement).await {
                    eprintln!("error: {}", printable(&format!("{error:#}")));
                }
            }
        }
    }

    async fn statement(&mut self, sql: &str) -> Result<()> {
        self.results.write(self.client.query(sql, self.budget)).await
    }
}
