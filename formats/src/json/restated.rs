//! A small table of another format, written again as JSON so that it is typed and converted as JSON is.

use std::sync::Arc;

use serde::Serialize;

use super::{Form, Head};
use crate::{
    Error, Finding, InMemory, Options, Result, Source, Split, Stretch, Windows, coding::Coding, layout::Reader,
    reading::Wanted,
};

const MOST_BYTES: usize = 1 << 30;

pub(crate) struct Restated {
    source: Arc<dyn Source>,
    columns: Vec<String>,
    json: Vec<u8>,
    line: u64,
}

impl Restated {
    /// Rows may have other columns than these.
    pub(crate) fn new(source: &Arc<dyn Source>, columns: Vec<String>) -> Self {
        Self { source: source.clone(), columns, json: Vec::new(), line: 1 }
    }

    /// The row is put on the line that it came from, which messages then name.
    pub(crate) fn add(&mut self, line: u64, row: &impl Serialize) -> Result<()> {
        self.json.resize(self.json.len() + line.saturating_sub(self.line) as usize, b'\n');
        self.line = self.line.max(line);
        serde_json::to_writer(&mut self.json, row).map_err(|cause| Error::at_line(&*self.source, line, cause))?;
        if self.json.len() > MOST_BYTES {
            return Err(Error::malformed(&*self.source, "its rows hold more than 1 GiB; write them as CSV or Parquet"));
        }
        Ok(())
    }

    fn file(self) -> (Head, Arc<dyn Source>, Vec<String>) {
        let head = Head { coding: Coding::default(), form: Form::Lines, objects: true, strings_spell: true };
        (head, Arc::new(InMemory { name: self.source.name().to_owned(), bytes: self.json.into() }), self.columns)
    }

    pub(crate) fn examine(self, options: &Options) -> Result<Finding> {
        let whole = 0..self.source.size();
        let (head, json, columns) = self.file();
        let stretch = Stretch { bytes: 0..json.size(), exact: true, first_line: 1 };
        let mut finding = head.survey(&json, options, &stretch, &columns)?;
        finding.splits.iter_mut().for_each(|split| split.bytes = whole.clone());
        Ok(Finding { bytes: Some(whole), ..finding })
    }

    pub(crate) fn read(self, options: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows> {
        let (head, json, _) = self.file();
        Reader::read(&head, &json, options, &Split { bytes: 0..json.size(), ..split.clone() }, wanted)
    }
}
