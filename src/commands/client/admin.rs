//! `token`, `revoke`, `login` and `certificate`.

use std::{
    io::{IsTerminal, Write},
    time::Duration,
};

use anyhow::Result;
use gleaner_agent::host_name;
use gleaner_protocol::transport::{Error, Reply, Request, Role, Token, enrol, save_private};

use crate::{client::ask, home::Home, output::styled};

/// Tells a person at a terminal how to use a token. It goes through a pipe from the shell's own
/// `echo`, since `ps` shows a command's arguments to everyone and `sudo` logs them.
pub(crate) fn show_join_line(role: Role, token: &str, lifetime: Duration) {
    let command = if role == Role::Agent { "sudo gleaner agent install --join -" } else { "gleaner login -" };
    let lifetime = humantime::format_duration(lifetime);
    eprintln!("\nTo add a machine as {role}, run this on it within {lifetime}:\n\n  echo {token} | {command}\n");
}

pub(super) async fn create_token(role: Role, lifetime: Duration) -> Result<()> {
    let Reply::Token(token) = ask(Request::CreateToken { role, lifetime }).await? else {
        return Err(Error::unexpected().into());
    };
    writeln!(std::io::stdout(), "{token}")?;
    // A token that is sent to a file is not shown as well.
    if std::io::stdout().is_terminal() && std::io::stderr().is_terminal() {
        show_join_line(role, &token, lifetime);
    }
    Ok(())
}

pub(super) async fn list_tokens() -> Result<()> {
    let Reply::Tokens(tokens) = ask(Request::ListTokens).await? else { return Err(Error::unexpected().into()) };
    let mut table = styled(["id", "role", "state", "machines"]);
    for token in tokens {
        let state = match token.left {
            _ if token.revoked => "revoked".to_owned(),
            Duration::ZERO => "expired".to_owned(),
            left => format!("expires in {}", humantime::format_duration(left)),
        };
        table.add_row([token.id.to_string(), token.role.to_string(), state, token.machines.to_string()]);
    }
    Ok(writeln!(std::io::stdout(), "{table}")?)
}

pub(super) async fn revoke(request: Request) -> Result<()> {
    let Reply::Revoked(machines) = ask(request).await? else { return Err(Error::unexpected().into()) };
    eprintln!("revoked, with {machines} machine(s)");
    Ok(())
}

pub(super) async fn login(token: &str) -> Result<()> {
    let user = std::env::var("USER").map_or(String::new(), |user| format!("{user}@"));
    let name: String = format!("{user}{}", host_name()).chars().take(64).collect();
    let (identity, role) = enrol(&Token::read(token)?, &name, false).await?;
    save_private(&Home::find()?.login(), &identity)?;
    eprintln!("logged in as {name}, with the {role} role");
    Ok(())
}

pub(super) async fn certificate() -> Result<()> {
    let Reply::Certificate(pem) = ask(Request::Certificate).await? else { return Err(Error::unexpected().into()) };
    Ok(write!(std::io::stdout(), "{pem}")?)
}
