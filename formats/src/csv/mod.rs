//! CSV, with any delimiter.

mod block;
mod cut;
mod dialect;
mod feed;
mod guess;
mod quick;
mod shape;
mod sniff;
mod trial;

use std::{collections::BTreeSet, iter, ops::Range, sync::Arc};

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use self::{block::Block, dialect::Dialect, feed::Feed};
use crate::{
    Column, Error, Evidence, Finding, Options, Rejects, Result, Source, Split, Stretch, WINDOW_ROWS, Window, Windows,
    coding::Coding,
    layout::Reader,
    reading::Wanted,
    typing::{Rules, conclude},
};

/// Few enough to stay in the processor's cache while each column is looked at in turn.
const EXAMINED_ROWS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Head {
    coding: Coding,
    dialect: Dialect,
    names: Vec<String>,
    has_header: bool,
    /// How many of the last columns may be nothing but a delimiter at each row's end.
    unnamed: usize,
    /// How many fields a row may have. Those past the last column must be empty.
    least_fields: usize,
    most_fields: usize,
    keeps_empty_rows: bool,
    /// Whether lines that start with `#` stand above the table.
    has_comments: bool,
    /// What the first records have, which steers only the speed of reading.
    ends_in_return: bool,
    spans_lines: bool,
    /// The line of the header, or of the first row if there is none.
    top_line: u64,
    /// Where the rows begin: in the file if it is plain, and otherwise in its text.
    start: u64,
    first_line: u64,
}

impl Head {
    /// From the start of `bytes`, and up to `end` at most. A file that is not plain is read whole.
    fn feed(&self, source: &Arc<dyn Source>, bytes: &Range<u64>, end: u64, line: u64) -> Result<Feed> {
        match self.coding.is_plain() {
            true => Feed::new(source, &self.coding, bytes.clone(), end, line),
            false => Feed::new(source, &self.coding, self.start..u64::MAX, end, self.first_line),
        }
    }

    fn blocks(
        &self,
        source: &Arc<dyn Source>,
        options: &Options,
        split: &Split,
        columns: BTreeSet<usize>,
    ) -> Result<impl Iterator<Item = Result<Block>> + use<>> {
        let (head, options, columns) = (self.clone(), options.clone(), columns.into_iter().collect());
        let mut feed = Some(self.feed(source, &split.bytes, split.bytes.end, split.first_line)?);
        Ok(iter::from_fn(move || {
            let block = head.cut(feed.as_mut()?, &options, &columns, WINDOW_ROWS, u64::MAX).transpose();
            feed.take_if(|_| !matches!(block, Some(Ok(_))));
            block
        }))
    }
}

impl Reader for Head {
    fn body(&self) -> Option<(u64, u64)> {
        self.coding.is_plain().then_some((self.start, self.first_line))
    }

    /// A guess cannot know of a record at a stretch's first byte, so that one goes to the stretch before.
    fn examine(&self, source: &Arc<dyn Source>, options: &Options, stretch: &Stretch) -> Result<Finding> {
        let mut feed = self.feed(source, &stretch.bytes, source.size(), stretch.first_line)?;
        if !stretch.exact {
            self.guess(&mut feed, options)?;
        }
        let (start, rules) = (feed.position, Rules::new(options));
        let last = if self.coding.is_plain() { stretch.bytes.end } else { u64::MAX };
        let mut split = Split { first_line: feed.line, ..Split::default() };
        let column = |name: &String| Column { name: name.clone(), evidence: Evidence::default() };
        let mut columns: Vec<_> = self.names.iter().map(column).collect();
        let mut open: Arc<[usize]> = (0..columns.len()).collect();
        let mut lowest = None;
        while let Some(block) = self.cut(&mut feed, options, &open, EXAMINED_ROWS, last)? {
            split.rows += block.rows() as u64;
            split.rejected += block.rejects.len() as u64;
            for &column in &*open {
                let (field, dialect) = (block.fields(column), self.dialect);
                // A value with a quote in it is text, however the quote is read.
                let values = (0..block.rows()).map(
                    #[inline(always)]
                    move |row| dialect.simple_value(field(row)).unwrap_or_default(),
                );
                columns[column].evidence.see_all(values, |row| block.line(row), &rules);
            }
            open = open.iter().copied().filter(|&column| !columns[column].evidence.is_text()).collect();
            lowest = Some(block).filter(|block| block.rows() > 0).or(lowest);
        }
        if let Some(block) =
            lowest.filter(|_| options.totals.is_none() && feed.is_last && feed.text.trim_ascii().is_empty())
        {
            self.refuse_total(&block, &**source)?;
        }
        split.bytes = if self.coding.is_plain() { start..feed.position } else { stretch.bytes.clone() };
        split.bounds = columns.iter().map(|column| column.evidence.bounds(split.rows)).collect();
        let (bytes, lines) = (Some(split.bytes.clone()), feed.line - split.first_line);
        Ok(Finding { bytes, lines, columns, splits: vec![split] })
    }

    fn conclude(&self, columns: &mut Vec<Column>, options: &Options) {
        let least = options.declared.len().max(self.names.len() - self.unnamed);
        while columns.len() > least && columns.pop_if(|column| !column.evidence.has_values()).is_some() {}
        conclude(columns, options, Some(self.dialect.delimiter));
    }

    fn read(&self, source: &Arc<dyn Source>, options: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows> {
        if wanted.is_empty() {
            let rows = split.rows as usize;
            let counts = (0..rows).step_by(WINDOW_ROWS).map(move |row| WINDOW_ROWS.min(rows - row));
            return Ok(Box::new(counts.map(|rows| Ok(Box::new(Counted(rows)) as _))));
        }
        let blocks = self.blocks(source, options, split, wanted.iter().map(|wanted| wanted.position).collect())?;
        let asked = Arc::new(Asked { source: source.clone(), rules: Rules::new(options), wanted });
        Ok(Box::new(blocks.map(move |block| Ok(Box::new(Rows { block: block?, asked: asked.clone() }) as _))))
    }

    fn rejects(&self, source: &Arc<dyn Source>, options: &Options, split: &Split) -> Result<Rejects> {
        Ok(Box::new(self.blocks(source, options, split, BTreeSet::new())?.flat_map(|block| match block {
            Ok(block) => block.rejects.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })))
    }

    fn detected(&self) -> Vec<String> {
        let mut found = self.coding.detected();
        found.push(format!("delimiter {:?}", char::from(self.dialect.delimiter)));
        found.extend(self.dialect.escape.map(|escape| format!("escape '{}'", char::from(escape))));
        found.extend(self.dialect.padded.then(|| "padded".to_owned()));
        match (self.has_header, self.top_line) {
            (true, 1) => {}
            (true, line) => found.push(format!("header on line {line}")),
            (false, 1) => found.push("no header".to_owned()),
            (false, line) => found.push(format!("no header, rows from line {line}")),
        }
        found
    }
}

struct Asked {
    source: Arc<dyn Source>,
    rules: Rules,
    wanted: Vec<Wanted>,
}

struct Rows {
    block: Block,
    asked: Arc<Asked>,
}

impl Window for Rows {
    fn rows(&self) -> usize {
        self.block.rows()
    }

    fn column(&self, index: usize, picked: Option<&[u32]>) -> Result<ArrayRef> {
        let Wanted { position, name, spelling, data_type } = &self.asked.wanted[index];
        let row = move |index: usize| picked.map_or(index, |picked| picked[index] as usize);
        let rows = (0..picked.map_or(self.rows(), <[u32]>::len)).map(row);
        self.block.convert(rows, *position, (&self.asked.rules, *spelling, data_type)).map_err(|(index, cause)| {
            Error::at_line(&*self.asked.source, self.block.line(row(index)), format!("column {name}: {cause}"))
        })
    }
}

/// Rows of no columns, which the survey has counted.
struct Counted(usize);

impl Window for Counted {
    fn rows(&self) -> usize {
        self.0
    }

    fn column(&self, index: usize, _: Option<&[u32]>) -> Result<ArrayRef> {
        unreachable!("column {index} was not asked for")
    }
}
