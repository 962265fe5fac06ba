//! What sets an agent apart from others, and so which stages it can run.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct Offer {
    pub abilities: Vec<Ability>,
    /// Lines for `status`, such as each GPU's name or why it is not used.
    pub notes: Vec<String>,
    /// For an hour of all its threads.
    pub price: f64,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Ability {
    Python,
    Gpu,
    Export(String),
}

impl fmt::Display for Ability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Python => f.write_str("Python (--allow-python)"),
            Self::Gpu => f.write_str("a GPU"),
            Self::Export(name) => write!(f, "the export {name}"),
        }
    }
}
