//! What a table's surveys and folders say of a column, for each split.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, Int64Array, UInt64Array},
    compute::{cast, take},
    datatypes::DataType,
};
use datafusion::error::Result;
use gleaner_formats::Format;
use gleaner_operators::{
    scan::{Form, files},
    survey::{Chunks, Content},
};
use gleaner_protocol::Encoding;
use gleaner_shared_fs::Bounds;

use super::Table;

impl Table {
    /// A Parquet file's chunks of a column, and which of them are that file's.
    fn chunks(&self, file: usize, column: usize) -> Option<(&Chunks, Range<usize>)> {
        let (groups, Form::Names(names)) = (self.files[file].groups()?, self.forms.of(file)) else { return None };
        Some((groups.chunks(names.get(column)?.as_ref()?)?, groups.range.clone()))
    }

    /// What a scan of `columns` reads of one split.
    pub fn read_bytes(&self, file: usize, split: u32, columns: &[usize]) -> u64 {
        let (size, split) = (self.files[file].version.size.0, split as usize);
        let length = |bytes: &Range<u64>| bytes.end.saturating_sub(bytes.start);
        match &self.files[file].content {
            Content::Parquet(_) => {
                let chunks = columns.iter().filter_map(|&column| self.chunks(file, column));
                chunks.filter_map(|(chunks, range)| chunks.stored_bytes.get(range.start + split)).sum()
            }
            Content::Outline(outline) => {
                let bytes = outline.splits.get(split).map_or(0, |split| length(&split.bytes));
                let held = columns.iter().filter(|&&column| self.forms.of(file).has(column)).count() as u64;
                match outline.layout.format {
                    _ if self.encoding == Encoding::Rejects => bytes,
                    Format::Orc | Format::Arrow => bytes / outline.columns.len().max(1) as u64 * held,
                    _ => bytes * held.min(1),
                }
            }
            Content::Stretches(stretches) => {
                stretches.get(split).and_then(Option::as_ref).map_or(size, |stretch| length(&stretch.bytes))
            }
            Content::Unknown if columns.iter().any(|&column| self.schema.field(column).name() == files::CONTENT) => {
                size
            }
            Content::Unknown => 0,
        }
    }

    /// Of all of a Parquet column.
    pub fn decoded_bytes(&self, column: usize) -> f64 {
        let chunks = (0..self.files.len()).filter_map(|file| self.chunks(file, column));
        chunks.flat_map(|(chunks, range)| &chunks.decoded_bytes[range]).map(|&bytes| bytes as f64).sum()
    }

    /// About how many values a column has, where that is known to be few.
    pub fn few_values(&self, column: usize) -> Option<f64> {
        match self.partition(column) {
            Some(_) if column >= self.held => Some(self.files.len() as f64),
            _ => (0..self.files.len()).find_map(|file| self.chunks(file, column))?.0.values,
        }
    }

    /// A column's one value in each of `splits`, if it comes from the files' folders.
    pub fn constants(&self, column: usize) -> Result<Option<ArrayRef>> {
        let Some(partition) = self.partition(column).filter(|_| column >= self.held) else { return Ok(None) };
        let files: UInt64Array = self.splits.iter().map(|split| split.file as u64).collect();
        Ok(Some(take(&partition.values, &files, None)?))
    }

    /// One entry for each of `splits`. `None` if nothing is known.
    pub fn bounds(&self, column: usize) -> Result<Option<Bounds>> {
        let field = self.schema.field(column);
        let exact = |values: ArrayRef| {
            let nulls = (0..).zip(&self.splits).map(|(at, split)| if values.is_null(at) { split.rows } else { 0 });
            Bounds { nulls: nulls.collect(), min: values.clone(), max: values }
        };
        match self.encoding {
            _ if let Some(values) = self.constants(column)? => Ok(Some(exact(values))),
            _ if field.data_type().is_nested() || self.splits.is_empty() => Ok(None),
            Encoding::Files => Ok(files::column(field.name(), self.files.iter().map(|file| &file.version)).map(exact)),
            Encoding::Parquet => self.stated_bounds(column).map(Some),
            Encoding::Records if field.data_type().is_integer() || *field.data_type() == DataType::Date32 => {
                self.surveyed_bounds(column).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn stated_bounds(&self, column: usize) -> Result<Bounds> {
        let (field, mut parts) = (self.schema.field(column), Vec::new());
        let kind = field.data_type();
        for splits in self.splits.chunk_by(|a, b| a.file == b.file) {
            let stated = self.chunks(splits[0].file, column).and_then(|(chunks, range)| {
                let Bounds { min, max, nulls } = chunks.bounds.as_ref()?;
                // Other casts need not keep order.
                let keeps_order = min.data_type() == kind || min.data_type().is_integer() && kind.is_integer();
                let own = |values: &ArrayRef| match values.slice(range.start, range.len()) {
                    values if values.data_type() == kind => Some(values),
                    values => cast(&values, kind).ok().filter(|_| keeps_order),
                };
                Some(Bounds { min: own(min)?, max: own(max)?, nulls: nulls.slice(range.start, range.len()) })
            });
            parts.push(stated.unwrap_or_else(|| Bounds::unknown(field, splits.len())));
        }
        Chunks::join(&parts)
    }

    fn surveyed_bounds(&self, column: usize) -> Result<Bounds> {
        let kind = self.schema.field(column).data_type();
        let found = self.splits.iter().map(|split| {
            let Form::Records(reading) = self.forms.of(split.file) else { return None };
            self.files[split.file].outline()?.splits[split.index as usize].bounds_of(reading.position(column)?, kind)
        });
        let found: Vec<_> = found.collect();
        let side = |side: fn(&gleaner_formats::Bounds) -> i64| {
            let values: ArrayRef =
                Arc::new(found.iter().map(|bounds| bounds.as_ref().map(side)).collect::<Int64Array>());
            cast(&if kind.is_integer() { values } else { cast(&values, &DataType::Int32)? }, kind)
        };
        let nulls = found.iter().map(|bounds| bounds.filter(|bounds| !bounds.may_hold_null).map(|_| 0)).collect();
        Ok(Bounds { min: side(|bounds| bounds.least)?, max: side(|bounds| bounds.greatest)?, nulls })
    }
}
