//! What a table's first rows show of its columns.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use rusqlite::{Connection, types::ValueRef};

use super::decode::fitted;
use crate::{error::Result, kind::Kind};

const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Sample {
    pub rows: usize,
    /// Whether those were all the rows.
    pub whole: bool,
    pub columns: Vec<Seen>,
}

#[derive(Clone)]
pub(super) struct Seen {
    /// Those of the candidates that every value fits, in their order.
    pub kinds: Vec<Kind>,
    pub bytes: usize,
    pub hashes: HashSet<u64>,
}

impl Sample {
    /// Before any row is read, given the kinds that each column might be.
    pub(super) fn new(candidates: impl Iterator<Item = Vec<Kind>>) -> Self {
        let columns = candidates.map(|kinds| Seen { kinds, bytes: 0, hashes: HashSet::new() }).collect();
        Self { columns, ..Self::default() }
    }

    pub(super) fn read(&mut self, connection: &Connection, relation: &str) -> Result<()> {
        let mut statement = connection.prepare(&format!("SELECT * FROM {relation} LIMIT {SAMPLE_ROWS}"))?;
        let mut rows = statement.query([])?;
        while self.rows < SAMPLE_ROWS && self.bytes() < SAMPLE_BYTES {
            let Some(row) = rows.next()? else {
                self.whole = true;
                break;
            };
            self.rows += 1;
            for (index, seen) in self.columns.iter_mut().enumerate() {
                seen.add(row.get_ref(index)?);
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.columns.iter().map(|seen| seen.bytes).sum()
    }
}

impl Seen {
    fn add(&mut self, stored: ValueRef) {
        self.kinds.retain(|kind| fitted(kind, stored).is_some());
        let bytes: &[u8] = match stored {
            ValueRef::Null => return,
            ValueRef::Integer(value) => &value.to_le_bytes(),
            ValueRef::Real(value) => &value.to_le_bytes(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes,
        };
        self.bytes += bytes.len();
        self.hashes.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes));
    }
}
