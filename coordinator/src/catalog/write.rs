//! What writes files: `COPY`, `CREATE TABLE`, `INSERT` and `gleaner put`.
//!
//! Each is checked before its query runs, and takes effect in one step after.

use std::{
    collections::HashSet,
    io::{self, Write as _},
    path::PathBuf,
};

use bytes::Bytes;
use datafusion::{
    common::{exec_datafusion_err, exec_err, not_impl_err, plan_err},
    error::Result,
    logical_expr::{
        CreateMemoryTable, DdlStatement, DmlStatement, LogicalPlan, WriteOp,
        dml::{CopyTo, InsertOp},
    },
};
use futures::{StreamExt, stream::BoxStream};
use gleaner_formats::Format::Csv;
use gleaner_operators::external;
use gleaner_protocol::FileEncoding;
use gleaner_shared_fs::{Error, Format, NewFile, Workspace, is_url, parts, spool};
use tokio::task::block_in_place;

use super::{Catalog, bare, definition::Definition};
use crate::planner::Spooled;

pub struct Write<'a> {
    pub query: &'a LogicalPlan,
    pub encoding: FileEncoding,
    path: PathBuf,
    overwrite: bool,
    /// The table that the file begins, and whether it may take another's place.
    creates: Option<(&'a str, bool)>,
}

impl Catalog {
    /// `None` if the statement writes no file.
    pub fn begin_write<'a>(&self, statement: &'a LogicalPlan) -> Result<Option<Write<'a>>> {
        let write = match statement {
            LogicalPlan::Copy(copy) => self.copy(copy)?,
            LogicalPlan::Dml(insert) => self.insert(insert)?,
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => self.create_table(create)?,
            _ => return Ok(None),
        };
        let mut names = HashSet::new();
        match write.query.schema().fields().iter().find(|field| !names.insert(field.name())) {
            Some(field) => plan_err!("two columns are named {}; rename one with AS", field.name()),
            None => Ok(Some(write)),
        }
    }

    pub fn finish_write(&self, write: Write<'_>, rows: &Spooled) -> Result<()> {
        let pieces = spool::read_blocking(rows.pieces.clone());
        let fill = |out: &mut NewFile| parts::join(write.encoding, rows.schema.clone(), pieces, out);
        let written = Workspace::write(&write.path, write.overwrite, fill).map_err(external);
        let (Some((name, replace)), Some(folder)) = (write.creates, write.path.parent()) else { return written };
        let defined = written.and_then(|()| self.put(name, &Definition::owning(folder), replace));
        defined.inspect_err(|_| _ = self.workspace.remove_table(folder))
    }

    /// Writes a client's file into the workspace. The name is checked before `parts` is polled.
    pub async fn put_file(
        &self,
        name: &str,
        overwrite: bool,
        mut parts: BoxStream<'static, io::Result<Bytes>>,
    ) -> Result<()> {
        if name.is_empty() || name.ends_with('/') || name.starts_with('/') || is_url(name) {
            return exec_err!("'{name}' is not a file's name within the workspace");
        }
        let refused = |error| match error {
            Error::Exists(_) => exec_datafusion_err!("{name} exists; add --overwrite to replace it"),
            other => external(other),
        };
        let mut file =
            block_in_place(|| Workspace::create(&self.target(name, overwrite)?, overwrite)).map_err(refused)?;
        while let Some(part) = parts.next().await {
            let written = part.and_then(|part| block_in_place(|| file.write_all(&part)));
            written.map_err(|cause| exec_datafusion_err!("cannot write {name}: {cause}"))?;
        }
        block_in_place(|| file.finish()).map_err(refused)
    }

    fn target(&self, written: &str, overwrite: bool) -> gleaner_shared_fs::Result<PathBuf> {
        let path = self.workspace.target(written, overwrite)?;
        self.workspace.check_name(&path, &self.surveyor.storage).map(|()| path)
    }

    fn copy<'a>(&self, copy: &'a CopyTo) -> Result<Write<'a>> {
        if !copy.partition_by.is_empty() {
            return not_impl_err!("PARTITIONED BY");
        }
        let extension = copy.file_type.get_ext();
        let mut encoding = match Format::named(&extension) {
            Some(Format::Parquet) => FileEncoding::Parquet,
            Some(Format::Records(Csv)) => FileEncoding::Csv { delimiter: b',', header: true },
            _ => return not_impl_err!("COPY as {extension}; use PARQUET or CSV"),
        };
        let mut overwrite = false;
        for (option, value) in &copy.options {
            match (option.trim_start_matches("format."), value.to_lowercase().parse(), value.as_bytes(), &mut encoding)
            {
                ("overwrite", Ok(given), ..) => overwrite = given,
                ("has_header", Ok(given), _, FileEncoding::Csv { header, .. }) => *header = given,
                ("delimiter", _, &[given], FileEncoding::Csv { delimiter, .. }) => *delimiter = given,
                _ => {
                    return plan_err!(
                        "cannot set {option} to '{value}'; the options are overwrite, and for CSV has_header and delimiter"
                    );
                }
            }
        }
        let target = match copy.output_url.ends_with('/') {
            true => format!("{}part-0.{extension}", copy.output_url),
            false => copy.output_url.clone(),
        };
        let path = self.target(&target, overwrite).map_err(external)?;
        Ok(Write { query: &copy.input, encoding, path, overwrite, creates: None })
    }

    fn create_table<'a>(&self, create: &'a CreateMemoryTable) -> Result<Write<'a>> {
        let declared = matches!(*create.input, LogicalPlan::EmptyRelation(_));
        let not_null = declared && create.input.schema().fields().iter().any(|field| !field.is_nullable());
        if not_null || create.temporary || !create.constraints.is_empty() || !create.column_defaults.is_empty() {
            return not_impl_err!("constraints, defaults and temporary tables");
        }
        let name = bare(&create.name)?;
        self.check_free(name, create.or_replace)?;
        let (path, creates) = (Workspace::new_part(&self.workspace.new_table()), Some((name, create.or_replace)));
        Ok(Write { query: &create.input, encoding: FileEncoding::Parquet, path, overwrite: false, creates })
    }

    fn insert<'a>(&self, insert: &'a DmlStatement) -> Result<Write<'a>> {
        if insert.op != WriteOp::Insert(InsertOp::Append) {
            return not_impl_err!("changing a table's rows, other than by INSERT INTO");
        }
        let name = insert.table_name.table();
        let Some(folder) = self.stored(name)?.and_then(|definition| definition.owned_folder()) else {
            return plan_err!("{name} is read-only; only a table made by CREATE TABLE takes rows");
        };
        let path = Workspace::new_part(&folder);
        Ok(Write { query: &insert.input, encoding: FileEncoding::Parquet, path, overwrite: false, creates: None })
    }
}
