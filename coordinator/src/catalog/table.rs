//! A table as one query sees it: pinned files, cut into splits.

use std::{fmt, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{error::Result, logical_expr::Expr};
use gleaner_operators::{
    scan::files,
    survey::{Content, Surveyed},
};
use gleaner_protocol::{Encoding, FileSplits};

use super::{Relation, columns::Forms, open::Opener, partitions::Partition};
use crate::planner::for_scan;

pub struct Table {
    pub name: String,
    pub schema: SchemaRef,
    pub files: Vec<Arc<Surveyed>>,
    /// In order of file, and within a file in its own order.
    pub splits: Vec<Split>,
    pub encoding: Encoding,
    /// The export whose agent alone can read its files.
    pub export: Option<String>,
    /// How many of the columns, the first ones, are the files' own.
    pub(super) held: usize,
    pub(super) forms: Forms,
    /// Each with its column. A file that has that column itself gives its own values.
    pub(super) partitions: Vec<(usize, Partition)>,
    pub(super) passed_over: usize,
    pub(super) opener: Option<Opener>,
}

#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub file: usize,
    pub index: u32,
    pub rows: u64,
}

/// Some of a table's columns, and what a unit is told of how the files hold them.
pub struct Projection {
    pub columns: Vec<usize>,
    forms: Vec<Arc<str>>,
}

impl Table {
    pub fn rows(&self) -> f64 {
        self.splits.iter().map(|split| split.rows as f64).sum()
    }

    pub fn bytes(&self) -> f64 {
        self.files.iter().map(|file| file.version.size.0 as f64).sum()
    }

    pub(super) fn partition(&self, column: usize) -> Option<&Partition> {
        self.partitions.iter().find(|(at, _)| *at == column).map(|(_, partition)| partition)
    }

    pub fn project(&self, columns: Vec<usize>) -> Result<Projection> {
        let names = || columns.iter().map(|&column| self.schema.field(column).name());
        let forms = self.forms.distinct.iter().map(|form| form.encode(&columns, names())).collect::<Result<_>>()?;
        Ok(Projection { columns, forms })
    }

    /// `splits` are some of one file's, and at least one.
    pub fn file_splits(&self, splits: &[Split], projection: &Projection) -> FileSplits {
        let file = splits[0].file;
        let place = |split: &Split| match &self.files[file].content {
            Content::Outline(outline) => {
                let split =
                    gleaner_formats::Split { bounds: Vec::new(), ..outline.splits[split.index as usize].clone() };
                serde_json::to_string(&split).ok()
            }
            Content::Stretches(stretches) => serde_json::to_string(&stretches[split.index as usize]).ok(),
            Content::Unknown | Content::Parquet(_) => None,
        };
        let constant = |(column, partition): &(usize, Partition)| {
            let position = projection.columns.iter().position(|wanted| wanted == column)?;
            (!self.forms.of(file).has(*column)).then(|| (position as u32, partition.text(file)))
        };
        FileSplits {
            file: self.files[file].version.clone(),
            splits: splits.iter().map(|split| split.index).collect(),
            places: splits.iter().filter_map(place).collect(),
            form: projection.forms[self.forms.of_file[file] as usize].clone(),
            constants: self.partitions.iter().filter_map(constant).collect(),
        }
    }
}

impl Relation for Arc<Table> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes(&self, filters: &[&Expr]) -> Vec<bool> {
        let reads_file = |filter: &Expr| {
            self.encoding == Encoding::Files && filter.column_refs().iter().any(|column| column.name == files::CONTENT)
        };
        for_scan(filters, |filter| !filter.is_volatile() && !reads_file(filter))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
