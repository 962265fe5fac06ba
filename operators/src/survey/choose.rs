//! Chooses which of the files at a table's locations are the table, and their format.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use arrow::datatypes::DataType;
use datafusion::{common::plan_err, error::Result};
use gleaner_formats::{
    Format::{Arrow, Csv, Excel, Json, Orc, Xml},
    Layout, Options,
};
use gleaner_shared_fs::{Error, Fetched, Format, Listed, Search, is_note};

use super::{Method, Surveyor};
use crate::external;

/// A glance at a folder stops after so many files.
const GLANCED_FILES: usize = 500;

pub struct Listing {
    /// `None` if each file is a row.
    pub format: Option<Format>,
    pub files: Vec<Listed>,
    /// How many files of other kinds lie among them, notes aside.
    pub passed_over: usize,
}

impl Listing {
    /// `declared` is the types that a statement gave the columns.
    pub fn method(&self, options: &[(String, String)], declared: Vec<DataType>) -> Result<Method> {
        let mut options = options.iter().filter(|(key, _)| key != "format").map(|(key, value)| (key, value));
        let Some(Format::Records(format)) = self.format else {
            let (method, kind) =
                self.format.map_or((Method::Files, "a table of files"), |_| (Method::Parquet, "Parquet"));
            return options.next().map_or(Ok(method), |(key, _)| plan_err!("{kind} has no option {key}; it has none"));
        };
        let declared = if format == Csv { declared } else { Vec::new() };
        let options = Options { declared, ..Options::parse(format, options).map_err(external)? };
        Ok(Method::Records(format, Arc::new(options)))
    }
}

/// The format that the option `format` names, and within that `None` for files as rows.
fn stated(options: &[(String, String)]) -> Result<Option<Option<Format>>> {
    match options.iter().rfind(|(key, _)| key == "format") {
        None => Ok(None),
        Some((_, word)) if word.eq_ignore_ascii_case("files") => Ok(Some(None)),
        Some((_, word)) if let format @ Some(_) = Format::named(word) => Ok(Some(format)),
        Some((_, word)) => {
            plan_err!("there is no format {word}; use PARQUET, CSV, JSON, ORC, ARROW, XML, EXCEL or FILES")
        }
    }
}

impl Surveyor {
    /// Unless the options state a format, the files' names decide.
    pub async fn list(&self, name: &str, locations: &[String], options: &[(String, String)]) -> Result<Listing> {
        self.list_some(name, locations, options, usize::MAX).await
    }

    /// What the first few files' names and one file's head tell, in short phrases.
    pub async fn glance(
        &self,
        name: &str,
        locations: &[String],
        options: &[(String, String)],
    ) -> Result<(Listing, Vec<String>)> {
        let listing = self.list_some(name, locations, options, GLANCED_FILES).await?;
        let mut phrases = vec![listing.format.map_or("files", Format::name).to_owned()];
        if let Method::Records(format @ (Csv | Json), options) = listing.method(options, Vec::new())?
            && let Some(first) = listing.files.first()
        {
            let file = self.storage.open(&first.version, None).map_err(external)?;
            let source = Fetched::new(file, 0..0, Arc::default()).await.map_err(external)?;
            let layout = source.apart(move |source| Layout::read(source, format, &options)).await;
            phrases.extend(layout.map_err(external)?.detected());
        }
        Ok((listing, phrases))
    }

    async fn list_some(
        &self,
        name: &str,
        locations: &[String],
        options: &[(String, String)],
        enough: usize,
    ) -> Result<Listing> {
        let (stated, mut files, mut others) = (stated(options)?, Vec::new(), 0);
        let list = async |location: &str, search| self.storage.list(location, Search { enough, ..search }).await;
        let mut empty = None;
        for location in locations.iter().filter(|_| stated != Some(None)) {
            let mut found = list(location, Search::DATA).await.map_err(external)?;
            let mut count = found.files.len() + found.others;
            if let Some(format) = stated
                && (count > 1 || found.files.is_empty())
            {
                found.files.retain(|file| Format::of(&file.name) == format);
                count -= drop_notes(&mut found.files, 0);
                // Hive's files have no extension, and an instrument's have their own.
                if found.files.is_empty() {
                    found = list(location, Search::ALL).await.map_err(external)?;
                    let is_data = |file: &Listed| file.version.size.0 > 0 && !is_note(&file.name);
                    found.files.retain(|file| is_data(file) && Format::of(&file.name).is_none());
                }
            }
            empty = empty.or(found.files.is_empty().then_some(location));
            others += count.saturating_sub(found.files.len());
            files.append(&mut found.files);
        }
        let (format, others) = match stated {
            Some(format) => (format, others),
            None => by_names(name, &mut files, others)?,
        };
        // A glance needs no file of a table of files.
        if format.is_none() && enough < usize::MAX {
            return Ok(Listing { format, files: Vec::new(), passed_over: 0 });
        }
        if format.is_none() {
            files.clear();
            for location in locations {
                let all = self.storage.list_all(location).await.map_err(external)?;
                files.extend(all.into_iter().map(|version| Listed { name: String::new(), version }));
            }
        }
        let is_other = |file: &Listed| Format::of(&file.version.path).is_none();
        if let Some(location) = empty.filter(|_| format.is_some() || !files.iter().any(is_other)) {
            return Err(external(Error::NoMatch(location.clone())));
        }
        if locations.len() > 1 {
            let mut seen = HashSet::new();
            files.retain(|file| seen.insert(file.version.path.clone()));
        }
        Ok(Listing { format, files, passed_over: if format.is_some() { others } else { 0 } })
    }
}

/// Unless there is nothing else. Says how many there were.
fn drop_notes(files: &mut Vec<Listed>, others: usize) -> usize {
    let before = files.len();
    if others > 0 || files.iter().any(|file| !is_note(&file.name)) {
        files.retain(|file| !is_note(&file.name));
    }
    before - files.len()
}

/// Leaves the files of the table's format, and gives that with the number of the others.
fn by_names(name: &str, files: &mut Vec<Listed>, mut others: usize) -> Result<(Option<Format>, usize)> {
    drop_notes(files, others);
    let mut counts = BTreeMap::<_, usize>::new();
    for file in files.iter() {
        let Some(format) = Format::of(&file.name) else {
            let path = name.replace('\'', "''");
            return plan_err!(
                "the name of {name} tells no format; give one, as in FROM read('{path}', format => 'csv')"
            );
        };
        *counts.entry(format).or_default() += 1;
    }
    // These often describe other files, such as images, or the columns of binary ones.
    let may_describe = |format: &Format| matches!(format, Format::Records(Json | Xml | Excel));
    let is_binary = |format: &Format| matches!(format, Format::Parquet | Format::Records(Orc | Arrow));
    if counts.keys().all(may_describe) && others >= files.len() {
        return Ok((None, others));
    }
    if counts.keys().any(is_binary) {
        let before = files.len();
        files.retain(|file| !file.name.ends_with(".json") && !file.name.ends_with(".xml"));
        others += before - files.len();
        counts.retain(|format, _| files.iter().any(|file| Format::of(&file.name) == Some(*format)));
    }
    match counts.into_keys().collect::<Vec<_>>()[..] {
        [one, other, ..] => plan_err!(
            "{name} holds both {} and {} files; choose one kind with a glob, or as in FROM read('{}', format => '{}')",
            one.name(),
            other.name(),
            name.replace('\'', "''"),
            one.name().to_lowercase()
        ),
        ref only => Ok((only.first().copied(), others)),
    }
}
