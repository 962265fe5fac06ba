//! Answers the requests of one connection, each as its peer's role allows.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt};
use gleaner_protocol::{
    AgentProfile, AttemptId, ClientId, CodeHash, Exchange, Failure, FileVersion, FromAgent, Piece, PieceRange,
    QueryEvent,
    transport::{self, Fingerprint, MOST_SQL_BYTES, Receiver, Reply, Request, Role, Sender, Token, UploadPart},
};
use quinn::{Connection, ConnectionError};

use super::{AgentLink, Asker, listener::Shared};
use crate::store::{self, Peer};

const MOST_STRANGER_BYTES: usize = 4096;
const MOST_NAME_CHARACTERS: usize = 64;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Spool(#[from] Failure),
}

type Result<T = ()> = std::result::Result<T, Error>;

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Refused(why.into()))
}

pub(super) struct Session {
    shared: Arc<Shared>,
    connection: Connection,
    peer: Option<Peer>,
    link: OnceLock<Arc<AgentLink>>,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>, connection: Connection, peer: Option<Peer>) -> Self {
        Self { shared, connection, peer, link: OnceLock::new() }
    }

    pub(super) async fn serve(self: Arc<Self>, mut sender: Sender, mut receiver: Receiver) {
        match self.answer(&mut sender, &mut receiver).await {
            Ok(()) | Err(Error::Transport(transport::Error::Lost(_))) => {}
            Err(refusal) => {
                tracing::debug!(from = %self.connection.remote_address(), %refusal, "refused a request");
                _ = sender.send(&Reply::Refused(refusal.to_string())).await;
            }
        }
    }

    async fn answer(&self, sender: &mut Sender, receiver: &mut Receiver) -> Result {
        let limit = MOST_STRANGER_BYTES + if self.peer.is_some() { MOST_SQL_BYTES } else { 0 };
        let (request, peer) = match (receiver.first(limit).await?, &self.peer) {
            (Request::Enrol { secret, name, as_agent, public_key }, _) => {
                return Ok(sender.send(&self.enrol(&secret, &name, as_agent, &public_key)?).await?);
            }
            (_, None) => return refuse("this identity is not known; enrol with a token"),
            (_, Some(peer)) if peer.revoked => return refuse("this machine has been revoked"),
            (request, Some(peer)) => (request, peer),
        };
        match (request, peer.role, self.link.get()) {
            (Request::Work(profile), Role::Agent, None) => self.work(peer, profile, sender, receiver).await,
            (Request::Fetch(range), _, Some(link)) => fetch(link, range, sender).await,
            (Request::Relay(file, ranges), _, Some(link)) => relay(link, file, ranges, sender).await,
            (Request::Code(hash), _, Some(link)) => code(link, hash, sender).await,
            (Request::Upload(attempt), _, Some(link)) => upload(link, attempt, receiver).await,
            (Request::Sql(sql), Role::Client | Role::Admin, _) => self.query(peer, sql, sender).await,
            (Request::Status, Role::Client | Role::Admin, _) => {
                Ok(sender.send(&Reply::Status(self.shared.engine.status())).await?)
            }
            (Request::CreateToken { role, lifetime }, Role::Admin, _) => {
                Ok(sender.send(&self.create_token(role, lifetime)?).await?)
            }
            (Request::ListTokens, Role::Admin, _) => {
                Ok(sender.send(&Reply::Tokens(self.shared.store.tokens(None)?)).await?)
            }
            (Request::RevokeToken(id), Role::Admin, _) => Ok(sender.send(&self.revoke(Some(id), None)?).await?),
            (Request::Revoke(name), Role::Admin, _) => Ok(sender.send(&self.revoke(None, Some(&name))?).await?),
            (_, role, _) => refuse(format!("the {role} role does not allow that")),
        }
    }

    fn create_token(&self, role: Role, lifetime: Duration) -> Result<Reply> {
        let token = Token::new(self.shared.addresses.clone(), self.shared.authority.fingerprint())?;
        self.shared.store.add_token(Fingerprint::of(&token.secret), role, lifetime)?;
        Ok(Reply::Token(token.reveal()))
    }

    fn revoke(&self, token: Option<i64>, name: Option<&str>) -> Result<Reply> {
        let Some(machines) = self.shared.store.revoke(token, name)? else {
            return refuse(if name.is_some() { "no machine has that name" } else { "no token has that id" });
        };
        self.shared.disconnect(&machines, Some(&self.connection), "this machine has been revoked");
        tracing::info!(token, name, machines = machines.len(), "revoked");
        Ok(Reply::Revoked(machines.len() as u32))
    }

    fn enrol(&self, secret: &[u8], name: &str, as_agent: bool, public_key: &[u8]) -> Result<Reply> {
        let Some(token) = self.shared.store.tokens(Some(Fingerprint::of(secret)))?.pop() else {
            return refuse("this token is not known");
        };
        if token.revoked || token.left.is_zero() {
            return refuse(if token.revoked { "this token has been revoked" } else { "this token has expired" });
        }
        if as_agent != (token.role == Role::Agent) {
            let usable = if as_agent { "gleaner login" } else { "gleaner agent --join" };
            return refuse(format!("this token has the {} role, and is for `{usable}`", token.role));
        }
        if !(1..=MOST_NAME_CHARACTERS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return refuse(format!("a name has 1 to {MOST_NAME_CHARACTERS} printable characters"));
        }
        let (certificate, fingerprint) = self.shared.authority.admit(public_key)?;
        self.shared.store.add_peer(fingerprint, name, token.role, Some(token.id))?;
        tracing::info!(name, role = %token.role, "enrolled");
        Ok(Reply::Enrolled { certificate, role: token.role })
    }

    async fn work(&self, peer: &Peer, profile: AgentProfile, sender: &mut Sender, receiver: &mut Receiver) -> Result {
        if profile.threads == 0 || !profile.rate.0.is_normal() || profile.rate.0 < 0.0 {
            return refuse("an agent needs a thread and a rate");
        }
        // An agent that restarts after a crash is back before its old connection times out.
        self.shared.disconnect(&[peer.id], Some(&self.connection), "this agent has connected again");
        tracing::info!(name = peer.name, threads = profile.threads, rate = profile.rate.0, "an agent joined");
        let mut attached = self.shared.engine.attach(AgentProfile { name: peer.name.clone(), ..profile });
        let link = self.link.get_or_init(|| attached.link.clone());
        sender.prioritise();
        let telling = async {
            sender.send(&Reply::Ready).await?;
            let mut orders = attached.orders();
            while let Some(order) = orders.next().await {
                sender.send(&order).await?;
            }
            Ok(())
        };
        let hearing = async {
            loop {
                link.tell(receiver.receive::<FromAgent>().await?);
            }
        };
        let _: transport::Result<()> = tokio::select! { ended = telling => ended, ended = hearing => ended };
        attached.orderly = matches!(self.connection.close_reason(), None | Some(ConnectionError::ApplicationClosed(_)));
        tracing::info!(
            name = peer.name,
            why = self.connection.close_reason().map(|why| why.to_string()),
            "an agent left"
        );
        Ok(())
    }

    async fn query(&self, peer: &Peer, sql: String, sender: &mut Sender) -> Result {
        let (client, name, is_admin) = (ClientId(peer.id as u64), peer.name.clone(), peer.role == Role::Admin);
        let asker = Asker { client, name, is_admin, budget: None };
        let mut events = self.shared.engine.query(sql, asker).take_until(Box::pin(sender.abandoned()));
        while let Some(event) = events.next().await {
            match event {
                QueryEvent::Accepted(id) => sender.send(&Reply::Accepted(id)).await?,
                QueryEvent::Progress(progress) => sender.send(&Reply::Progress(progress)).await?,
                QueryEvent::Done(report) => sender.send(&Reply::Done(report)).await?,
                QueryEvent::Failed(why) => sender.send(&Reply::Failed(why)).await?,
                QueryEvent::Rows(rows) => {
                    sender.send(&Reply::Rows).await?;
                    sender.send_bytes(rows).await?;
                }
            }
        }
        Ok(())
    }
}

async fn fetch(link: &AgentLink, range: PieceRange, sender: &mut Sender) -> Result {
    let mut pieces = link.fetch(range).await?;
    sender.send(&Reply::Ready).await?;
    while let Some(piece) = pieces.try_next().await? {
        sender.send_bytes(piece).await?;
    }
    Ok(())
}

async fn code(link: &AgentLink, hash: CodeHash, sender: &mut Sender) -> Result {
    let mut parts = link.code(hash).await?.try_filter(|part| std::future::ready(!part.is_empty()));
    sender.send(&Reply::Ready).await?;
    while let Some(part) = parts.try_next().await? {
        sender.send_bytes(part).await?;
    }
    Ok(sender.send_bytes(Default::default()).await?)
}

async fn relay(link: &AgentLink, file: FileVersion, ranges: Vec<Range<u64>>, sender: &mut Sender) -> Result {
    let contents = match link.relay(file, ranges).await {
        Ok(contents) => contents,
        Err(why) => return Ok(sender.send(&Reply::Unrelayed(why)).await?),
    };
    sender.send(&Reply::Ready).await?;
    for bytes in contents {
        sender.send_bytes(bytes).await?;
    }
    Ok(())
}

async fn upload(link: &AgentLink, attempt: AttemptId, receiver: &mut Receiver) -> Result {
    let mut upload = link.upload(attempt).await?;
    let stored = loop {
        match receiver.receive().await? {
            UploadPart::End(usage) => break upload.finish(usage).await,
            UploadPart::Piece { bucket, rows } => {
                if let failed @ Err(_) = upload.put(Piece { bucket, rows, data: receiver.receive_bytes().await? }).await
                {
                    break failed;
                }
            }
        }
    };
    if let Err(failure) = stored {
        link.tell(FromAgent::Failed(attempt, failure));
    }
    Ok(())
}
