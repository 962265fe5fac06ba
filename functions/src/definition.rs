//! All that a machine must be told to run a function, apart from its code.

use std::{collections::BTreeMap, time::Duration};

use arrow::datatypes::DataType;
use gleaner_protocol::{ByteCount, CodeHash, transport::Fingerprint};
use serde::{Deserialize, Serialize};

/// Stored as JSON in the catalog, whose version covers this layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub arguments: Vec<Type>,
    pub returns: Type,
    /// Only an aggregate has one.
    pub state: Option<Type>,
    pub language: Language,
    /// The module, or the Python source.
    pub code: CodeHash,
    /// What a Python function finds in its working folder, by name.
    pub files: BTreeMap<String, CodeHash>,
    pub packages: Vec<String>,
    pub gpu: GpuUse,
    /// For each running copy; zero if it was not stated.
    pub memory: ByteCount,
    /// For one call.
    pub timeout: Duration,
    /// The most that one call is given.
    pub batch_rows: usize,
    pub null_on_error: bool,
    pub volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Wasm,
    Python,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuUse {
    No,
    Prefer,
    Require,
}

/// An Arrow type that is stored as its text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Type(pub DataType);

impl TryFrom<String> for Type {
    type Error = arrow::error::ArrowError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Type> for String {
    fn from(kind: Type) -> Self {
        kind.0.to_string()
    }
}

impl Definition {
    /// A scalar function with no option set.
    pub fn new(name: String, arguments: Vec<Type>, returns: Type, language: Language, code: CodeHash) -> Self {
        Self {
            name,
            arguments,
            returns,
            state: None,
            language,
            code,
            files: BTreeMap::new(),
            packages: Vec::new(),
            gpu: GpuUse::No,
            memory: ByteCount(0),
            timeout: Duration::from_secs(60),
            batch_rows: 1 << 16,
            null_on_error: false,
            volatile: false,
        }
    }

    pub fn is_python(&self) -> bool {
        self.language == Language::Python
    }

    /// Changes whenever anything in the definition does. It is computed anew each time.
    pub fn version(&self) -> CodeHash {
        CodeHash(Fingerprint::of(&serde_json::to_vec(self).unwrap_or_default()).0)
    }

    /// Its code and its files.
    pub fn hashes(&self) -> impl Iterator<Item = CodeHash> {
        self.files.values().copied().chain([self.code])
    }
}
