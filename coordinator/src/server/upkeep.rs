//! What a coordinator does unasked: it renews its own certificates, saves rates, and drops what is old.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use gleaner_protocol::transport::{self, Identity, PROTOCOL, load_private, save_private};
use parking_lot::Mutex;
use quinn::Endpoint;

use super::{
    Keeping,
    listener::{Error, Shared},
};
use crate::{scheduler::Rates, store::Store};

/// A timer stands still while its machine sleeps, so certificates are renewed at least this often.
const DAY: Duration = Duration::from_secs(24 * 3600);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const SAVE_RATES_EVERY: Duration = Duration::from_secs(5);
/// Followed by the agent's name, it is a key of what the store has learnt.
const RATES: &str = "rates/";
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Upkeep {
    shared: Arc<Shared>,
    endpoint: Endpoint,
    own_address: String,
    own_identity: PathBuf,
    tidy_every: Duration,
    saved: Mutex<BTreeMap<String, Rates>>,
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
        let stored = shared.store.call(|store| Ok(store.learnt_under(RATES))).await?.into_iter();
        let rates: BTreeMap<_, _> =
            stored.filter_map(|(name, json)| Some((name, serde_json::from_str(&json).ok()?))).collect();
        shared.engine.pool.seed_rates(rates.clone());
        let upkeep = Self { shared, endpoint, own_address, own_identity, tidy_every, saved: Mutex::new(rates) };
        upkeep.renew().await?;
        Ok(upkeep)
    }

    /// Never ends.
    pub(super) async fn go_on(&self) {
        let renewing = every(self.shared.authority.renew_in().min(DAY), || self.renew());
        let tidying = every(self.tidy_every, || async { Ok(self.shared.runs.tidy().await?) });
        tokio::join!(renewing, tidying, every(SAVE_RATES_EVERY, || self.save_rates()));
    }

    pub(super) async fn end(&self) {
        logged(self.save_rates().await);
        logged(self.shared.store.call(Store::checkpoint).await.map_err(Error::from));
    }

    async fn save_rates(&self) -> Result<(), Error> {
        let mut changed = self.shared.engine.pool.rates();
        changed.retain(|name, rates| self.saved.lock().insert(name.clone(), rates.clone()).as_ref() != Some(rates));
        let saving = self.shared.store.call(move |store| {
            for (name, rates) in changed {
                store.put_learnt(&format!("{RATES}{name}"), &serde_json::to_string(&rates)?);
            }
            Ok(())
        });
        Ok(saving.await?)
    }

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
        logged(chore().await);
    }
}

fn logged(chore: Result<(), Error>) {
    if let Err(cause) = chore {
        tracing::error!("{cause}");
    }
}
