//! What is said of shipped functions.

use rkyv::{Archive, Deserialize, Serialize};

use crate::ByteCount;

/// The SHA-256 of a function's code, or of a file that goes with it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Archive,
    Serialize,
    Deserialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct CodeHash(pub [u8; 32]);

/// What the calls of one function came to.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize)]
pub struct FunctionUse {
    pub name: String,
    pub rows: u64,
    /// The rows for which it failed and gave NULL.
    pub nulled: u64,
    /// The rows for which it gave true.
    pub passed: u64,
    pub bytes_in: ByteCount,
    pub bytes_out: ByteCount,
    /// Of one thread, without the time that loading it took.
    pub seconds: f64,
}

impl FunctionUse {
    /// Adds this to the entry of the same name.
    pub fn add_to(&self, uses: &mut Vec<Self>) {
        let Some(sum) = uses.iter_mut().find(|sum| sum.name == self.name) else { return uses.push(self.clone()) };
        sum.rows += self.rows;
        sum.nulled += self.nulled;
        sum.passed += self.passed;
        sum.bytes_in += self.bytes_in;
        sum.bytes_out += self.bytes_out;
        sum.seconds += self.seconds;
    }
}
