//! Answers the requests of one connection, each as its peer's role allows.

mod admission;
mod agent;
mod put;
mod queries;

use std::sync::{Arc, Weak};

use gleaner_protocol::{
    Failure, QueryId,
    transport::{self, MOST_SQL_BYTES, Receiver, Reply, Request, Role, Sender},
};
use parking_lot::Mutex;
use quinn::Connection;
use tokio::sync::RwLock;

use self::queries::{follow, tell};
use super::{AgentLink, Client, Refusal, listener::Shared, members::Member};
use crate::store::{self, Job, Peer};

const MOST_STRANGER_BYTES: usize = 4096;
const MOST_REQUEST_BYTES: usize = MOST_SQL_BYTES + (64 << 10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Busy(String),
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Spool(#[from] Failure),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy(why) => Self::Busy(why),
            other => Self::Refused(other.to_string()),
        }
    }
}

type Result<T = ()> = std::result::Result<T, Error>;

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Refused(why.into()))
}

pub(super) const REVOKED: &str = "this machine has been revoked";

/// A peer whose identity was good when it connected.
#[derive(Clone)]
pub(super) struct Known {
    pub(super) peer: Peer,
    pub(super) member: Arc<Member>,
}

pub(super) struct Session {
    shared: Arc<Shared>,
    connection: Connection,
    /// Or why it may do nothing but enrol.
    known: std::result::Result<Known, &'static str>,
    /// For as long as an agent works.
    link: Mutex<Weak<AgentLink>>,
    /// Read while a revocation is answered, so that an admin which revokes itself hears of it.
    pub(super) revoking: RwLock<()>,
}

impl Session {
    pub(super) fn new(
        shared: Arc<Shared>,
        connection: Connection,
        known: std::result::Result<Known, &'static str>,
    ) -> Self {
        Self { shared, connection, known, link: Mutex::default(), revoking: RwLock::default() }
    }

    pub(super) async fn serve(self: Arc<Self>, mut sender: Sender, receiver: Receiver) {
        let refusal = match self.answer(&mut sender, receiver).await {
            Ok(()) | Err(Error::Transport(transport::Error::Lost(_))) => return,
            Err(refusal) => refusal,
        };
        tracing::debug!(from = %self.connection.remote_address(), %refusal, "refused a request");
        let reply = if matches!(refusal, Error::Busy(_)) { Reply::Busy } else { Reply::Refused };
        _ = sender.send(&reply(refusal.to_string())).await;
    }

    async fn answer(&self, sender: &mut Sender, mut receiver: Receiver) -> Result {
        use Role::{Admin, Agent};

        let limit = if self.known.is_ok() { MOST_REQUEST_BYTES } else { MOST_STRANGER_BYTES };
        let (request, known) = match (receiver.limit(limit).receive().await?, &self.known) {
            (Request::Enrol { secret, name, as_agent, public_key }, _) => {
                return Ok(sender.send(&self.enrol(&secret, name, as_agent, &public_key).await?).await?);
            }
            (_, Err(why)) => return refuse(*why),
            (_, Ok(known)) if known.member.revoked.is_cancelled() => return refuse(REVOKED),
            (request, Ok(known)) => (request, known),
        };
        let (shared, link) = (&self.shared, self.link.lock().upgrade());
        let Known { peer, member } = known.clone();
        let client = (peer.role != Agent).then(|| Client { shared: shared.clone(), peer, member });
        let reply = match (request, known.peer.role, &client) {
            (Request::Renew, ..) => self.renew(known).await?,

            (Request::Work(profile), Agent, _) => {
                return self.work(known, profile, sender, receiver.lift_limit()).await;
            }
            (Request::Rest(agent), Agent, _) => return self.rest(known, agent, sender, &mut receiver).await,
            (Request::Fetch(range), ..) if let Some(link) = &link => return agent::fetch(link, range, sender).await,
            (Request::Relay(file, ranges), ..) if let Some(link) = &link => {
                return agent::relay(link, file, ranges, sender).await;
            }
            (Request::Code(hash), ..) if let Some(link) = &link => return agent::code(link, hash, sender).await,
            (Request::Upload(attempt), ..) if let Some(link) = &link => {
                return agent::upload(link, attempt, receiver.lift_limit()).await;
            }

            (Request::Sql { sql, budget }, _, Some(client)) => {
                return tell(client.run(Job::new(vec![sql], budget), None).await?, sender).await;
            }
            (Request::Batch { statements, wanted, budget }, _, Some(client)) => {
                return tell(client.run(Job::new(statements, budget), Some(wanted)).await?, sender).await;
            }
            (Request::Detach { statements, budget }, _, Some(client)) => {
                Reply::Accepted(client.detach(Job::new(statements, budget)).await?)
            }
            (Request::History(count), _, Some(client)) => {
                Reply::History(client.history(QueryId(u64::MAX), count).await?)
            }
            (Request::Follow(id), _, Some(client)) => follow(client, id, sender).await?,
            (Request::Kept(id, statement), _, Some(client)) => {
                return tell(client.fetch(id, statement).await?, sender).await;
            }
            (Request::Cancel(id), _, Some(client)) => Reply::Ended(client.cancel(id).await?),
            (Request::Discard(id), _, Some(client)) => client.discard(id).await.map(|()| Reply::Ready)?,
            (Request::Put { name, overwrite }, _, Some(_)) => self.put(known, name, overwrite, receiver).await?,
            (Request::Status, _, Some(client)) => Reply::Status(client.status()),
            (Request::Certificate, _, Some(_)) => Reply::Certificate(shared.authority.pem().to_owned()),
            (Request::CreateToken { role, lifetime }, _, Some(client)) => {
                Reply::Token(client.create_token(role, lifetime).await?)
            }

            (Request::ListTokens, Admin, _) => Reply::Tokens(shared.store.call(|store| store.tokens(None)).await?),
            (Request::RevokeToken(id), Admin, _) => return self.revoke(known, Some(id), None, sender).await,
            (Request::Revoke(name), Admin, _) => return self.revoke(known, None, Some(name), sender).await,
            (_, role, _) => return Err(Refusal::Forbidden(role).into()),
        };
        Ok(sender.send(&reply).await?)
    }
}
