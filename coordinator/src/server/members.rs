//! What the connections and queries of one identity have in common.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

pub(super) const MOST_CONNECTIONS: usize = 512;
pub(super) const MOST_QUERIES: usize = 256;

pub(super) struct Member {
    /// It stays cancelled, so nothing that begins during a revocation escapes it.
    pub(super) revoked: CancellationToken,
    pub(super) connections: Semaphore,
    pub(super) queries: Arc<Semaphore>,
    /// The connection on which the agent last began to work, unless it has rested since.
    pub(super) working: watch::Sender<Option<usize>>,
    pub(super) resting: watch::Sender<Option<usize>>,
}

#[derive(Default)]
pub(super) struct Members(Mutex<HashMap<i64, Arc<Member>>>);

impl Members {
    pub(super) fn get(&self, identity: i64) -> Arc<Member> {
        let new = || Member {
            revoked: CancellationToken::new(),
            connections: Semaphore::new(MOST_CONNECTIONS),
            queries: Arc::new(Semaphore::new(MOST_QUERIES)),
            working: watch::Sender::default(),
            resting: watch::Sender::default(),
        };
        self.0.lock().entry(identity).or_insert_with(|| Arc::new(new())).clone()
    }
}
