//! What a file's name says of it.

use std::path::Path;

/// What people call the files that describe a folder's data.
const NOTES: [&str; 10] =
    ["readme", "license", "licence", "notes", "metadata", "meta", "manifest", "schema", "datapackage", "dataset_info"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Parquet,
    Records(gleaner_formats::Format),
}

impl Format {
    /// The format that an extension or a `STORED AS` word names.
    pub fn named(word: &str) -> Option<Self> {
        let is_parquet = ["parquet", "parq", "pq"].iter().any(|known| word.eq_ignore_ascii_case(known));
        if is_parquet { Some(Self::Parquet) } else { gleaner_formats::Format::of_word(word).map(Self::Records) }
    }

    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        Some(split(path.as_ref().file_name()?.to_str()?)?.1)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Records(format) => format.name(),
        }
    }
}

fn split(name: &str) -> Option<(&str, Format)> {
    let packed = gleaner_formats::Format::of_name(name).map(|(stem, format)| (stem, Format::Records(format)));
    packed.or_else(|| name.rsplit_once('.').and_then(|(stem, extension)| Some((stem, Format::named(extension)?))))
}

/// The name of the table that an entry of a root is.
pub(crate) fn stem(name: &str) -> &str {
    split(name).map_or(name, |(stem, _)| stem)
}

/// Marker and scratch files, such as `_SUCCESS`, `.part.crc` and Excel's lock, but not `_key=value`.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$") || name.starts_with('_') && !name.contains('=')
}

/// The table format whose log this is. Only the log says which of its table's files still count.
pub(super) fn log_of(folder: &str, name: &str) -> Option<&'static str> {
    match name {
        "_delta_log" => Some("Delta Lake"),
        ".hoodie" => Some("Hudi"),
        _ => (folder == "metadata" && name.ends_with(".metadata.json")).then_some("Iceberg"),
    }
}

/// Such as `README.md` and `metadata.json`.
pub fn is_note(path: &str) -> bool {
    let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, "txt"));
    let is_among = |word: &str, words: &[&str]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    is_among(extension, &["md", "rst"])
        || is_among(stem, &NOTES) && is_among(extension, &["txt", "pdf", "json", "xml", "yaml", "yml"])
}
