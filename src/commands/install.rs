//! `install` and `uninstall`, of an agent and of a coordinator.

use std::{
    io::{self, Write},
    path::{PathBuf, absolute},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use gleaner_agent::{
    Contact, Status,
    control::{self, Order},
    policy::Reason,
    system::service::{Daemon, Service},
};
use gleaner_protocol::transport::{Error, Link, Reply, Request, Role, Token, load_private};
use tokio::time::{sleep, timeout};
use toml::{Table, Value};

use super::agent::steer;
use crate::{
    args::{AgentArgs, CoordinatorArgs, Given, Whose, split_mount},
    home::Home,
};

const PATIENCE: Duration = Duration::from_secs(20);
const TOKEN_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

fn service(daemon: Daemon, whose: &Whose) -> Result<Service> {
    let service = if whose.user { Service::of_user(daemon) } else { Service::own(daemon) };
    service.context("this account has no systemd session (XDG_RUNTIME_DIR is not set); log in to it, or use sudo")
}

pub(super) async fn agent(whose: &Whose, given: &Given<AgentArgs>) -> Result<()> {
    let service = service(Daemon::Agent, whose)?;
    let mut settings = anchored(given.gather(Daemon::Agent, &service.settings())?)?;
    match Given::<AgentArgs>::parse(&settings)?.join {
        Some(token) => _ = settings.insert("join".into(), Token::read(&token)?.reveal().into()),
        None => ensure!(service.home.exists(), "a first install needs a token: give --join"),
    }
    service.install(&settings.to_string(), &[])?;
    let status = started(&service, async || {
        let status = control::ask(&service.control_socket(), Order::Status).await.ok()??;
        let starting = status.contact == Contact::Connecting || status.resting == Some(Reason::Starting.to_string());
        (!starting || status.failure.is_some()).then_some(status)
    });
    match status.await? {
        Status { failure: Some(why), .. } | Status { contact: Contact::Failed { why, passing: false }, .. } => {
            bail!("the agent is installed, but cannot work: {why}")
        }
        status => steer::print(&status),
    }
}

pub(super) async fn coordinator(whose: &Whose, given: &Given<CoordinatorArgs>) -> Result<()> {
    let service = service(Daemon::Coordinator, whose)?;
    let settings = anchored(given.gather(Daemon::Coordinator, &service.settings())?)?;
    let CoordinatorArgs { workspace, spool, .. } = Given::parse(&settings)?;
    let writable: Vec<PathBuf> = workspace.into_iter().chain(spool).filter(|place| place.is_absolute()).collect();
    service.install(&settings.to_string(), &writable)?;
    let identity = Home(service.home.clone()).own_identity();
    let link = started(&service, async || Link::open(&load_private(&identity).ok()??).await.ok()).await?;
    let reply = link.ask(&Request::CreateToken { role: Role::Agent, lifetime: TOKEN_LIFE }).await;
    link.close().await;
    let Reply::Token(token) = reply? else { return Err(Error::unexpected().into()) };
    eprintln!("The coordinator is running. For 7 days, this line joins a machine to its pool:");
    Ok(writeln!(io::stdout(), "echo {token} | sudo gleaner agent install --join -")?)
}

pub(super) fn remove(daemon: Daemon, whose: &Whose, purge: bool) -> Result<()> {
    let service = service(daemon, whose)?;
    service.uninstall(!purge)?;
    if !purge {
        eprintln!("The pool's identity, catalog and tables stay in {}; --purge deletes them.", service.home.display());
    }
    Ok(())
}

async fn started<T>(service: &Service, check: impl AsyncFn() -> Option<T>) -> Result<T> {
    let polling = async {
        loop {
            sleep(Duration::from_millis(100)).await;
            if let Some(found) = check().await {
                return found;
            }
        }
    };
    let found = timeout(PATIENCE, polling).await.ok();
    found.with_context(|| format!("the service is installed, but has not started; `{}` says why", service.journal()))
}

/// A service starts in another folder, so its paths must be absolute.
fn anchored(mut settings: Table) -> Result<Table> {
    for (key, value) in &mut settings {
        let values = match value {
            Value::Array(values) => values,
            value => std::slice::from_mut(value),
        };
        for value in values {
            let Value::String(text) = value else { continue };
            let path = match key.as_str() {
                "data" | "workspace" | "spool" | "terminals" | "tls-certificate" | "tls-key" => text.as_str(),
                "allow-python" if text.contains('/') => text,
                "export" => text.split_once('=').map_or("", |(_, path)| path),
                "mount" => split_mount(text).1,
                _ => continue,
            };
            if !path.is_empty() && !path.contains("://") {
                *text = format!("{}{}", &text[..text.len() - path.len()], absolute(path)?.display());
            }
        }
    }
    Ok(settings)
}
