//! Where a table's files are and how to read them, or a view's statement.

use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::{
    common::{not_impl_err, plan_datafusion_err, plan_err},
    error::Result,
    logical_expr::CreateExternalTable,
};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::{Format, csv};
use serde::{Deserialize, Serialize};

/// Stored as JSON in the catalog, whose version covers this layout.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) locations: Vec<String>,
    /// A `STORED AS` word. Without one, extensions decide.
    format: Option<String>,
    /// Names and Arrow types. Without any, the files decide.
    columns: Vec<(String, String)>,
    delimiter: Option<u8>,
    no_header: bool,
    /// Gleaner made the one folder in `locations`, and deletes it with the table.
    owned: bool,
    /// A `CREATE VIEW` statement, in place of all the rest.
    pub(super) view: Option<String>,
}

fn encoding(word: &str) -> Option<Encoding> {
    match Format::named(word) {
        Some(Format::Parquet) => Some(Encoding::Parquet),
        Some(Format::Csv) => Some(Encoding::Csv),
        None => word.eq_ignore_ascii_case("files").then_some(Encoding::Files),
    }
}

impl Definition {
    pub(super) fn at(locations: Vec<String>) -> Self {
        Self { locations, ..Self::default() }
    }

    pub(super) fn owning(folder: &Path) -> Self {
        Self { owned: true, ..Self::at(vec![folder.to_string_lossy().into_owned()]) }
    }

    pub(super) fn owned_folder(&self) -> Option<PathBuf> {
        self.locations.first().filter(|_| self.owned).map(PathBuf::from)
    }

    pub(super) fn of_view(statement: String) -> Self {
        Self { view: Some(statement), ..Self::default() }
    }

    pub(super) fn declared(statement: &CreateExternalTable) -> Result<Self> {
        match encoding(&statement.file_type) {
            None => return not_impl_err!("tables stored as {}; use PARQUET, CSV or FILES", statement.file_type),
            Some(Encoding::Files) if !statement.schema.fields().is_empty() => {
                return plan_err!("a table of files has columns of its own; add others with a view");
            }
            Some(_) => {}
        }
        if !statement.table_partition_cols.is_empty() {
            return not_impl_err!("PARTITIONED BY");
        }
        let fields = statement.schema.fields().iter();
        let mut definition = Self {
            format: Some(statement.file_type.clone()),
            columns: fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect(),
            ..Self::at(statement.locations.clone())
        };
        for (option, value) in &statement.options {
            match (option.trim_start_matches("format."), value.to_lowercase().as_bytes()) {
                ("has_header", b"true") => {}
                ("has_header", b"false") => definition.no_header = true,
                ("delimiter", b"\\t") => definition.delimiter = Some(b'\t'),
                ("delimiter", &[byte]) => definition.delimiter = Some(byte),
                _ => return plan_err!("cannot set {option} to '{value}'; the options are has_header and delimiter"),
            }
        }
        Ok(definition)
    }

    pub(super) fn encoding(&self) -> Option<Encoding> {
        self.format.as_deref().and_then(encoding)
    }

    pub(super) fn csv(&self) -> csv::Options {
        csv::Options { delimiter: self.delimiter, header: !self.no_header }
    }

    pub(super) fn schema(&self) -> Result<Option<Schema>> {
        let field = |(name, kind): &(String, String)| {
            let kind: DataType = kind.parse().map_err(|error| plan_datafusion_err!("column {name}: {error}"))?;
            Ok(Field::new(name, kind, true))
        };
        let fields = self.columns.iter().map(field).collect::<Result<Vec<_>>>()?;
        Ok((!fields.is_empty()).then(|| Schema::new(fields)))
    }
}
