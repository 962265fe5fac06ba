//! Reads one version of an object straight from its bucket. An agent that cannot turns to the relay.

use std::{
    collections::HashMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use gleaner_protocol::{Failure, FileVersion};
use opendal::ErrorKind;
use parking_lot::Mutex;

use super::Address;
use crate::{Error, Relay};

/// Each failure costs its retries, so a bucket that has failed is left alone for this long.
const REST: Duration = Duration::from_secs(300);

/// When each bucket last failed.
#[derive(Default)]
pub(crate) struct Outages(Mutex<HashMap<String, Instant>>);

pub(crate) struct Direct {
    pub(crate) object: Address,
    pub(crate) relay: Option<Arc<dyn Relay>>,
    pub(crate) outages: Arc<Outages>,
}

impl Direct {
    fn is_resting(&self) -> bool {
        self.outages.0.lock().get(&self.object.bucket).is_some_and(|failed| failed.elapsed() < REST)
    }

    async fn fetch(&self, version: &FileVersion, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>, Error> {
        self.object.fetch(Some(&version.tag), ranges).await.map_err(|fault| match fault.kind {
            ErrorKind::ConditionNotMatch | ErrorKind::NotFound | ErrorKind::RangeNotSatisfied => {
                Error::Changed(version.path.clone())
            }
            _ => Error::unreadable(&self.object, fault),
        })
    }
}

impl Relay for Direct {
    fn read(&self, version: FileVersion, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, Failure>> {
        Box::pin(async move {
            let Some(relay) = &self.relay else {
                return self.fetch(&version, ranges).await.map_err(|error| error.failure());
            };
            if !self.is_resting() {
                match self.fetch(&version, ranges.clone()).await {
                    Ok(contents) => return Ok(contents),
                    Err(error @ Error::Unreadable { .. }) if !self.is_resting() => {
                        tracing::warn!("{error}; using the relay instead");
                        self.outages.0.lock().insert(self.object.bucket.clone(), Instant::now());
                    }
                    // The coordinator may still have a version that this machine's store lacks.
                    Err(_) => {}
                }
            }
            relay.read(version, ranges).await
        })
    }
}
