//! Reads a file's splits as a table's columns.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, new_null_array},
    datatypes::{DataType, FieldRef},
};
use serde::{Deserialize, Serialize};

use crate::{Layout, Result, Source, Split, typing::Spelling};

/// The most rows that a window should have.
pub const WINDOW_ROWS: usize = 8192;

/// Some rows, whose columns are converted only when asked for.
pub trait Window: Send + Sync {
    fn rows(&self) -> usize;

    /// The values of the rows `picked`, which ascend, or of all rows.
    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef>;
}

/// Each step may block on the source.
pub type Windows = Box<dyn Iterator<Item = Result<Box<dyn Window>>> + Send>;
pub type Rejects = Box<dyn Iterator<Item = Result<Reject>> + Send>;

/// A row that was set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    pub line: u64,
    pub text: String,
    pub cause: String,
}

/// All that an agent needs to read one file's splits. Files that are written alike have equal readings.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reading {
    pub(crate) layout: Layout,
    /// For each of the table's columns; `None` where the file lacks it.
    pub(crate) places: Vec<Option<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) position: usize,
    pub(crate) name: String,
    pub(crate) spelling: Spelling,
}

/// A column that a format is asked for. The file has it, though a given split may not.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    /// Among the outline's columns.
    pub(crate) position: usize,
    /// As the outline has it.
    pub(crate) name: String,
    pub(crate) spelling: Spelling,
    /// The table's type, which the window must give exactly.
    pub(crate) data_type: DataType,
}

impl Reading {
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How the file writes the table's column, where that is unusual: `day first`, `decimal comma`.
    pub fn detected(&self, column: usize) -> Vec<String> {
        let spelling = self.places.get(column).and_then(Option::as_ref).map(|place| place.spelling);
        spelling.and_then(Spelling::detected).into_iter().map(str::to_owned).collect()
    }

    /// Where the table's column lies among the file's, for [`Split::bounds_of`].
    pub fn position(&self, column: usize) -> Option<usize> {
        Some(self.places.get(column)?.as_ref()?.position)
    }

    /// For a table of just these columns. One past the last is a column that the file lacks.
    pub fn project(&self, columns: &[usize]) -> Self {
        let places = columns.iter().map(|&column| self.places.get(column).cloned().flatten()).collect();
        Self { layout: self.layout.clone(), places }
    }

    /// `fields` are the table's columns, and so the windows'. Those that the file lacks are NULL.
    pub fn read(&self, source: &Arc<dyn Source>, split: &Split, fields: &[FieldRef]) -> Result<Windows> {
        let mut wanted = Vec::new();
        let slot = |(column, field): (usize, &FieldRef)| {
            let data_type = field.data_type().clone();
            let Some(Some(Place { position, name, spelling })) = self.places.get(column).cloned() else {
                return Slot::Absent(data_type);
            };
            wanted.push(Wanted { position, name, spelling, data_type });
            Slot::Wanted(wanted.len() - 1)
        };
        let slots: Arc<[Slot]> = fields.iter().enumerate().map(slot).collect();
        let windows = self.layout.reader().read(source, &self.layout.options, split, wanted)?;
        Ok(Box::new(windows.map(move |window| Ok(Box::new(Filled { window: window?, slots: slots.clone() }) as _))))
    }

    pub fn rejects(&self, source: &Arc<dyn Source>, split: &Split) -> Result<Rejects> {
        self.layout.reader().rejects(source, &self.layout.options, split)
    }
}

enum Slot {
    Wanted(usize),
    Absent(DataType),
}

struct Filled {
    window: Box<dyn Window>,
    slots: Arc<[Slot]>,
}

impl Window for Filled {
    fn rows(&self) -> usize {
        self.window.rows()
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef> {
        match &self.slots[index] {
            Slot::Wanted(index) => self.window.column(*index, picked),
            Slot::Absent(data_type) => Ok(new_null_array(data_type, picked.map_or(self.rows(), <[u32]>::len))),
        }
    }
}
