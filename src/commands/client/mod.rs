//! The commands that ask something of a coordinator.

mod admin;
mod batch;
mod detached;
mod history;
mod put;
mod results;
mod shell;
mod sql;
mod status;

use anyhow::Result;
use gleaner_protocol::{QueryId, transport::Request};

pub(super) use self::admin::show_join_line;
use crate::{
    args::{ClientCommand, TokenCommand},
    client::ask,
};

pub(super) async fn run(command: ClientCommand) -> Result<()> {
    match command {
        ClientCommand::Token(TokenCommand::Create { role, expires }) => admin::create_token(role, expires).await,
        ClientCommand::Token(TokenCommand::List) => admin::list_tokens().await,
        ClientCommand::Token(TokenCommand::Revoke { id }) => admin::revoke(Request::RevokeToken(id)).await,
        ClientCommand::Revoke { name } => admin::revoke(Request::Revoke(name)).await,
        ClientCommand::Login { token } => admin::login(&token).await,
        ClientCommand::Certificate => admin::certificate().await,
        ClientCommand::Sql(args) => sql::run(args).await,
        ClientCommand::Status { format } => status::run(format).await,
        ClientCommand::History { last, format } => history::run(last, format).await,
        ClientCommand::Follow { query } => detached::follow(QueryId(query)).await,
        ClientCommand::Fetch { query, result } => detached::fetch(QueryId(query), result).await,
        ClientCommand::Cancel { query } => detached::cancel(QueryId(query)).await,
        ClientCommand::Discard { query } => ask(Request::Discard(QueryId(query))).await.map(drop),
        ClientCommand::Put { file, name, overwrite } => put::run(&file, name, overwrite).await,
    }
}
