//! Results that wait for their clients to come for them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use gleaner_protocol::{ClientId, QueryId};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::Result;
use crate::rows::Rows;

const LIFE: Duration = Duration::from_secs(60);
const MOST_OF_A_CLIENT: usize = 256;

/// Each with the task that lets go of it in the end.
type OfClient = HashMap<QueryId, (Rows, AbortOnDropHandle<()>)>;

#[derive(Clone, Default)]
pub(super) struct Held(Arc<Mutex<HashMap<ClientId, OfClient>>>);

impl Held {
    /// To be asked before a statement runs, since it may be a write.
    pub(super) fn check_room(&self, client: ClientId) -> Result<()> {
        if self.0.lock().get(&client).is_some_and(|own| own.len() >= MOST_OF_A_CLIENT) {
            return Err(Status::resource_exhausted(format!("this client has left {MOST_OF_A_CLIENT} results unread")));
        }
        Ok(())
    }

    pub(super) fn put(&self, client: ClientId, rows: Rows) {
        let (held, id) = (self.clone(), rows.id);
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(LIFE).await;
            _ = held.take(client, id);
        });
        self.0.lock().entry(client).or_default().insert(id, (rows, AbortOnDropHandle::new(expiry)));
    }

    pub(super) fn take(&self, client: ClientId, id: QueryId) -> Result<Rows> {
        let taken = self.0.lock().get_mut(&client).and_then(|own| own.remove(&id));
        let gone = || Status::not_found(format!("no result of query {id} waits: each is read once, within {LIFE:?}"));
        taken.map(|(rows, _)| rows).ok_or_else(gone)
    }
}
