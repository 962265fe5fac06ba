//! Runs the `.slt` files in `sql/` over the files in `sql/data`, through a coordinator.

use std::{io, path::Path, process::Stdio};

use arrow::ipc::reader::FileReader;
use gleaner_bench::lab::Lab;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::{fixtures::lab, tiling::rows};

struct Pool(Lab);

impl DB for Pool {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        let output = self.0.command("head").args(["sql", "--format", "arrow", sql]).stderr(Stdio::piped()).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        if output.stdout.is_empty() {
            return Ok(DBOutput::StatementComplete(0));
        }
        let reader = FileReader::try_new(io::Cursor::new(output.stdout), None).map_err(io::Error::other)?;
        let types = vec![DefaultColumnType::Any; reader.schema().fields().len()];
        Ok(DBOutput::Rows { types, rows: rows(&reader.map(Result::unwrap).collect::<Vec<_>>(), true) })
    }
}

#[test]
fn sql_files() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql");
    let scripts = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> = scripts.filter(|path| path.extension().is_some_and(|extension| extension == "slt")).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        let mut runner = Runner::new(|| async { Ok(Pool(lab(&folder.join("data"), 1))) });
        runner.run_file(&script).unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}
