//! Accepts connections, and finds out who is on each.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use gleaner_protocol::{
    ByteCount,
    transport::{self, Authority, EXPIRED, Fingerprint, PROTOCOL, Receiver, Role, Sender, Token, private_folder},
};
use quinn::{Connection, Endpoint, Incoming};
use tokio::{task::JoinSet, time::timeout};

use super::{
    Engine, Service,
    door::{Attempts, Door, Stranger},
    kept::Kept,
    members::{MOST_CONNECTIONS, Members},
    requests::{Known, REVOKED, Session},
    runs::Runs,
    upkeep::Upkeep,
};
use crate::store::{self, Store};

/// How long a peer may take over its handshake, and how long one with no identity may stay.
const ENROLMENT: Duration = Duration::from_secs(10);
/// Detached queries start again once agents have had time to return, so as to be planned for them.
const AGENTS_RETURN: Duration = Duration::from_secs(5);
/// How long a shutdown waits for writes. systemd waits 90 s before it kills a service.
const LAST_WRITES: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// What a coordinator keeps beside its store, and for how long.
pub struct Keeping {
    /// Private, for the certificate authority and the results of detached queries.
    pub folder: PathBuf,
    /// Where the coordinator leaves an admin's identity for commands run from its own home.
    pub own_identity: PathBuf,
    pub certificate_life: Duration,
    pub result_life: Duration,
    pub result_bytes: ByteCount,
}

pub struct Listener {
    endpoint: Endpoint,
    shared: Arc<Shared>,
    upkeep: Upkeep,
}

/// What all connections need.
pub(super) struct Shared {
    pub(super) engine: Arc<Engine>,
    pub(super) store: Arc<Store>,
    pub(super) runs: Arc<Runs>,
    pub(super) authority: Authority,
    pub(super) members: Members,
    pub(super) attempts: tokio::sync::Mutex<Attempts>,
    addresses: Vec<String>,
}

impl Shared {
    pub(super) async fn create_token(&self, role: Role, lifetime: Duration) -> Result<String, Error> {
        let token = Token::new(self.addresses.clone(), self.authority.fingerprint())?;
        let secret = Fingerprint::of(&token.secret);
        self.store.call(move |store| store.add_token(secret, role, lifetime)).await?;
        Ok(token.reveal())
    }

    async fn identify(&self, connection: &Connection) -> Result<Result<Known, &'static str>, store::Error> {
        let peer = match transport::peer_credential(connection) {
            Some(credential) => self.store.call(move |store| store.peer(&credential)).await?,
            None => None,
        };
        Ok(match peer {
            None => Err("this identity is not known; enrol with a token"),
            Some(peer) if peer.revoked => Err(REVOKED),
            Some(peer) if peer.expired => Err(EXPIRED),
            Some(peer) => Ok(Known { member: self.members.get(peer.id), peer }),
        })
    }
}

impl Listener {
    /// `hosts` are the names and addresses by which other machines may reach this one.
    pub async fn bind(
        address: SocketAddr,
        hosts: &[String],
        keeping: Keeping,
        engine: Arc<Engine>,
    ) -> Result<Self, Error> {
        let authority = Authority::open(&keeping.folder.join("authority.json"))?.with_life(keeping.certificate_life);
        let endpoint = transport::listen(address, &authority, PROTOCOL)?;
        let bound = endpoint.local_addr().map_err(|cause| transport::Error::Socket(address, cause))?;
        let results = keeping.folder.join("results");
        private_folder(&results)?;
        let shared = Arc::new(Shared {
            store: engine.store.clone(),
            runs: Runs::new(engine.clone(), Kept::new(results, keeping.result_life, keeping.result_bytes)),
            engine,
            authority,
            members: Members::default(),
            attempts: Attempts::new(Instant::now()).into(),
            addresses: hosts.iter().map(|host| format!("{host}:{}", bound.port())).collect(),
        });
        let upkeep = Upkeep::begin(shared.clone(), endpoint.clone(), bound, &keeping).await?;
        for query in shared.store.call(Store::recover_queries).await? {
            let member = shared.members.get(query.peer.id);
            if query.peer.revoked {
                member.revoked.cancel();
            }
            tracing::info!(id = %query.id, "a detached query starts again");
            let place = member.queries.clone().try_acquire_owned().ok();
            let run = shared.runs.start(query.id, (&query.peer, member), query.job.budget, place);
            shared.runs.detach(run, query.job, query.statements_done, AGENTS_RETURN);
        }
        Ok(Self { endpoint, shared, upkeep })
    }

    pub fn addresses(&self) -> &[String] {
        &self.shared.addresses
    }

    pub fn service(&self) -> Service {
        Service(self.shared.clone())
    }

    pub async fn create_token(&self, role: Role, lifetime: Duration) -> Result<String, Error> {
        self.shared.create_token(role, lifetime).await
    }

    /// Serves until `stop` ends. Then it lets writes finish, and tells every peer.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let (mut connections, mut door) = (JoinSet::new(), Door::default());
        let stopped = async {
            tokio::select! { () = stop => {}, () = self.upkeep.go_on() => {} }
            tracing::info!("stopping");
            if timeout(LAST_WRITES, self.shared.runs.stop()).await.is_err() {
                tracing::warn!("a write is still unfinished after {LAST_WRITES:?}");
            }
        };
        let mut stopped = std::pin::pin!(stopped);
        loop {
            tokio::select! {
                Some(incoming) = self.endpoint.accept() => {
                    if let Some((incoming, stranger)) = door.answer(incoming, connections.len()) {
                        connections.spawn(serve(incoming, stranger, self.shared.clone()));
                    }
                }
                Some(_) = connections.join_next() => {}
                () = &mut stopped => break,
            }
        }
        self.endpoint.close(0u32.into(), b"the coordinator has stopped");
        _ = tokio::join!(timeout(Duration::from_secs(1), self.endpoint.wait_idle()), self.upkeep.end());
    }
}

async fn serve(incoming: Incoming, stranger: Stranger, shared: Arc<Shared>) {
    let from = incoming.remote_address();
    let connection = match timeout(ENROLMENT, incoming).await.unwrap_or(Err(quinn::ConnectionError::TimedOut)) {
        Ok(connection) => connection,
        // Usual: a peer dials all of the addresses at once, and keeps one.
        Err(cause) => return tracing::debug!(%from, %cause, "a handshake failed"),
    };
    let close = |why: &str| connection.close(0u32.into(), why.as_bytes());
    let known = match shared.identify(&connection).await {
        Ok(known) => known,
        Err(cause) => return tracing::error!(%from, %cause, "cannot identify a peer"),
    };
    let member = known.as_ref().ok().map(|known| known.member.clone());
    let Ok(_place) = member.as_ref().map(|member| member.connections.try_acquire()).transpose() else {
        return close(&format!("this identity already has {MOST_CONNECTIONS} connections"));
    };
    let _stranger = known.is_err().then_some(stranger);
    if let Ok(known) = &known {
        transport::welcome(&connection, known.peer.role);
    }
    let session = Arc::new(Session::new(shared.clone(), connection.clone(), known));
    let mut unwelcome = std::pin::pin!(async {
        let Some(member) = &member else {
            tokio::time::sleep(ENROLMENT).await;
            return "enrolment took too long";
        };
        member.revoked.cancelled().await;
        drop(session.revoking.write().await);
        REVOKED
    });
    let mut requests = JoinSet::new();
    loop {
        tokio::select! {
            stream = connection.accept_bi() => {
                let Ok((send, receive)) = stream else { break };
                requests.spawn(session.clone().serve(Sender::new(send), Receiver::new(receive)));
            }
            Some(_) = requests.join_next() => {}
            why = &mut unwelcome => break close(why),
        }
    }
    // Every request ends by itself once its connection has.
    requests.join_all().await;
}
