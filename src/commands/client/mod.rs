//! The commands that ask something of a coordinator.

mod admin;
mod sql;

use anyhow::Result;
use gleaner_protocol::transport::Request;

use crate::args::{ClientCommand, TokenCommand};

pub(super) async fn run(command: ClientCommand) -> Result<()> {
    match command {
        ClientCommand::Token(TokenCommand::Create { role, expires }) => admin::create_token(role, expires).await,
        ClientCommand::Token(TokenCommand::List) => admin::list_tokens().await,
        ClientCommand::Token(TokenCommand::Revoke { id }) => admin::revoke(Request::RevokeToken(id)).await,
        ClientCommand::Revoke { name } => admin::revoke(Request::Revoke(name)).await,
        ClientCommand::Login { token } => admin::login(&token).await,
        ClientCommand::Sql(args) => sql::run(args).await,
        ClientCommand::Status { format } => admin::status(format).await,
    }
}
