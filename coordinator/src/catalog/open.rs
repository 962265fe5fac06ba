//! Makes a table of the files that a definition names.
//!
//! A partitioned table may leave files unopened: all of them if its columns are declared, and
//! otherwise those that cannot be read. A query opens, or fails on, only those that it cannot prune.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use datafusion::{common::plan_err, error::Result};
use gleaner_operators::{
    scan::{Form, files, findings, rejects},
    survey::{Content, Errand, Examiner, Listing, Method, Outcome, Surveyed, Surveyor},
};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::Listed;

use super::{
    Catalog, Split, Table,
    columns::{self, Forms},
    definition::Definition,
    partitions::Partition,
};

tokio::task_local! {
    static EXAMINER: Arc<dyn Examiner>;
}

/// The tables that `work` opens give their long surveys to `examiner`.
pub async fn examined_by<T>(examiner: Arc<dyn Examiner>, work: impl Future<Output = T>) -> T {
    EXAMINER.scope(examiner, work).await
}

/// Opens a table's files.
#[derive(Clone)]
pub(super) struct Opener {
    surveyor: Arc<Surveyor>,
    pub(super) method: Method,
}

impl Opener {
    async fn survey(&self, name: &str, files: &[Listed]) -> Result<Vec<Outcome>> {
        let examiner = EXAMINER.try_with(Arc::clone).ok();
        self.surveyor.survey(name, files, &self.method, examiner.as_deref()).await
    }
}

impl Catalog {
    pub(super) async fn open(&self, name: &str, definition: &Definition, whole: bool) -> Result<Table> {
        let (options, declared, keys) = (definition.options(), definition.columns()?, definition.partitions()?);
        let listing = self.surveyor.list(name, &definition.locations, &options).await?;
        let types = declared.iter().flatten().map(|field| field.data_type().clone()).collect();
        let opener = Opener { surveyor: self.surveyor.clone(), method: listing.method(&options, types)? };
        let Listing { files: listed, passed_over, .. } = listing;
        let (is_lazy, is_keyed) = (!whole && declared.is_some() && !keys.is_empty(), !keys.is_empty());
        let mut partitions = Partition::all(&listed, keys)?;
        if let Some(declared) = declared.as_ref().filter(|_| !is_keyed) {
            partitions.retain(|partition| position(declared, &partition.name).is_some());
        }
        let unknown = |file: Listed| Surveyed::unknown(file.version);
        let files = match is_lazy {
            true => listed.into_iter().map(unknown).collect(),
            false => match opener.survey(name, &listed).await? {
                found if !whole && !partitions.is_empty() && found.iter().any(Result::is_ok) => {
                    found.into_iter().zip(listed).map(|(found, file)| found.unwrap_or_else(|_| unknown(file))).collect()
                }
                found => found.into_iter().collect::<Result<_>>()?,
            },
        };
        let is_checked = declared.is_some() && !is_lazy;
        let table = Table::new(name, opener.method.encoding(), files, declared, partitions)?;
        if is_checked && let Some(field) = table.unheld_column() {
            return plan_err!("no file of {name} has a column {field}");
        }
        Ok(Table { opener: Some(opener), passed_over, ..table })
    }
}

fn position(fields: &[Arc<Field>], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

impl Table {
    pub(super) fn new(
        name: &str,
        encoding: Encoding,
        files: Vec<Arc<Surveyed>>,
        declared: Option<Fields>,
        partitions: Vec<Partition>,
    ) -> Result<Self> {
        let (held, forms) = match encoding {
            Encoding::Parquet => columns::of_footers(&files, declared)?,
            Encoding::Records => columns::of_outlines(&files, declared)?,
            _ => (files::SCHEMA.fields().clone(), Forms::new(files.iter().map(|_| Ok(Form::Plain)))?),
        };
        if held.is_empty() {
            return plan_err!("{name} has no columns, since it is empty");
        }
        let mut fields = held.to_vec();
        let place = |partition: Partition| {
            let column = position(&held, &partition.name).unwrap_or_else(|| {
                fields.push(Arc::new(Field::new(&partition.name, partition.values.data_type().clone(), true)));
                fields.len() - 1
            });
            (column, partition)
        };
        let partitions = partitions.into_iter().map(place).collect();
        Ok(Self {
            partitions,
            held: held.len(),
            ..Self::bare(name, encoding, Arc::new(Schema::new(fields)), files, forms)
        })
    }

    fn bare(name: &str, encoding: Encoding, schema: Arc<Schema>, files: Vec<Arc<Surveyed>>, forms: Forms) -> Self {
        let mut splits = Vec::new();
        for (file, surveyed) in files.iter().enumerate() {
            let rows = match &surveyed.content {
                Content::Unknown => vec![1],
                Content::Parquet(groups) => groups.rows().to_vec(),
                Content::Outline(outline) if encoding == Encoding::Rejects => {
                    outline.splits.iter().map(|split| split.rejected).collect()
                }
                Content::Outline(outline) => outline.splits.iter().map(|split| split.rows).collect(),
                Content::Stretches(stretches) => vec![1; stretches.len()],
            };
            splits.extend((0..).zip(rows).map(|(index, rows)| Split { file, index, rows }));
        }
        Self {
            name: name.to_owned(),
            held: schema.fields().len(),
            schema,
            files,
            splits,
            encoding,
            export: None,
            forms,
            partitions: Vec::new(),
            passed_over: 0,
            opener: None,
        }
    }

    /// A row for each errand, in their order, of what it finds.
    pub fn of_errands(name: &str, errands: &[Errand]) -> Result<Self> {
        let by_file = || errands.chunk_by(|a, b| a.file == b.file);
        let file = |errands: &[Errand]| {
            let content = Content::Stretches(errands.iter().map(|errand| errand.stretch.clone()).collect());
            Arc::new(Surveyed { version: errands[0].file.clone(), content })
        };
        let forms = Forms::new(by_file().map(|errands| Ok(Form::clone(&errands[0].form))))?;
        Ok(Self::bare(name, Encoding::Findings, findings::SCHEMA.clone(), by_file().map(file).collect(), forms))
    }

    /// The rows that were set aside from it.
    pub(super) fn into_rejects(self) -> Self {
        let Self { name, files, forms, export, .. } = self;
        Self { export, ..Self::bare(&name, Encoding::Rejects, rejects::SCHEMA.clone(), files, forms) }
    }

    /// A declared column that nothing gives, in a table that has rows.
    fn unheld_column(&self) -> Option<&String> {
        let is_given =
            |column: usize| self.forms.distinct.iter().any(|form| form.has(column)) || self.partition(column).is_some();
        let column = (0..self.held).find(|&column| !is_given(column)).filter(|_| self.rows() > 0.0)?;
        Some(self.schema.field(column).name())
    }

    /// The same table with only the files of `splits`, if some of those had still to be opened.
    pub async fn open_only(&self, splits: &[usize]) -> Result<Option<Self>> {
        let Some(opener) = self.opener.as_ref().filter(|opener| opener.method != Method::Files) else {
            return Ok(None);
        };
        let mut kept: Vec<_> = splits.iter().map(|&split| self.splits[split].file).collect();
        kept.dedup();
        if !kept.iter().any(|&file| matches!(self.files[file].content, Content::Unknown)) {
            return Ok(None);
        }
        let listed = |&file: &usize| Listed { name: String::new(), version: self.files[file].version.clone() };
        let files = opener.survey(&self.name, &kept.iter().map(listed).collect::<Vec<_>>()).await?;
        let partitions = self.partitions.iter().map(|(_, partition)| partition.only(&kept)).collect::<Result<_>>()?;
        let (files, held) = (files.into_iter().collect::<Result<_>>()?, self.schema.fields()[..self.held].into());
        Self::new(&self.name, self.encoding, files, Some(held), partitions).map(Some)
    }
}
