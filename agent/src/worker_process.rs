//! On a desktop, units run in a process of their own. Ending it is the one sure way to free the
//! cores, memory and GPU at once, whatever a unit is in the middle of.
//!
//! Its standard input is a socket. The supervisor sends the shift, and later a line that ends it.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{FutureExt, future::LocalBoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
    process::Command,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use crate::{
    Board, Condition, Desktop, lines,
    system::{Family, ShortPath, own_program, step_back},
};

/// How long the worker has to hand its units back.
const GOODBYE: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
#[error("the worker process was killed or crashed")]
pub struct Crashed;

#[derive(Serialize, Deserialize)]
enum News {
    Began(Family),
    Changed(Condition),
    Ended(Result<(), String>),
}

/// Where workers come from.
pub enum Source<'a> {
    /// This program is run with these arguments.
    Child(&'a [&'a str]),
    /// systemd starts one, in a control group of its own, for each connection to this socket.
    Service(&'a Path),
}

impl Source<'_> {
    async fn start(&self) -> io::Result<UnixStream> {
        match *self {
            Self::Service(socket) => UnixStream::connect(&ShortPath::to(socket)?).await,
            Self::Child(arguments) => {
                let (ours, theirs) = UnixStream::pair()?;
                let mut command = Command::new(own_program());
                // Settings may hold secrets, and reach the worker through the socket alone.
                let settings = std::env::vars_os().map(|(name, _)| name);
                for name in settings.filter(|name| name.as_encoded_bytes().starts_with(b"GLEANER_")) {
                    if name != "GLEANER_LOG" {
                        command.env_remove(name);
                    }
                }
                command.arg0("gleaner").args(arguments).stdin(OwnedFd::from(theirs.into_std()?)).spawn()?;
                Ok(ours)
            }
        }
    }
}

/// Has a worker carry out `orders` until `end`, and leaves nothing of it.
pub async fn employ(
    source: &Source<'_>,
    orders: &impl Serialize,
    (board, desktop): (&Board, &Desktop),
    end: impl Future<Output = ()>,
) -> Result<()> {
    // Ctrl-Z would stop the watch and leave the worker running.
    _ = signal(SignalKind::from_raw(libc::SIGTSTP))?;
    let (reader, mut writer) = source.start().await.context("cannot start a worker process")?.into_split();
    let mut news = BufReader::new(reader).lines();
    lines::send(&mut writer, orders).await.map_err(|_| Crashed)?;
    let mut listen = async || loop {
        match lines::receive(&mut news).await.map_err(|_| Crashed)? {
            News::Began(family) => _ = desktop.set_worker(Some(family)),
            News::Changed(now) => board.update(|condition| *condition = now),
            News::Ended(ended) => return ended.map_err(anyhow::Error::msg),
        }
    };
    let ended = tokio::select! {
        ended = listen() => Some(ended),
        () = end => None,
    };
    if ended.is_none() {
        _ = lines::send(&mut writer, &()).await;
        _ = timeout(GOODBYE, listen()).await;
    }
    if let Some(family) = desktop.set_worker(None) {
        family.end();
    }
    ended.unwrap_or(Ok(()))
}

/// The worker's side. It must be called before any thread is started.
pub async fn serve<T: DeserializeOwned>(
    work: impl AsyncFnOnce(T, &Board, LocalBoxFuture<'_, ()>) -> Result<()>,
) -> Result<()> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().context("only an agent starts its worker")?;
    socket.set_nonblocking(true)?;
    let (reader, mut writer) = UnixStream::from_std(socket)?.into_split();
    let (mut orders, board) = (BufReader::new(reader).lines(), Board::default());
    let family = Family::found()?;
    lines::send(&mut writer, &News::Began(family)).await?;
    let mut changes = board.0.subscribe();
    let working = async {
        step_back().context("cannot take idle priority")?;
        work(lines::receive(&mut orders).await?, &board, orders.next_line().map(drop).boxed_local()).await
    };
    let telling = async {
        while changes.changed().await.is_ok() {
            let now = changes.borrow_and_update().clone();
            _ = lines::send(&mut writer, &News::Changed(now)).await;
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = working => ended.map_err(|error| format!("{error:#}")),
        never = telling => never,
    };
    let last = board.0.borrow().clone();
    for news in [News::Changed(last), News::Ended(ended)] {
        _ = lines::send(&mut writer, &news).await;
    }
    // At idle priority, exiting could take long. The supervisor frees the memory sooner, if it lives.
    while let Ok(Some(_)) = orders.next_line().await {}
    family.end();
    Ok(())
}
