//! What a coordinator does unasked: it renews its own certificates, and drops what is too old.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use gleaner_protocol::transport::{self, Identity, PROTOCOL, load_private, save_private};
use quinn::Endpoint;

use super::{
    Keeping,
    listener::{Error, Shared},
};

/// A timer stands still while its machine sleeps, so certificates are renewed at least this often.
const DAY: Duration = Duration::from_secs(24 * 3600);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Upkeep {
    shared: Arc<Shared>,
    endpoint: Endpoint,
    own_address: String,
    own_identity: PathBuf,
    tidy_every: Duration,
}

impl Upkeep {
    pub(super) async fn begin(
        shared: Arc<Shared>,
        endpoint: Endpoint,
        bound: SocketAddr,
        keeping: &Keeping,
    ) -> Result<Self, Error> {
        let own_address =
            if bound.ip().is_unspecified() { format!("127.0.0.1:{}", bound.port()) } else { bound.to_string() };
        let (own_identity, tidy_every) = (keeping.own_identity.clone(), keeping.result_life.min(TIDY_EVERY));
        let upkeep = Self { shared, endpoint, own_address, own_identity, tidy_every };
        upkeep.renew().await?;
        Ok(upkeep)
    }

    /// Never ends.
    pub(super) async fn go_on(&self) {
        let renewing = every(self.shared.authority.renew_in().min(DAY), || self.renew());
        let tidying = every(self.tidy_every, || async { Ok(self.shared.runs.tidy().await?) });
        tokio::join!(renewing, tidying);
    }

    pub(super) async fn end(&self) {}

    async fn renew(&self) -> Result<(), Error> {
        self.endpoint.set_server_config(Some(transport::server_config(&self.shared.authority, PROTOCOL)?));
        let (shared, address, path) = (self.shared.clone(), self.own_address.clone(), self.own_identity.clone());
        let own = move || -> Result<(), Error> {
            let before =
                load_private::<Identity>(&path)?.filter(|before| before.authority == shared.authority.fingerprint());
            let (identity, credential) = shared.authority.admit_self(vec![address], before)?;
            shared.store.set_own_peer(&credential)?;
            Ok(save_private(&path, &identity)?)
        };
        self.shared.store.call(|_| Ok(own())).await?
    }
}

async fn every<F: Future<Output = Result<(), Error>>>(pause: Duration, chore: impl Fn() -> F) {
    loop {
        tokio::time::sleep(pause.max(SHORTEST_PAUSE)).await;
        if let Err(cause) = chore().await {
            tracing::error!("{cause}");
        }
    }
}
