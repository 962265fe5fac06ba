//! The formats, and the names that they go by.

use serde::{Deserialize, Serialize};

/// Compression is no part of a format: a file's first bytes tell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Format {
    /// With any delimiter, so TSV too.
    Csv,
    /// Lines or an array.
    Json,
    Orc,
    Arrow,
    Xml,
    Excel,
}

impl Format {
    /// From a word of `STORED AS`, or an extension, in any case.
    pub fn of_word(word: &str) -> Option<Self> {
        Some(match word.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "orc" => Self::Orc,
            "arrow" | "arrows" | "ipc" | "feather" => Self::Arrow,
            "xml" => Self::Xml,
            "excel" | "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Excel,
            _ => return None,
        })
    }

    /// The stem and format of a file's name: `a.b.csv.gz` gives `a.b` and CSV.
    pub fn of_name(name: &str) -> Option<(&str, Self)> {
        let (mut stem, mut extension) = name.rsplit_once('.')?;
        if ["gz", "gzip", "zst", "zstd"].iter().any(|packed| extension.eq_ignore_ascii_case(packed)) {
            (stem, extension) = stem.rsplit_once('.')?;
        }
        Some((stem, Self::of_word(extension)?))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Orc => "ORC",
            Self::Arrow => "Arrow",
            Self::Xml => "XML",
            Self::Excel => "Excel",
        }
    }
}
