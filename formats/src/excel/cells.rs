//! The cells of a workbook's sheets, with those that are empty left out.

use std::{collections::BTreeMap, io::Cursor};

use bytes::Bytes;
use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};
use chrono::NaiveTime;
use serde::{Serialize, Serializer};
use zip::ZipArchive;

use crate::{Error, Result, Source, typed::damaged};

const MOST_BYTES: u64 = 128 << 20;
/// The library holds all of a workbook's text as soon as it is open.
const MOST_UNPACKED_BYTES: u64 = 2 << 30;
const MOST_CELLS: usize = 10_000_000;
const MOST_TEXT_BYTES: usize = 512 << 20;
const GLANCED_CELLS: usize = 1000;

pub(super) enum Cell {
    Number(f64),
    Truth(bool),
    /// Dates and times too, as ISO 8601 has them.
    Text(String),
}

/// By their numbers from 0, as are their cells.
pub(super) type Rows = BTreeMap<u32, Vec<(u32, Cell)>>;

pub(super) struct Workbook<'a> {
    source: &'a dyn Source,
    sheets: Sheets<Cursor<Bytes>>,
}

impl<'a> Workbook<'a> {
    pub(super) fn open(source: &'a dyn Source) -> Result<Self> {
        if source.size() > MOST_BYTES {
            return Err(Error::malformed(source, format!("a workbook may have at most {} MiB", MOST_BYTES >> 20)));
        }
        let bytes = Cursor::new(source.read(0..source.size())?);
        if let Ok(mut parts) = ZipArchive::new(bytes.clone())
            && (0..parts.len())
                .flat_map(|part| parts.by_index_raw(part).map(|part| part.size()))
                .fold(0, u64::saturating_add)
                > MOST_UNPACKED_BYTES
        {
            let most = MOST_UNPACKED_BYTES >> 30;
            return Err(Error::malformed(source, format!("a workbook may unpack to at most {most} GiB")));
        }
        let sheets = open_workbook_auto_from_rs(bytes);
        let unknown = |_| Error::malformed(source, "it is not a workbook, or it is damaged or has a password");
        Ok(Self { source, sheets: sheets.map_err(unknown)? })
    }

    /// The names of those with cells rather than a chart, and whether each is shown.
    pub(super) fn sheets(&self) -> Vec<(String, bool)> {
        let sheets = self.sheets.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
    }

    /// The most cells that one of its first rows has.
    pub(super) fn width(&mut self, sheet: &str) -> Result<usize> {
        Ok(self.first_cells(sheet, GLANCED_CELLS)?.values().map(Vec::len).max().unwrap_or(0))
    }

    pub(super) fn rows(&mut self, sheet: &str) -> Result<Rows> {
        self.first_cells(sheet, usize::MAX)
    }

    fn first_cells(&mut self, sheet: &str, wanted: usize) -> Result<Rows> {
        let (source, mut rows, mut cells, mut bytes) = (self.source, Rows::new(), 0, 0);
        let mut add = |(row, column): (u32, u32), data: Data| {
            if let Some(cell) = Cell::new(data) {
                (cells, bytes) = (cells + 1, bytes + if let Cell::Text(text) = &cell { text.len() } else { 0 });
                rows.entry(row).or_default().push((column, cell));
            }
            if cells > MOST_CELLS || bytes > MOST_TEXT_BYTES {
                let most = format!("{MOST_CELLS} cells and {} MiB of text", MOST_TEXT_BYTES >> 20);
                return Err(Error::malformed(source, format!("a sheet may have at most {most}")));
            }
            Ok(cells < wanted)
        };
        // Read as a range, a sheet with one stray cell far away would take gigabytes.
        if let Sheets::Xlsx(workbook) = &mut self.sheets {
            let mut reader = workbook.worksheet_cells_reader(sheet).map_err(|cause| damaged(source, cause))?;
            while let Some(cell) = reader.next_cell().map_err(|cause| damaged(source, cause))?
                && add(cell.get_position(), cell.get_value().clone().into())?
            {}
        } else {
            let range = self.sheets.worksheet_range(sheet).map_err(|cause| damaged(source, cause))?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, data) in range.used_cells() {
                add((top + row as u32, left + column as u32), data.clone())?;
            }
        }
        Ok(rows)
    }
}

impl Cell {
    /// An error, such as `#N/A`, counts as empty.
    fn new(data: Data) -> Option<Self> {
        Some(match data {
            Data::Empty | Data::Error(_) => return None,
            Data::String(text) if text.trim().is_empty() => return None,
            Data::Int(number) => Self::Number(number as f64),
            Data::Float(number) => Self::Number(number),
            Data::Bool(truth) => Self::Truth(truth),
            Data::DateTime(time) => iso(&time).map_or(Self::Number(time.as_f64()), Self::Text),
            Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => Self::Text(text),
        })
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Truth(truth) => truth.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

fn iso(time: &ExcelDateTime) -> Option<String> {
    if time.is_duration() || (0.0..1.0).contains(&time.as_f64()) {
        let (sign, all) = (if time.as_f64() < 0.0 { "-" } else { "" }, time.as_duration()?.num_milliseconds().abs());
        let fraction = if all % 1000 == 0 { String::new() } else { format!(".{:03}", all % 1000) };
        return Some(format!("{sign}{:02}:{:02}:{:02}{fraction}", all / 3_600_000, all / 60_000 % 60, all / 1000 % 60));
    }
    let time = time.as_datetime()?;
    Some(if time.time() == NaiveTime::MIN { time.date().to_string() } else { time.to_string() })
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Number(number) if number.fract() == 0.0 && number.abs() <= 2f64.powi(53) => {
                serializer.serialize_i64(number as i64)
            }
            Self::Number(number) => serializer.serialize_f64(number),
            Self::Truth(truth) => serializer.serialize_bool(truth),
            Self::Text(ref text) => serializer.serialize_str(text),
        }
    }
}
