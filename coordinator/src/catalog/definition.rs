//! Where a table's files are and how to read them, or a view's statement.

use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
    logical_expr::CreateExternalTable,
};
use gleaner_formats::Format::Csv;
use gleaner_shared_fs::Format;
use serde::{Deserialize, Serialize};

/// Stored as JSON in the catalog, whose version covers this layout.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Definition {
    pub(super) locations: Vec<String>,
    /// A `STORED AS` word. Without one, extensions decide.
    format: Option<String>,
    /// Names and Arrow types. Without any, the files decide.
    columns: Vec<(String, String)>,
    /// The columns that folders' names give, each with its Arrow type if that was declared.
    partitions: Vec<(String, Option<String>)>,
    /// A table stored with none has the next two in their place.
    options: Option<Vec<(String, String)>>,
    #[serde(skip_serializing)]
    delimiter: Option<u8>,
    #[serde(skip_serializing)]
    no_header: bool,
    /// Gleaner made the one folder in `locations`, and deletes it with the table.
    owned: bool,
    /// A `CREATE VIEW` statement, in place of all the rest.
    pub(super) view: Option<String>,
}

fn parse_type(column: &str, kind: &str) -> Result<DataType> {
    kind.parse().map_err(|error| plan_datafusion_err!("column {column}: {error}"))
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
        let fields = statement.schema.fields().iter();
        let mut columns: Vec<_> = fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect();
        if statement.file_type.eq_ignore_ascii_case("files") && columns.len() + statement.table_partition_cols.len() > 0
        {
            return plan_err!("a table of files has columns of its own; add others with a view");
        }
        let partition = |written: &String| {
            let name = written.trim_matches('"');
            match columns.iter().position(|(column, _)| column.eq_ignore_ascii_case(name)).map(|at| columns.remove(at))
            {
                Some((name, kind)) => (name, Some(kind)),
                None => (name.to_owned(), None),
            }
        };
        let partitions = statement.table_partition_cols.iter().map(partition).collect();
        let option = |(key, value): (&String, &String)| (key.trim_start_matches("format.").to_owned(), value.clone());
        let mut options: Vec<_> = statement.options.iter().map(option).collect();
        options.sort();
        Ok(Self {
            format: Some(statement.file_type.clone()),
            columns,
            partitions,
            options: Some(options),
            ..Self::at(statement.locations.clone())
        })
    }

    /// The format is among them. Of two with one key, the later counts.
    pub(super) fn options(&self) -> Vec<(String, String)> {
        let mut options = Vec::from_iter(self.format.clone().map(|word| ("format".to_owned(), word)));
        match &self.options {
            Some(given) => options.extend(given.iter().cloned()),
            None if self.format.as_deref().and_then(Format::named) == Some(Format::Records(Csv)) => {
                options.push(("header".to_owned(), (!self.no_header).to_string()));
                options.extend(self.delimiter.map(|byte| ("delimiter".to_owned(), char::from(byte).to_string())));
            }
            None => {}
        }
        options
    }

    pub(super) fn with_options(self, more: &[(String, String)]) -> Self {
        Self { options: Some([&self.options(), more].concat()), format: None, ..self }
    }

    /// Those that the files hold, if they were declared.
    pub(super) fn columns(&self) -> Result<Option<Fields>> {
        let field = |(name, kind): &(String, String)| Ok(Field::new(name, parse_type(name, kind)?, true));
        let fields = self.columns.iter().map(field).collect::<Result<Fields>>()?;
        Ok((!fields.is_empty()).then_some(fields))
    }

    pub(super) fn partitions(&self) -> Result<Vec<(String, Option<DataType>)>> {
        let parse = |(name, kind): &(String, Option<String>)| {
            Ok((name.clone(), kind.as_ref().map(|kind| parse_type(name, kind)).transpose()?))
        };
        self.partitions.iter().map(parse).collect()
    }
}
