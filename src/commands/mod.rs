//! One module for each command.

mod admin;
mod agent;
mod coordinator;
mod demo;
mod sql;

use anyhow::Result;

use crate::args::{Command, TokenCommand};

pub(crate) fn run(command: Command) -> Result<()> {
    let network = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = network.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Coordinator(args) => coordinator::run(args).await,
            Command::Token(TokenCommand::Create { role, expires }) => admin::create_token(role, expires).await,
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
