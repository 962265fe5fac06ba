//! One module for each command.

mod admin;
mod agent;
mod coordinator;
mod demo;
mod sql;

use anyhow::Result;
use gleaner_protocol::transport::Request;
use tokio::runtime::Builder;

use crate::args::{Command, TokenCommand};

pub(crate) fn run(command: Command) -> Result<()> {
    // A client's own thread may wait for ever on whoever reads its output, so the network gets another.
    let mut builder =
        if matches!(command, Command::Sql(_)) { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let network = builder.worker_threads(1).enable_all().build()?;
    let ended = network.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Coordinator(args) => coordinator::run(args).await,
            Command::Token(TokenCommand::Create { role, expires }) => admin::create_token(role, expires).await,
            Command::Token(TokenCommand::List) => admin::list_tokens().await,
            Command::Token(TokenCommand::Revoke { id }) => admin::revoke(Request::RevokeToken(id)).await,
            Command::Revoke { name } => admin::revoke(Request::Revoke(name)).await,
            Command::Agent(args) => agent::run(args).await,
            Command::Login { token } => admin::login(&token).await,
            Command::Sql(args) => sql::run(args).await,
            Command::Status { format } => admin::status(format).await,
        }
    });
    // A read of standard input or a name's look-up may still be blocking a thread.
    network.shutdown_background();
    ended
}
