//! CSV, with any delimiter.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Finding, Options, Result, Source, Split, Stretch, Windows, layout::Reader, reading::Wanted};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Head {}

impl Head {
    pub(crate) fn read(_source: &Arc<dyn Source>, _options: &Options) -> Result<Self> {
        Ok(Self {})
    }
}

impl Reader for Head {
    fn examine(&self, source: &Arc<dyn Source>, _: &Options, _: &Stretch) -> Result<Finding> {
        Err(Error::malformed(&**source, "CSV has no reader"))
    }

    fn read(&self, source: &Arc<dyn Source>, _: &Options, _: &Split, _: Vec<Wanted>) -> Result<Windows> {
        Err(Error::malformed(&**source, "CSV has no reader"))
    }

    fn detected(&self) -> Vec<String> {
        Vec::new()
    }
}
