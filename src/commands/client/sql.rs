//! `gleaner sql`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use gleaner_protocol::{QueryEvent, QueryReport, transport::Link};
use gleaner_shared_fs::spool;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{
    args::SqlArgs,
    client::Client,
    home::Home,
    output::{Destination, Format, ResultWriter, printable},
    process::{Interrupted, stop_signal},
    progress::ProgressView,
    statements,
};

pub(super) async fn run(args: SqlArgs) -> Result<()> {
    let format = args.format.or_else(|| Format::of(args.output.as_ref()?)).unwrap_or(Format::Table);
    let to_terminal = args.output.is_none() && io::stdout().is_terminal();
    ensure!(!(format.is_binary() && to_terminal), "that format is binary; name a file with --output");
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
    let destination = Destination::open(args.output.as_deref())?;
    let client = match if args.local { None } else { Home::find()?.identity()? } {
        None => Client::local(&args.data)?,
        Some(_) if !args.data.is_empty() => bail!("--data is for running in this process; add --local"),
        Some(identity) => Client::Remote(Link::open(&identity).await?),
    };
    let mut session = Session { client, format, destination, results: 0, report: QueryReport::default() };
    let ended = match text {
        Some(text) => session.script(text.trim_start_matches('\u{feff}')).await,
        None => session.shell().await,
    };
    session.client.close().await;
    if session.destination.reader_left {
        return Ok(());
    }
    ended?;
    if let Some(path) = &args.report {
        std::fs::write(path, serde_json::to_vec(&session.report)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    session.destination.commit()
}

struct Session {
    client: Client,
    format: Format,
    destination: Destination,
    results: usize,
    report: QueryReport,
}

impl Session {
    /// Stops at the first statement that fails.
    async fn script(&mut self, text: &str) -> Result<()> {
        let (whole, rest) = statements::split(text);
        ensure!(!whole.is_empty() || rest.is_some(), "there is no statement to run");
        for statement in whole.into_iter().chain(rest) {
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
        tokio::select! {
            biased;
            () = stop_signal()? => Err(Interrupted.into()),
            ended = self.follow(sql) => ended,
        }
    }

    async fn follow(&mut self, sql: &str) -> Result<()> {
        let mut events = self.client.query(sql).await?;
        let mut progress = ProgressView::default();
        let (mut destination, mut writer) = (Some(&mut self.destination), None);
        self.report = loop {
            match events.try_next().await?.context("the query ended without an answer")? {
                QueryEvent::Accepted(_) => {}
                QueryEvent::Progress(news) => progress.show(news),
                QueryEvent::Failed(why) => bail!("{why}"),
                QueryEvent::Done(report) => break report,
                QueryEvent::Rows(piece) => {
                    progress.clear();
                    let batch = spool::decode(piece)?;
                    if let Some(destination) = destination.take() {
                        self.results += 1;
                        ensure!(self.results == 1 || !self.format.is_binary(), "a binary file holds only one result");
                        writer = Some(ResultWriter::new(self.format, batch.schema_ref(), destination)?);
                    }
                    writer.as_mut().map(|writer| writer.write(batch)).transpose()?;
                    // Lets Ctrl-C through between pieces.
                    tokio::task::yield_now().await;
                }
            }
        };
        writer.map(ResultWriter::finish).transpose()?;
        Ok(self.destination.flush()?)
    }
}
