//! Lists a table's files, pins their versions, and finds each one's columns and splits. A
//! coordinator does this for its roots, and an agent for a folder that it exports.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{common::plan_err, error::Result};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_protocol::{Encoding, FileVersion};
use gleaner_shared_fs::{Error, Footer, Format, Storage, csv};
use parking_lot::Mutex;

use crate::{external, scan::files};

const FILES_AT_ONCE: usize = 16;

pub struct Survey {
    pub encoding: Encoding,
    pub files: Vec<Surveyed>,
}

#[derive(Debug)]
pub struct Surveyed {
    pub version: FileVersion,
    pub footer: Option<Arc<Footer>>,
    pub schema: SchemaRef,
    /// Of each split.
    pub rows: Vec<u64>,
}

/// A CSV file's columns and its number of rows.
type Counted = (SchemaRef, u64);

pub struct Surveyor {
    pub storage: Arc<Storage>,
    counted: Mutex<HashMap<(String, csv::Options), (FileVersion, Counted)>>,
}

impl Surveyed {
    pub(crate) fn parquet(footer: Arc<Footer>) -> Self {
        let rows = footer.parquet().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect();
        Self { version: footer.version.clone(), schema: footer.schema().clone(), footer: Some(footer), rows }
    }

    pub(crate) fn as_row(version: FileVersion) -> Self {
        Self { version, footer: None, schema: files::SCHEMA.clone(), rows: vec![1] }
    }
}

impl Surveyor {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self { storage, counted: Mutex::default() }
    }

    /// The entry of the roots that a table's name stands for.
    pub fn locate(&self, name: &str) -> Result<Option<String>> {
        let mut entries = self.storage.entries().map_err(external)?;
        // SQL lowers the case of a name that is not quoted.
        let mut paths: Vec<_> = entries.remove(name).unwrap_or_else(|| {
            entries.into_iter().filter(|(stem, _)| stem.to_lowercase() == name).flat_map(|(_, paths)| paths).collect()
        });
        match paths.len() {
            0 => Ok(name.contains(['/', '.', '*']).then(|| name.to_owned())),
            1 => Ok(paths.pop()),
            _ => plan_err!("{name} could be any of {}; write the path in quotes", paths.join(", ")),
        }
    }

    /// With no `encoding`, extensions decide, and where none names a format each file is a row.
    pub async fn survey(
        &self,
        name: &str,
        locations: &[String],
        encoding: Option<Encoding>,
        options: csv::Options,
    ) -> Result<Survey> {
        if encoding == Some(Encoding::Files) {
            return self.as_rows(locations).await;
        }
        let mut listed = Vec::new();
        for location in locations {
            match self.storage.list(location).await {
                Err(none @ Error::NoMatch(_)) if encoding.is_none() => {
                    let rows = self.as_rows(locations).await?;
                    let is_other = |file: &Surveyed| Format::of(&file.version.path).is_none();
                    return if rows.files.iter().any(is_other) { Ok(rows) } else { Err(external(none)) };
                }
                files => listed.extend(files.map_err(external)?),
            }
        }
        let format = match (encoding, listed.first()) {
            (Some(Encoding::Csv), _) => Format::Csv,
            (Some(_), _) => Format::Parquet,
            (None, Some(&(_, Some(first)))) if listed.iter().all(|&(_, format)| format == Some(first)) => first,
            (None, Some((_, Some(_)))) => {
                return plan_err!("{name} holds both Parquet and CSV files; name one kind with a glob");
            }
            _ => return plan_err!("{name} is neither a .parquet nor a .csv file; use CREATE EXTERNAL TABLE"),
        };
        if listed.len() > 1 {
            listed.retain(|&(_, found)| found.is_none_or(|found| found == format));
        }
        let described = stream::iter(listed).map(|(version, _)| self.describe(version, format, options));
        let files = described.buffered(FILES_AT_ONCE).try_collect().await.map_err(external)?;
        Ok(Survey { encoding: if format == Format::Csv { Encoding::Csv } else { Encoding::Parquet }, files })
    }

    async fn as_rows(&self, locations: &[String]) -> Result<Survey> {
        let mut files = Vec::new();
        for location in locations {
            files.extend(self.storage.list_all(location).await.map_err(external)?.into_iter().map(Surveyed::as_row));
        }
        Ok(Survey { encoding: Encoding::Files, files })
    }

    async fn describe(&self, version: FileVersion, format: Format, options: csv::Options) -> Result<Surveyed, Error> {
        if format == Format::Parquet {
            return Ok(Surveyed::parquet(self.storage.open_parquet(&version, None).await?.1));
        }
        let key = (version.path.clone(), options);
        let known = self.counted.lock().get(&key).filter(|(counted, _)| *counted == version).cloned();
        let (schema, rows) = match known {
            Some((_, counted)) => counted,
            None => {
                let (schema, rows) = csv::survey(self.storage.open(&version, None)?, options).await?;
                let counted = (Arc::new(schema), rows);
                self.counted.lock().insert(key, (version.clone(), counted.clone()));
                counted
            }
        };
        Ok(Surveyed { version, footer: None, schema, rows: vec![rows] })
    }
}
