//! What a known client may do, whichever way it came: by QUIC, HTTP or Flight.

mod describe;
mod past;
mod run;

use std::{sync::Arc, time::Duration};

use gleaner_protocol::{ClientId, PoolStatus, transport::Role};
use tokio::sync::OwnedSemaphorePermit;

pub use self::{
    describe::{Description, TableName},
    run::{Answering, Told},
};
use super::{
    Totals,
    listener::Shared,
    members::{MOST_QUERIES, Member},
};
use crate::store::{self, Peer};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Who asks is not known, or is no longer welcome.
    #[error("{0}")]
    Unknown(String),
    #[error("the {0} role does not allow that")]
    Forbidden(Role),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Missing(String),
    /// What is asked for is there, but not in that state.
    #[error("{0}")]
    Untimely(String),
    /// It will pass.
    #[error("{0}")]
    Busy(String),
    /// The fault is the coordinator's.
    #[error("{0}")]
    Broken(String),
}

impl Refusal {
    fn broken(cause: impl ToString) -> Self {
        Self::Broken(cause.to_string())
    }
}

impl From<store::Error> for Refusal {
    fn from(cause: store::Error) -> Self {
        Self::broken(cause)
    }
}

type Result<T> = std::result::Result<T, Refusal>;

/// Never an agent.
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) peer: Peer,
    pub(super) member: Arc<Member>,
}

impl Client {
    pub fn id(&self) -> ClientId {
        ClientId(self.peer.id as u64)
    }

    pub fn name(&self) -> &str {
        &self.peer.name
    }

    pub fn role(&self) -> Role {
        self.peer.role
    }

    pub fn status(&self) -> PoolStatus {
        self.shared.engine.status()
    }

    pub fn totals(&self) -> Totals {
        self.shared.runs.totals.lock().clone()
    }

    pub async fn create_token(&self, role: Role, lifetime: Duration) -> Result<String> {
        if self.role() != Role::Admin {
            return Err(Refusal::Forbidden(self.role()));
        }
        tracing::info!(%role, by = self.name(), "made a token");
        self.shared.create_token(role, lifetime).await.map_err(Refusal::broken)
    }

    /// Held for as long as a statement runs or is planned.
    fn place(&self) -> Result<OwnedSemaphorePermit> {
        let busy = |_| Refusal::Busy(format!("this client is already running {MOST_QUERIES} queries"));
        self.member.queries.clone().try_acquire_owned().map_err(busy)
    }
}
