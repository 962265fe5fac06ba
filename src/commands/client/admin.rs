//! `token`, `revoke`, `login` and `status`.

use std::{io::Write, time::Duration};

use anyhow::Result;
use gleaner_agent::host_name;
use gleaner_protocol::{
    PoolStatus,
    transport::{Error, Reply, Request, Role, enrol, save_private},
};

use crate::{args::StatusFormat, client::connect, home::Home, output::styled};

async fn ask(request: Request) -> Result<Reply> {
    let link = connect(&Home::find()?).await?;
    let reply = link.ask(&request).await;
    link.close().await;
    Ok(reply?)
}

pub(super) async fn create_token(role: Role, lifetime: Duration) -> Result<()> {
    let Reply::Token(token) = ask(Request::CreateToken { role, lifetime }).await? else {
        return Err(Error::unexpected().into());
    };
    Ok(writeln!(std::io::stdout(), "{token}")?)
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
    let (identity, role) = enrol(&token.parse()?, &name, false).await?;
    save_private(&Home::find()?.login(), &identity)?;
    eprintln!("logged in as {name}, with the {role} role");
    Ok(())
}

pub(super) async fn status(format: StatusFormat) -> Result<()> {
    let Reply::Status(status) = ask(Request::Status).await? else { return Err(Error::unexpected().into()) };
    let text = match format {
        StatusFormat::Json => serde_json::to_string_pretty(&status)?,
        StatusFormat::Table => tables(status),
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn tables(status: PoolStatus) -> String {
    let mut agents = styled(["agent", "state", "threads", "memory", "rate"]);
    for agent in &status.agents {
        let state = match agent.attempts {
            _ if agent.stalled => "not answering",
            0 => "idle",
            _ => "working",
        };
        let rate = format!("{:.2}", agent.rate.0);
        agents.add_row([&agent.name, state, &agent.threads.to_string(), &agent.memory.to_string(), &rate]);
    }
    let mut queries = styled(["query", "client", "seconds", "state"]);
    for query in &status.queries {
        let state = query.waiting.as_deref().unwrap_or("running");
        queries.add_row([&query.id.to_string(), &query.client, &format!("{:.1}", query.seconds), state]);
    }
    let agents = if status.agents.is_empty() { "no agent is connected".to_owned() } else { agents.to_string() };
    let queries = if status.queries.is_empty() { "no query is running".to_owned() } else { queries.to_string() };
    format!("{agents}\n{queries}\nspool: {}", status.spool)
}
