//! Makes a table of surveyed files, with the columns that hold them all.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
    logical_expr::binary::binary_numeric_coercion,
};
use gleaner_operators::{Survey, scan};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::csv;

use super::{Catalog, Split, Table, definition::Definition};

impl Catalog {
    pub(super) async fn open(&self, name: &str, definition: &Definition) -> Result<Table> {
        let survey = self.opener.survey(name, &definition.locations, definition.encoding(), definition.csv()).await?;
        Table::open(name, definition, survey)
    }
}

impl Table {
    pub(super) fn open(name: &str, definition: &Definition, Survey { encoding, files }: Survey) -> Result<Self> {
        let (declared, is_csv) = (definition.schema()?, encoding == Encoding::Csv);
        let by_position = is_csv && declared.is_some();
        let schema = match declared {
            _ if encoding == Encoding::Files => scan::files::SCHEMA.clone(),
            Some(schema) => {
                for file in &files {
                    check_declared(&schema, &file.schema, by_position, &file.version.path)?;
                }
                Arc::new(schema)
            }
            None => Arc::new(merge(files.iter().map(|file| (&file.version.path, &*file.schema)), is_csv)?),
        };
        let splits = files.iter().enumerate();
        let splits =
            splits.flat_map(|(file, of)| (0..).zip(&of.rows).map(move |(index, &rows)| Split { file, index, rows }));
        let (splits, csv) = (splits.collect(), definition.csv());
        Ok(Self { name: name.to_owned(), schema, files, splits, encoding, csv, by_position, export: None })
    }
}

fn check_declared(declared: &Schema, found: &Schema, by_position: bool, path: &str) -> Result<()> {
    let (wanted, held) = (declared.fields().len(), found.fields().len());
    match declared.fields().iter().find(|field| found.index_of(field.name()).is_err()) {
        _ if by_position && wanted != held => plan_err!("{path} has {held} columns, but the table declares {wanted}"),
        Some(field) if !by_position => plan_err!("{path} has no column {}", field.name()),
        _ => Ok(()),
    }
}

/// Matches columns by name. One that a file lacks is NULL there.
fn merge<'a>(files: impl Iterator<Item = (&'a String, &'a Schema)>, is_csv: bool) -> Result<Schema> {
    let mut fields: Vec<(Field, usize)> = Vec::new();
    let mut positions = HashMap::new();
    let mut count = 0;
    for (path, schema) in files {
        count += 1;
        for found in schema.fields() {
            let position = *positions.entry(found.name()).or_insert_with(|| {
                fields.push((Field::new(found.name(), found.data_type().clone(), false), 0));
                fields.len() - 1
            });
            let (field, seen_in) = &mut fields[position];
            let kind = match (field.data_type(), found.data_type()) {
                (so_far, new) if is_csv => csv::widen(so_far, new),
                (so_far, new) if so_far == new || new.is_null() => so_far.clone(),
                (DataType::Null, new) => new.clone(),
                (so_far, new) => binary_numeric_coercion(so_far, new).ok_or_else(|| {
                    plan_datafusion_err!("column {} is {new} in {path} but {so_far} in earlier files", found.name())
                })?,
            };
            *field = Field::new(found.name(), kind, field.is_nullable() || found.is_nullable());
            *seen_in += 1;
        }
    }
    let finish = |(field, seen_in): (Field, usize)| {
        let kind = if is_csv && field.data_type().is_null() { &DataType::Utf8View } else { field.data_type() };
        Field::new(field.name(), kind.clone(), field.is_nullable() || seen_in < count)
    };
    Ok(Schema::new(fields.into_iter().map(finish).collect::<Vec<_>>()))
}
