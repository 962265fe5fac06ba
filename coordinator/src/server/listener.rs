//! Accepts connections, and finds out who is on each.

use std::{collections::HashMap, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use gleaner_protocol::transport::{
    self, Authority, Identity, PROTOCOL, Receiver, Role, Sender, load_private, peer_certificate, save_private,
};
use parking_lot::Mutex;
use quinn::{Connection, Endpoint, Incoming};
use tokio::task::JoinSet;

use super::{Engine, requests::Session};
use crate::store::{self, Store};

/// How long a peer with no certificate may stay.
const ENROLMENT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub struct ListenerFiles {
    pub authority: PathBuf,
    /// Where the coordinator leaves an admin's identity for commands run from its own home.
    pub own_identity: PathBuf,
}

pub struct Listener {
    endpoint: Endpoint,
    shared: Arc<Shared>,
}

/// What all connections need.
pub(super) struct Shared {
    pub(super) engine: Arc<Engine>,
    pub(super) store: Arc<Store>,
    pub(super) authority: Authority,
    pub(super) addresses: Vec<String>,
    /// Each open connection that has an identity, with the identity's id.
    connections: Mutex<HashMap<usize, (i64, Connection)>>,
}

impl Shared {
    /// Closes the connections of some identities, other than `except`.
    pub(super) fn disconnect(&self, identities: &[i64], except: Option<&Connection>, why: &str) {
        for (id, (identity, connection)) in &*self.connections.lock() {
            if identities.contains(identity) && except.is_none_or(|kept| kept.stable_id() != *id) {
                connection.close(0u32.into(), why.as_bytes());
            }
        }
    }
}

impl Listener {
    /// `hosts` are the names and addresses by which other machines may reach this one.
    pub fn bind(
        address: SocketAddr,
        hosts: &[String],
        files: &ListenerFiles,
        engine: Arc<Engine>,
        store: Arc<Store>,
    ) -> Result<Self, Error> {
        let authority = Authority::open(&files.authority)?;
        let endpoint = transport::listen(address, &authority, PROTOCOL)?;
        let bound = endpoint.local_addr().map_err(|cause| transport::Error::Socket(address, cause))?;
        let addresses = hosts.iter().map(|host| format!("{host}:{}", bound.port())).collect();

        let own =
            vec![if bound.ip().is_unspecified() { format!("127.0.0.1:{}", bound.port()) } else { bound.to_string() }];
        let known =
            load_private::<Identity>(&files.own_identity)?.filter(|known| known.authority == authority.fingerprint());
        let identity = match known {
            Some(known) => Identity { addresses: own, ..known },
            None => {
                let (identity, certificate) = authority.admit_self(own)?;
                store.add_peer(certificate, "coordinator", Role::Admin, None)?;
                identity
            }
        };
        save_private(&files.own_identity, &identity)?;
        Ok(Self {
            endpoint,
            shared: Arc::new(Shared { engine, store, authority, addresses, connections: Mutex::default() }),
        })
    }

    pub fn addresses(&self) -> &[String] {
        &self.shared.addresses
    }

    /// Serves until `stop` ends, then tells every peer.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let mut connections = JoinSet::new();
        let mut stop = std::pin::pin!(stop);
        loop {
            tokio::select! {
                Some(incoming) = self.endpoint.accept() => drop(connections.spawn(serve(incoming, self.shared.clone()))),
                Some(_) = connections.join_next() => {}
                () = &mut stop => break,
            }
        }
        self.endpoint.close(0u32.into(), b"the coordinator has stopped");
        _ = tokio::time::timeout(Duration::from_secs(1), self.endpoint.wait_idle()).await;
    }
}

async fn serve(incoming: Incoming, shared: Arc<Shared>) {
    let from = incoming.remote_address();
    let connection = match incoming.await {
        Ok(connection) => connection,
        // Usual: a peer dials all of the addresses at once, and keeps one.
        Err(cause) => return tracing::debug!(%from, %cause, "a handshake failed"),
    };
    let peer = match peer_certificate(&connection).map(|certificate| shared.store.peer(certificate)).transpose() {
        Ok(peer) => peer.flatten(),
        Err(cause) => return tracing::error!(%from, %cause, "cannot identify a peer"),
    };
    let is_stranger = peer.as_ref().is_none_or(|peer| peer.revoked);
    shared.connections.lock().extend(peer.as_ref().map(|peer| (connection.stable_id(), (peer.id, connection.clone()))));
    let session = Arc::new(Session::new(shared.clone(), connection.clone(), peer));
    let mut requests = JoinSet::new();
    let mut overstayed = std::pin::pin!(tokio::time::sleep(ENROLMENT));
    loop {
        tokio::select! {
            stream = connection.accept_bi() => {
                let Ok((send, receive)) = stream else { break };
                requests.spawn(session.clone().serve(Sender::new(send), Receiver::new(receive)));
            }
            Some(_) = requests.join_next() => {}
            () = &mut overstayed, if is_stranger => break connection.close(0u32.into(), b"enrolment took too long"),
        }
    }
    shared.connections.lock().remove(&connection.stable_id());
    // Every request ends by itself once its connection has.
    requests.join_all().await;
}
