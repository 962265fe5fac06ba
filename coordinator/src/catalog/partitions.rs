//! The columns that folders such as `year=2026` give to the files beneath them.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, UInt64Array},
    compute::{CastOptions, cast, cast_with_options, take},
    datatypes::DataType,
};
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
};
use gleaner_shared_fs::Listed;
use percent_encoding::percent_decode_str;

/// What Hive, Spark and Arrow write for NULL.
const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub(super) name: String,
    /// These two have an entry for each file.
    text: StringArray,
    pub(super) values: ArrayRef,
}

/// Innermost last.
fn folders(file: &Listed) -> impl DoubleEndedIterator<Item = (Cow<'_, str>, &str)> {
    let folders = file.name.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    folders
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (unescape(key), value))
}

/// What would not be UTF-8 was not escaped.
fn unescape(written: &str) -> Cow<'_, str> {
    percent_decode_str(written).decode_utf8().unwrap_or(Cow::Borrowed(written))
}

impl Partition {
    /// The `declared` ones, or with none, all that the files' folders name.
    pub(super) fn all(files: &[Listed], mut declared: Vec<(String, Option<DataType>)>) -> Result<Vec<Self>> {
        if declared.is_empty() {
            for (key, _) in files.iter().flat_map(folders) {
                if !declared.iter().any(|(known, _)| known.eq_ignore_ascii_case(&key)) {
                    declared.push((key.into_owned(), None));
                }
            }
        }
        declared.into_iter().map(|(name, kind)| Self::new(files, name, kind)).collect()
    }

    fn new(files: &[Listed], name: String, kind: Option<DataType>) -> Result<Self> {
        let written: Vec<_> =
            files.iter().map(|file| folders(file).rfind(|(key, _)| key.eq_ignore_ascii_case(&name))).collect();
        if written.iter().all(Option::is_none) {
            return plan_err!("the table is partitioned by {name}, but no file is in a folder named {name}=VALUE");
        }
        let values =
            || written.iter().map(|folder| Some(folder.as_ref()?.1).filter(|&value| value != DEFAULT_PARTITION));
        // As in a CSV file, these are NULL only among numbers or dates.
        let typed: StringArray =
            values().map(|value| value.filter(|value| !["", "NULL", "null"].contains(value)).map(unescape)).collect();
        let kind = kind.unwrap_or_else(|| {
            let holds = |kind: &DataType| typed.null_count() < typed.len() && is_spelt_as(&typed, kind);
            [DataType::Int64, DataType::Date32].into_iter().find(holds).unwrap_or(DataType::Utf8View)
        });
        let text = if kind.is_string() { values().map(|value| value.map(unescape)).collect() } else { typed };
        let values = cast_with_options(&text, &kind, &CastOptions { safe: false, ..CastOptions::default() });
        Ok(Self {
            values: values.map_err(|cause| plan_datafusion_err!("a folder named {name}=VALUE: {cause}"))?,
            name,
            text,
        })
    }

    pub(super) fn text(&self, file: usize) -> Option<String> {
        self.text.is_valid(file).then(|| self.text.value(file).to_owned())
    }

    pub(super) fn only(&self, files: &[usize]) -> Result<Self> {
        let files: UInt64Array = files.iter().map(|&file| file as u64).collect();
        let text = take(&self.text, &files, None)?.as_string().clone();
        Ok(Self { name: self.name.clone(), text, values: take(&self.values, &files, None)? })
    }
}

/// Whether that type gives every value back as it is written, which a number does not for `007`.
fn is_spelt_as(text: &StringArray, kind: &DataType) -> bool {
    let back: Result<Arc<dyn Array>, _> = cast(text, kind).and_then(|values| cast(&values, &DataType::Utf8));
    back.is_ok_and(|back| back.as_string::<i32>() == text)
}
