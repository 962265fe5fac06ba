//! Lists a table's files, pins their versions, and finds each one's columns and splits. A
//! coordinator does this for its roots, and an agent for a folder that it exports.

mod choose;
mod errand;
mod groups;
mod memory;
mod outlines;
mod share;

use std::sync::Arc;

use datafusion::{common::plan_err, error::Result};
use gleaner_formats::{Format, Options, Outline, Stretch};
use gleaner_protocol::{Encoding, FileVersion};
use gleaner_shared_fs::{Listed, Storage};

use self::memory::Memory;
pub use self::{
    choose::Listing,
    errand::{Errand, Found},
    groups::{Chunks, Groups},
    outlines::Examiner,
};
use crate::external;

/// How a table's files are read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Each is one row.
    Files,
    Parquet,
    Records(Format, Arc<Options>),
}

#[derive(Debug)]
pub struct Surveyed {
    pub version: FileVersion,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    /// Nothing has been read of it.
    Unknown,
    Parquet(Groups),
    Outline(Box<Outline>),
    /// What is still to be examined. `None` is all of the file.
    Stretches(Vec<Option<Stretch>>),
}

/// Of one file, which may be at fault where the others are not.
pub type Outcome = Result<Arc<Surveyed>>;

pub struct Surveyor {
    pub storage: Arc<Storage>,
    memory: Memory,
}

impl Method {
    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Files => Encoding::Files,
            Self::Parquet => Encoding::Parquet,
            Self::Records(..) => Encoding::Records,
        }
    }
}

impl Surveyed {
    pub fn unknown(version: FileVersion) -> Arc<Self> {
        Arc::new(Self { version, content: Content::Unknown })
    }

    pub fn outline(&self) -> Option<&Outline> {
        if let Content::Outline(outline) = &self.content { Some(outline) } else { None }
    }

    pub fn groups(&self) -> Option<&Groups> {
        if let Content::Parquet(groups) = &self.content { Some(groups) } else { None }
    }
}

impl Surveyor {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self { storage, memory: Memory::default() }
    }

    /// The entry of the roots that a table's name stands for.
    pub fn locate(&self, name: &str) -> Result<Option<String>> {
        let mut entries = self.storage.entries().map_err(external)?;
        // SQL lowers the case of a name that is not quoted.
        let mut paths: Vec<_> = entries.remove(name).unwrap_or_else(|| {
            entries.into_iter().filter(|(stem, _)| stem.to_lowercase() == name).flat_map(|(_, paths)| paths).collect()
        });
        match paths.len() {
            0 => Ok(name.contains(['/', '.', '*']).then(|| name.to_owned())),
            1 => Ok(paths.pop()),
            _ => plan_err!("{name} could be any of {}; write the path in quotes", paths.join(", ")),
        }
    }

    /// One outcome for each of `files`. Much text is given to the `examiner`, if there is one.
    pub async fn survey(
        &self,
        name: &str,
        files: &[Listed],
        method: &Method,
        examiner: Option<&dyn Examiner>,
    ) -> Result<Vec<Outcome>> {
        if *method == Method::Files {
            return Ok(files.iter().map(|file| Ok(Surveyed::unknown(file.version.clone()))).collect());
        }
        let (known, _turn) = self.memory.recall(files, method).await;
        let missing = files.iter().zip(&known).filter(|(_, known)| known.is_none());
        let missing = missing.map(|(file, _)| file.version.clone()).collect();
        let fresh = match method {
            Method::Records(format, options) => self.outline(name, missing, *format, options, examiner).await?,
            _ => self.read_footers(missing).await?,
        };
        self.memory.keep(fresh.iter().flatten(), method);
        let mut fresh = fresh.into_iter();
        Ok(known.into_iter().filter_map(|known| known.map(Ok).or_else(|| fresh.next())).collect())
    }
}
