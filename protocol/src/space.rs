//! Boxes in a stage's space.

use std::{fmt, ops::Range};

use rkyv::{Archive, Deserialize, Serialize};

/// A box of atoms. `rows` runs along the axis that units stream through; `columns` runs along the
/// axis that cuts a join's build side, which has one atom when nothing is cut that way.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Archive, Serialize, Deserialize, serde::Serialize, serde::Deserialize,
)]
pub struct Unit {
    pub columns: Range<u32>,
    pub rows: Range<u32>,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}x{:?}", self.columns, self.rows)
    }
}
