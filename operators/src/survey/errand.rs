//! One piece of a survey, which any machine can do.

use std::sync::{Arc, atomic::AtomicU64};

use datafusion::error::Result;
use gleaner_formats::{Finding, Outline, Source, Stretch};
use gleaner_protocol::{Failure, FileVersion};
use gleaner_shared_fs::{Error, Fetched, Relay, Storage};
use serde::{Deserialize, Serialize};

use crate::{external, scan::Form};

/// So little is read at once, and examined with no thread of its own.
const SHORT_BYTES: u64 = 256 << 10;
const MOST_FETCHED_BYTES: u64 = 64 << 20;
/// A stretch's last record ends beyond it, usually within this.
const OVERHANG_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Errand {
    pub file: FileVersion,
    pub form: Arc<Form>,
    /// `None` for all of the file.
    pub stretch: Option<Stretch>,
}

#[derive(Serialize, Deserialize)]
pub enum Found {
    Outline(Box<Outline>),
    Finding(Finding),
    /// The file is at fault, and any machine would find it so.
    Fault(String),
}

impl Errand {
    pub fn bytes(&self) -> u64 {
        self.stretch.as_ref().map_or(self.file.size.0, |stretch| stretch.bytes.end.saturating_sub(stretch.bytes.start))
    }

    pub(crate) async fn fetch(
        &self,
        storage: &Storage,
        relay: Option<Arc<dyn Relay>>,
        read_bytes: Arc<AtomicU64>,
    ) -> Result<Fetched, Error> {
        let (file, size) = (storage.open(&self.file, relay)?, self.file.size.0);
        let ahead = match &self.stretch {
            _ if size <= SHORT_BYTES => 0..size,
            Some(Stretch { bytes, .. }) if file.is_far() && self.bytes() <= MOST_FETCHED_BYTES => {
                bytes.start.saturating_sub(OVERHANG_BYTES)..size.min(bytes.end + OVERHANG_BYTES)
            }
            _ => 0..0,
        };
        Fetched::new(file, ahead, read_bytes).await
    }

    /// Fails only where another machine might not.
    pub(crate) async fn run(self, source: Result<Fetched, Error>) -> Result<Found> {
        let found = match source {
            Ok(source) if self.file.size.0 <= SHORT_BYTES => {
                self.examine(&(Arc::new(source) as _)).map_err(Error::from)
            }
            Ok(source) => source.apart(move |source| self.examine(source)).await,
            Err(error) => Err(error),
        };
        found.or_else(|error| match error.failure() {
            Failure::Query(fault) => Ok(Found::Fault(fault)),
            _ => Err(external(error)),
        })
    }

    fn examine(&self, source: &Arc<dyn Source>) -> gleaner_formats::Result<Found> {
        Ok(match (&*self.form, &self.stretch) {
            (Form::Stretched(layout), Some(stretch)) => Found::Finding(layout.examine(source, stretch)?),
            (Form::Unread(format, options), _) => {
                Found::Outline(Box::new(gleaner_formats::survey(source, *format, options)?))
            }
            _ => Found::Fault(format!("{} was sent with no way to read it", self.file.path)),
        })
    }
}
