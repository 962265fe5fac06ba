//! Lists a table's files, pins their versions and finds the columns that hold them all.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
    logical_expr::binary::binary_numeric_coercion,
};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_operators::external;
use gleaner_protocol::FileVersion;
use gleaner_shared_fs::{Format, Storage, csv};
use parking_lot::Mutex;

use super::{File, Split, Table, definition::Definition};

const FILES_AT_ONCE: usize = 16;

/// A CSV file's columns and its number of rows.
type Survey = (SchemaRef, u64);

pub(super) struct Opener {
    pub(super) storage: Arc<Storage>,
    surveys: Mutex<HashMap<(String, csv::Options), (FileVersion, Survey)>>,
}

impl Opener {
    pub(super) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, surveys: Mutex::default() }
    }

    pub(super) async fn open(&self, name: &str, definition: &Definition) -> Result<Table> {
        let mut listed = Vec::new();
        for location in &definition.locations {
            listed.extend(self.storage.list(location).await.map_err(external)?);
        }
        let format = match (definition.format(), listed.first()) {
            (Some(format), _) => format,
            (None, Some(&(_, Some(first)))) if listed.iter().all(|&(_, format)| format == Some(first)) => first,
            (None, Some((_, Some(_)))) => {
                return plan_err!("{name} holds both Parquet and CSV files; name one kind with a glob");
            }
            _ => return plan_err!("{name} is neither a .parquet nor a .csv file; use CREATE EXTERNAL TABLE"),
        };
        if listed.len() > 1 {
            listed.retain(|&(_, found)| found.is_none_or(|found| found == format));
        }
        let csv = (format == Format::Csv).then(|| definition.csv());
        let described = stream::iter(listed).map(|(version, _)| self.describe(version, csv)).buffered(FILES_AT_ONCE);
        let described: Vec<_> = described.try_collect().await?;

        let declared = definition.schema()?;
        let by_position = csv.is_some() && declared.is_some();
        let schema = match declared {
            Some(schema) => {
                for (file, found, _) in &described {
                    check_declared(&schema, found, by_position, &file.version.path)?;
                }
                schema
            }
            None => merge(described.iter().map(|(file, schema, _)| (&file.version.path, &**schema)), csv.is_some())?,
        };
        let splits = described
            .iter()
            .enumerate()
            .flat_map(|(file, (_, _, rows))| (0..).zip(rows).map(move |(index, &rows)| Split { file, index, rows }));
        let splits = splits.collect();
        let files = described.into_iter().map(|(file, ..)| file).collect();
        Ok(Table { name: name.to_owned(), schema: Arc::new(schema), files, splits, csv, by_position })
    }

    /// A file, its columns and the rows of each of its splits.
    async fn describe(&self, version: FileVersion, csv: Option<csv::Options>) -> Result<(File, SchemaRef, Vec<u64>)> {
        if let Some(options) = csv {
            let (schema, rows) = self.survey(&version, options).await.map_err(external)?;
            return Ok((File { version, footer: None }, schema, vec![rows]));
        }
        let (_, footer) = self.storage.open_parquet(&version, None).await.map_err(external)?;
        let rows = footer.parquet().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect();
        Ok((File { version: footer.version.clone(), footer: Some(footer.clone()) }, footer.schema().clone(), rows))
    }

    async fn survey(&self, version: &FileVersion, options: csv::Options) -> gleaner_shared_fs::Result<Survey> {
        let key = (version.path.clone(), options);
        if let Some((_, survey)) = self.surveys.lock().get(&key).filter(|(surveyed, _)| surveyed == version) {
            return Ok(survey.clone());
        }
        let (schema, rows) = csv::survey(self.storage.open(version, None)?, options).await?;
        let survey = (Arc::new(schema), rows);
        self.surveys.lock().insert(key, (version.clone(), survey.clone()));
        Ok(survey)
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
