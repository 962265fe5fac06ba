//! Reads files as one table, and shows it as text.

use std::sync::Arc;

use arrow::{
    datatypes::{DataType, Schema},
    util::display::{ArrayFormatter, FormatOptions},
};
use gleaner_formats::{Format, InMemory, Layout, Matching, Options, Outline, Reject, Result, Source, Union};

pub(crate) struct Table {
    pub(crate) schema: Schema,
    /// NULL is `∅`.
    pub(crate) rows: Vec<Vec<String>>,
    pub(crate) rejects: Vec<Reject>,
    pub(crate) outlines: Vec<Outline>,
}

pub(crate) fn source(name: &str, bytes: &[u8]) -> Arc<dyn Source> {
    Arc::new(InMemory { name: name.to_owned(), bytes: bytes.to_vec().into() })
}

/// Findings and outlines pass through JSON, as they do between machines.
pub(crate) fn outline(
    source: &Arc<dyn Source>,
    format: Format,
    options: &Options,
    stretch_bytes: u64,
) -> Result<Outline> {
    let layout = Layout::read(source, format, options)?;
    let mut findings = Vec::new();
    for stretch in layout.stretches(source.size(), stretch_bytes) {
        let finding = serde_json::to_string(&layout.examine(source, &stretch)?).unwrap();
        findings.push((stretch, serde_json::from_str(&finding).unwrap()));
    }
    Ok(serde_json::from_str(&serde_json::to_string(&layout.settle(source, findings)?).unwrap()).unwrap())
}

impl Table {
    pub(crate) fn of(file: impl AsRef<[u8]>, options: &[(&str, &str)]) -> Result<Self> {
        Self::read(&[file.as_ref()], &Options::parse(Format::Csv, options.iter().copied())?, 1 << 20, None)
    }

    pub(crate) fn read(
        files: &[&[u8]],
        options: &Options,
        stretch_bytes: u64,
        declared: Option<Schema>,
    ) -> Result<Self> {
        Self::read_as(Format::Csv, files, options, stretch_bytes, declared)
    }

    /// The files are named `1.csv`, `2.csv` and so on, whatever their format.
    pub(crate) fn read_as(
        format: Format,
        files: &[&[u8]],
        options: &Options,
        stretch_bytes: u64,
        declared: Option<Schema>,
    ) -> Result<Self> {
        let sources: Vec<_> =
            files.iter().zip(1..).map(|(bytes, number)| source(&format!("{number}.csv"), bytes)).collect();
        let outlines: Vec<_> =
            sources.iter().map(|source| outline(source, format, options, stretch_bytes)).collect::<Result<_>>()?;
        let mut union = Union::new(if declared.is_some() { Matching::ByPosition } else { Matching::ByName });
        outlines.iter().for_each(|outline| union.add(outline));
        let schema = declared.unwrap_or_else(|| union.schema());
        let (mut rows, mut rejects) = (Vec::new(), Vec::new());
        let style = FormatOptions::new().with_null("∅");
        for (source, outline) in sources.iter().zip(&outlines) {
            let reading = union.reading(source.name(), outline, &schema)?;
            for split in &outline.splits {
                let before = (rows.len(), rejects.len());
                for window in reading.read(source, split, schema.fields())? {
                    let window = window?;
                    let first = rows.len();
                    rows.resize(first + window.rows(), Vec::new());
                    for (index, field) in schema.fields().iter().enumerate() {
                        let column = window.column(index, None)?;
                        assert_eq!((column.data_type(), column.len()), (field.data_type(), window.rows()));
                        let values = ArrayFormatter::try_new(&column, &style).unwrap();
                        rows[first..]
                            .iter_mut()
                            .enumerate()
                            .for_each(|(at, row)| row.push(values.value(at).to_string()));
                    }
                }
                rejects.extend(reading.rejects(source, split)?.collect::<Result<Vec<_>>>()?);
                assert_eq!(
                    (rows.len() - before.0, rejects.len() - before.1),
                    (split.rows as usize, split.rejected as usize)
                );
            }
        }
        Ok(Self { schema, rows, rejects, outlines })
    }

    /// As `a:int|b:text / 1|x / 2|y`.
    pub(crate) fn shown(&self) -> String {
        let columns = self.schema.fields().iter().map(|field| format!("{}:{}", field.name(), kind(field.data_type())));
        let lines = [columns.collect()].into_iter().chain(self.rows.iter().cloned());
        lines.map(|cells: Vec<String>| cells.join("|")).collect::<Vec<_>>().join(" / ")
    }
}

fn kind(data_type: &DataType) -> String {
    match data_type {
        DataType::Int64 => "int".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8View => "text".into(),
        DataType::Boolean => "bool".into(),
        DataType::Date32 => "date".into(),
        DataType::Time64(_) => "time".into(),
        DataType::Timestamp(_, None) => "timestamp".into(),
        DataType::Timestamp(..) => "instant".into(),
        other => other.to_string(),
    }
}

/// Each case is a file, its options, and the table as [`Table::shown`] or the start of the error.
pub(crate) type Case<'a, F> = (F, &'a [(&'a str, &'a str)], &'a str);

#[track_caller]
pub(crate) fn check<F: AsRef<[u8]>>(cases: &[Case<F>]) {
    check_as(Format::Csv, cases);
}

#[track_caller]
pub(crate) fn check_as<F: AsRef<[u8]>>(format: Format, cases: &[Case<F>]) {
    let mut wrong = String::new();
    for (file, options, expected) in cases {
        let options = Options::parse(format, options.iter().copied());
        let table = options.and_then(|options| Table::read_as(format, &[file.as_ref()], &options, 1 << 20, None));
        let (found, is_right) = match table {
            Ok(table) => (table.shown(), table.shown() == *expected),
            Err(error) => {
                let message = error.to_string().replace("cannot read 1.csv: ", "");
                (message.clone(), !message.contains('\n') && message.starts_with(expected))
            }
        };
        if !is_right {
            let file: String = file.as_ref().escape_ascii().map(char::from).take(200).collect();
            wrong += &format!("\n{file}\n  gave {found}\n  not  {expected}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
