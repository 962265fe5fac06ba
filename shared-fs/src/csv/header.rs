//! Finds a CSV file's separator and its first record, below any title.

use ::csv::{ReaderBuilder, StringRecord};

use super::Options;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_RECORDS: usize = 20;

pub(super) struct Header {
    pub(super) delimiter: u8,
    pub(super) offset: u64,
    pub(super) fields: StringRecord,
}

/// Unless told, takes the separator that gives the most columns.
pub(super) fn find(head: &[u8], options: Options) -> Option<Header> {
    let given = options.delimiter.map_or(DELIMITERS.to_vec(), |given| vec![given]);
    let headers = given.into_iter().filter_map(|delimiter| {
        let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(head);
        let records = reader.into_byte_records().take(MOST_TITLE_RECORDS + 2).map_while(Result::ok);
        let records: Vec<_> = records.map(|record| (record.position().map_or(0, |at| at.byte()), record)).collect();
        let (offsets, mut records): (Vec<_>, Vec<_>) =
            records.into_iter().map(|(at, r)| (at, StringRecord::from_byte_record_lossy(r))).unzip();
        let first = (1..records.len()).find(|&index| options.header && follows_title(&records, index)).unwrap_or(0);
        Some(Header { delimiter, offset: *offsets.get(first)?, fields: records.swap_remove(first) })
    });
    headers.rev().max_by_key(|header| header.fields.len())
}

/// Whether the record at `index` begins a table, with only titles and notes above it. With fewer
/// than three columns, a title cannot be told from a header.
fn follows_title(records: &[StringRecord], index: usize) -> bool {
    let filled = |record: &StringRecord| record.iter().filter(|field| !field.trim().is_empty()).count();
    let width = records[index].len();
    let is_title = |record: &StringRecord| match record.len() == width {
        true => record.iter().skip(1).all(|field| field.trim().is_empty()),
        false => filled(record) <= width / 2,
    };
    width >= 3
        && filled(&records[index]) > width / 2
        && records.get(index + 1).is_none_or(|next| next.len() == width)
        && records[..index].iter().all(is_title)
}
