//! What a user may say of a file. Whatever is left unsaid is detected.

use arrow::datatypes::DataType;
use chrono::format::StrftimeItems;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::{Error, Format, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    /// Lines, or a sheet's rows, above the header.
    pub skip: Option<u64>,
    /// `Some(0)` says that nothing is quoted.
    pub quote: Option<u8>,
    /// What stands before a quote inside quotes, if it is not doubled.
    pub escape: Option<u8>,
    /// Lines that start with this are passed over.
    pub comment: Option<u8>,
    /// A name that the WHATWG Encoding Standard knows.
    pub encoding: Option<String>,
    pub date_order: Option<DateOrder>,
    /// A `strftime` pattern, of dates or of timestamps.
    pub date_format: Option<String>,
    /// The decimal mark: a point or a comma.
    pub decimal: Option<u8>,
    /// Words that are NULL in every column, in place of the usual ones.
    pub nulls: Option<Vec<String>>,
    /// Whether a row with no value is a row of NULLs, and no mere gap.
    pub empty_rows: Option<bool>,
    /// Whether the row below the header gives units, and is no data.
    pub units: Option<bool>,
    /// Whether rows that start with `Total` are no data.
    pub totals: Option<bool>,
    /// Sets bad rows aside, where they would be errors.
    pub rejects: bool,
    pub sheet: Option<String>,
    /// The XML element that is one row.
    pub record: Option<String>,
    /// The types that the statement gave the columns, in order. A value that does not fit makes a bad row.
    #[serde(with = "crate::widen::as_text")]
    pub declared: Vec<DataType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl Options {
    /// From the pairs of `OPTIONS (...)`. Keys may be in any case, and may start with `format.`.
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(
        format: Format,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in pairs {
            let (key, value) = (key.as_ref().to_ascii_lowercase(), value.as_ref());
            let key = match key.strip_prefix("format.").unwrap_or(&key) {
                "has_header" => "header",
                "delim" | "sep" => "delimiter",
                "null_value" | "nullstr" | "null" => "nulls",
                // Both are found without being told.
                "compression" | "newlines_in_values" => continue,
                key => key,
            };
            let known = keys(format);
            if !known.contains(&key) {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(Error::Options(format!("{} has no option {key}; it has {known}", format.name())));
            }
            options
                .set(key, value)
                .map_err(|wanted| Error::Options(format!("option {key} must be {wanted}, not {value:?}")))?;
        }
        let marks: Vec<_> = [options.delimiter, Some(options.quote.unwrap_or(b'"')), options.comment].into();
        if (1..marks.len()).any(|at| marks[at].is_some() && marks[..at].contains(&marks[at])) {
            return Err(Error::Options("options delimiter, quote and comment must differ".into()));
        }
        Ok(options)
    }

    /// The error says what `value` should have been.
    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let word = value.to_ascii_lowercase();
        let flag = || word.parse().map_err(|_| "true or false");
        let byte = || match value.as_bytes() {
            br"\t" | b"tab" => Ok(b'\t'),
            &[byte] if !matches!(byte, 0 | b'\r' | b'\n') => Ok(byte),
            _ => Err("one ASCII character"),
        };
        match key {
            "delimiter" => self.delimiter = Some(byte()?),
            "header" => self.header = Some(flag()?),
            "skip" => self.skip = Some(value.parse().map_err(|_| "a number of lines")?),
            "quote" => self.quote = Some(if value.is_empty() { 0 } else { byte()? }),
            "escape" => self.escape = Some(byte()?),
            "comment" => self.comment = Some(byte()?),
            "encoding" => {
                let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
                let encoding = find(value).or_else(|| find(&value.replace(['-', '_'], "")));
                self.encoding = Some(encoding.ok_or("a name such as latin1, windows-1250 or shift_jis")?.name().into());
            }
            "date_order" => {
                self.date_order = Some(match word.as_str() {
                    "dmy" => DateOrder::DayFirst,
                    "mdy" => DateOrder::MonthFirst,
                    "ymd" => DateOrder::YearFirst,
                    _ => return Err("dmy, mdy or ymd"),
                });
            }
            "date_format" => {
                StrftimeItems::new(value).parse().map_err(|_| "a pattern such as %d/%m/%Y")?;
                self.date_format = Some(value.to_owned());
            }
            "decimal" => {
                self.decimal = Some(byte().ok().filter(|mark| b".,".contains(mark)).ok_or("a point or a comma")?);
            }
            "nulls" => self.nulls = Some(value.split(',').map(|word| word.trim().to_owned()).collect()),
            "empty_rows" => self.empty_rows = Some(flag()?),
            "units" => self.units = Some(flag()?),
            "totals" => self.totals = Some(flag()?),
            "rejects" => self.rejects = flag()?,
            "sheet" => self.sheet = Some(value.to_owned()),
            _ => self.record = Some(value.to_owned()),
        }
        Ok(())
    }
}

fn keys(format: Format) -> Vec<&'static str> {
    let own: &[_] = match format {
        Format::Csv => &[
            "delimiter",
            "header",
            "skip",
            "quote",
            "escape",
            "comment",
            "encoding",
            "decimal",
            "empty_rows",
            "units",
            "totals",
            "rejects",
        ],
        Format::Json => &["encoding", "rejects"],
        Format::Xml => &["record", "encoding", "decimal"],
        Format::Excel => &["sheet", "header", "skip", "decimal"],
        Format::Orc | Format::Arrow => return Vec::new(),
    };
    [own, &["date_order", "date_format", "nulls"]].concat()
}
