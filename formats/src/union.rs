//! Many files as one table.

use std::collections::HashMap;

use arrow::datatypes::{Field, Schema};

use crate::{Column, Error, Outline, Reading, Result, reading::Place};

/// How a table's columns are found in its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// A name that no column has exactly matches one that differs only in case.
    ByName,
    ByPosition,
}

/// The columns of all of a table's files, and all that is known of each.
pub struct Union {
    matching: Matching,
    columns: Vec<Column>,
    by_name: HashMap<String, usize>,
}

impl Union {
    pub fn new(matching: Matching) -> Self {
        Self { matching, columns: Vec::new(), by_name: HashMap::new() }
    }

    pub fn add(&mut self, outline: &Outline) {
        for (position, column) in outline.columns.iter().enumerate() {
            match self.find(outline, position) {
                Some(known) => self.columns[known].evidence.merge(&column.evidence),
                None => {
                    self.by_name.insert(column.name.clone(), self.columns.len());
                    self.columns.push(column.clone());
                }
            }
        }
    }

    fn find(&self, outline: &Outline, position: usize) -> Option<usize> {
        let name = &outline.columns[position].name;
        match self.matching {
            Matching::ByPosition => (position < self.columns.len()).then_some(position),
            Matching::ByName => (self.by_name.get(name).copied())
                .or_else(|| alike(&outline.columns, position, self.columns.iter().map(|column| &column.name))),
        }
    }

    /// In the order of first appearance, all nullable. Text is `Utf8View`, as is a column with no value.
    pub fn schema(&self) -> Schema {
        let field = |column: &Column| Field::new(&column.name, column.evidence.data_type(), true);
        Schema::new(self.columns.iter().map(field).collect::<Vec<_>>())
    }

    /// How to read `file`, once all have been added, as `schema`: [`Self::schema`] or a declared one.
    /// It fails if neither the file nor the others settle what a value means.
    pub fn reading(&self, file: &str, outline: &Outline, schema: &Schema) -> Result<Reading> {
        let mut places = vec![None; schema.fields().len()];
        let names = || schema.fields().iter().map(|field| field.name());
        for (position, Column { name, evidence }) in outline.columns.iter().enumerate() {
            let known = self.find(outline, position);
            let column = match self.matching {
                Matching::ByPosition => (position < places.len()).then_some(position),
                Matching::ByName => (known.filter(|&at| schema.fields().get(at).is_some_and(|f| f.name() == name)))
                    .or_else(|| names().position(|other| other == name))
                    .or_else(|| alike(&outline.columns, position, names())),
            };
            let Some(column) = column else { continue };
            let others = known.map_or(evidence, |known| &self.columns[known].evidence);
            let spelling = evidence.spelling(others, schema.field(column).data_type()).map_err(|(line, cause)| {
                Error::Malformed { file: file.to_owned(), line: Some(line), cause: format!("column {name}: {cause}") }
            })?;
            places[column] = Some(Place { position, name: name.clone(), spelling });
        }
        Ok(Reading { layout: outline.layout.clone(), places })
    }
}

/// The first of `names` that differs only in case from a file's column, unless the file has two such.
fn alike<'a>(columns: &[Column], position: usize, mut names: impl Iterator<Item = &'a String>) -> Option<usize> {
    let is_alike = |other: &String| other.eq_ignore_ascii_case(&columns[position].name);
    names.position(is_alike).filter(|_| columns.iter().filter(|column| is_alike(&column.name)).count() == 1)
}
