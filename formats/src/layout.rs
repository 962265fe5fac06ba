//! The survey of a file, and what each format does for it.

use std::{collections::HashMap, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Column, Error, Format, Options, Outline, Rejects, Result, Source, Split, Windows, csv, excel, ipc, json, orc,
    reading::Wanted, xml,
};

/// A good length for a stretch, which becomes one split.
pub const STRETCH_BYTES: u64 = 4 << 20;

/// One format's reader of one file, made from the file's head.
pub(crate) trait Reader {
    /// Where the records begin, and on which line, if the file can be cut at any byte after that.
    fn body(&self) -> Option<(u64, u64)> {
        None
    }

    /// A file with no `body` is given as one exact stretch, of all of it.
    fn examine(&self, source: &Arc<dyn Source>, options: &Options, stretch: &Stretch) -> Result<Finding>;

    /// Has the last word on the file's columns, once all findings are in.
    fn conclude(&self, columns: &mut Vec<Column>, options: &Options) {
        crate::typing::conclude(columns, options, None);
    }

    /// The windows' columns are `wanted`, in that order. There may be none.
    fn read(&self, source: &Arc<dyn Source>, options: &Options, split: &Split, wanted: Vec<Wanted>) -> Result<Windows>;

    fn rejects(&self, _source: &Arc<dyn Source>, _options: &Options, _split: &Split) -> Result<Rejects> {
        Ok(Box::new(std::iter::empty()))
    }

    /// Short phrases for people, such as `gzip` and `delimiter ';'`.
    fn detected(&self) -> Vec<String>;
}

/// What a file's head tells. Files that are written alike have equal layouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub format: Format,
    pub options: Options,
    head: Head,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Head {
    Csv(csv::Head),
    Json(json::Head),
    Orc(orc::Head),
    Arrow(ipc::Head),
    Xml(xml::Head),
    Excel(excel::Head),
}

/// The records that start within some bytes. The last one may end beyond them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub bytes: Range<u64>,
    /// Whether a record is known to start at the first byte. If not, the reader guesses where one does.
    pub(crate) exact: bool,
    /// The number to give the line on which the first record starts: 0 unless `exact`.
    pub(crate) first_line: u64,
}

/// What one stretch holds, if its first record starts where the reader took it to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    /// From the first record's start to the next stretch's: the first at or past this stretch's end,
    /// or the end of the file. `None` if the guess led nowhere.
    pub(crate) bytes: Option<Range<u64>>,
    /// The line ends within `bytes`.
    pub(crate) lines: u64,
    /// Those of different findings are matched by name.
    pub(crate) columns: Vec<Column>,
    /// Their bounds go by `columns`.
    pub(crate) splits: Vec<Split>,
}

impl Layout {
    pub fn read(source: &Arc<dyn Source>, format: Format, options: &Options) -> Result<Self> {
        let head = match format {
            Format::Csv => Head::Csv(csv::Head::read(source, options)?),
            Format::Json => Head::Json(json::Head::read(source, options)?),
            Format::Orc => Head::Orc(orc::Head),
            Format::Arrow => Head::Arrow(ipc::Head::read(source)?),
            Format::Xml => Head::Xml(xml::Head::read(source, options)?),
            Format::Excel => Head::Excel(excel::Head::read(source, options)?),
        };
        Ok(Self { format, options: options.clone(), head })
    }

    pub(crate) fn reader(&self) -> &dyn Reader {
        match &self.head {
            Head::Csv(head) => head,
            Head::Json(head) => head,
            Head::Orc(head) => head,
            Head::Arrow(head) => head,
            Head::Xml(head) => head,
            Head::Excel(head) => head,
        }
    }

    /// What was found without being told, as short phrases such as `gzip` and `delimiter ';'`.
    pub fn detected(&self) -> Vec<String> {
        self.reader().detected()
    }

    /// At least one, for a file of `size` bytes.
    pub fn stretches(&self, size: u64, stretch_bytes: u64) -> Vec<Stretch> {
        let Some((start, line)) = self.reader().body() else {
            return vec![Stretch { bytes: 0..size, exact: true, first_line: 1 }];
        };
        let stretch = |from: u64| Stretch {
            bytes: from..size.min(from.saturating_add(stretch_bytes)),
            exact: from == start,
            first_line: if from == start { line } else { 0 },
        };
        (start..size.max(start + 1)).step_by(stretch_bytes as usize).map(stretch).collect()
    }

    /// Bad content after a guess is no error yet, since the guess may be what is wrong.
    pub fn examine(&self, source: &Arc<dyn Source>, stretch: &Stretch) -> Result<Finding> {
        match self.reader().examine(source, &self.options, stretch) {
            Err(Error::Malformed { .. }) if !stretch.exact => Ok(Finding::default()),
            other => other,
        }
    }

    /// Takes every stretch, in order, with its finding. One whose guess does not meet its neighbour's
    /// end is examined again from there, so no guess can give a wrong row. `source` is read only then.
    pub fn settle(
        self,
        source: &Arc<dyn Source>,
        findings: impl IntoIterator<Item = (Stretch, Finding)>,
    ) -> Result<Outline> {
        let (mut next, mut line) = (0, 0);
        let mut outline = Outline { layout: self, columns: Vec::new(), splits: Vec::new() };
        for (stretch, mut finding) in findings {
            let mut lines_above = 0;
            if stretch.exact {
                line = stretch.first_line;
            } else if next >= stretch.bytes.end {
                continue;
            } else if finding.bytes.as_ref().is_some_and(|bytes| bytes.start == next) {
                lines_above = line;
            } else {
                let known = Stretch { bytes: next..stretch.bytes.end, exact: true, first_line: line };
                finding = outline.layout.examine(source, &known)?;
            }
            next = finding.bytes.as_ref().map_or(stretch.bytes.end, |bytes| bytes.end);
            line += finding.lines;
            append(&mut outline, finding, lines_above);
        }
        outline.layout.reader().conclude(&mut outline.columns, &outline.layout.options);
        Ok(outline)
    }
}

fn append(outline: &mut Outline, mut finding: Finding, lines_above: u64) {
    finding.splits.retain(|split| split.rows + split.rejected > 0);
    if outline.columns.is_empty() && lines_above == 0 {
        outline.columns = finding.columns;
        return outline.splits.append(&mut finding.splits);
    }
    let known: HashMap<_, _> = outline.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
    let positions: Vec<Option<usize>> = finding.columns.iter().map(|new| known.get(&*new.name).copied()).collect();
    let place = |(mut column, position): (Column, Option<usize>)| {
        column.evidence.move_down(lines_above);
        match position {
            Some(position) => outline.columns[position].evidence.merge(&column.evidence),
            None => outline.columns.push(column),
        }
        position.unwrap_or(outline.columns.len() - 1)
    };
    let positions: Vec<_> = finding.columns.into_iter().zip(positions).map(place).collect();
    for split in finding.splits {
        let mut bounds = vec![None; outline.columns.len()];
        positions.iter().zip(&split.bounds).for_each(|(&position, found)| bounds[position] = *found);
        outline.splits.push(Split { first_line: split.first_line + lines_above, bounds, ..split });
    }
}

/// The whole survey, on this thread.
pub fn survey(source: &Arc<dyn Source>, format: Format, options: &Options) -> Result<Outline> {
    let layout = Layout::read(source, format, options)?;
    let examine = |stretch| layout.examine(source, &stretch).map(|finding| (stretch, finding));
    let findings: Vec<_> =
        layout.stretches(source.size(), STRETCH_BYTES).into_iter().map(examine).collect::<Result<_>>()?;
    layout.settle(source, findings)
}
