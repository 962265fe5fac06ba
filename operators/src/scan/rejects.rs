//! The rows that were set aside, as a table.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, Int64Array, StringViewArray},
    datatypes::{DataType, Field, Fields, Schema, SchemaRef},
};
use gleaner_formats::{Reading, Reject, Result, Source, Split, Window, Windows};

use super::WINDOW_ROWS;

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    use DataType::{Int64, Utf8View};
    let columns = [("file", Utf8View), ("line", Int64), ("text", Utf8View), ("cause", Utf8View)];
    Arc::new(Schema::new(columns.map(|(name, kind)| Field::new(name, kind, false)).to_vec()))
});

struct Rejected {
    file: String,
    rows: Vec<Reject>,
    fields: Fields,
}

pub(super) fn windows(reading: &Reading, source: &Arc<dyn Source>, split: &Split, fields: &Fields) -> Result<Windows> {
    let (mut rejects, file, fields) =
        (reading.rejects(source, split)?.fuse(), source.name().to_owned(), fields.clone());
    Ok(Box::new(std::iter::from_fn(move || match rejects.by_ref().take(WINDOW_ROWS).collect::<Result<Vec<_>>>() {
        Ok(rows) if rows.is_empty() => None,
        rows => Some(rows.map(|rows| Box::new(Rejected { file: file.clone(), rows, fields: fields.clone() }) as _)),
    })))
}

impl Window for Rejected {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef> {
        let count = picked.map_or(self.rows.len(), <[u32]>::len);
        let rows = (0..count).map(|at| &self.rows[picked.map_or(at, |picked| picked[at] as usize)]);
        Ok(match self.fields[index].name().as_str() {
            "file" => Arc::new(StringViewArray::from_iter_values(rows.map(|_| &self.file))),
            "line" => Arc::new(Int64Array::from_iter_values(rows.map(|row| row.line as i64))),
            "text" => Arc::new(StringViewArray::from_iter_values(rows.map(|row| &row.text))),
            _ => Arc::new(StringViewArray::from_iter_values(rows.map(|row| &row.cause))),
        })
    }
}
