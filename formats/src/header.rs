//! Finds where a table begins among a file's first rows, and whether it has a header.

use arrow::datatypes::DataType;

use crate::{Evidence, Options, typing::Rules};

/// Enough rows to judge a column by.
const JUDGED_ROWS: usize = 24;

/// How many of `rows` lie above the table, and whether the next one is a header. `rows` include the
/// blank ones, and start after any that the option `skip` passes over: with it, no title is looked for.
pub(crate) fn find(rows: &[Vec<&str>], options: &Options) -> (usize, bool) {
    let sample = Sample { rows, rules: Rules::new(options) };
    let Some(first) = rows.iter().position(|row| filled(row) > 0) else { return (rows.len(), false) };
    let start = if options.skip.is_some() { first } else { sample.start(first, options.header) };
    (start, options.header.unwrap_or_else(|| sample.is_header(start)))
}

/// Whether the second of `rows` seems to give the columns' units: it has short words above numbers,
/// and nothing above text.
pub(crate) fn has_units(rows: &[Vec<&str>], options: &Options) -> bool {
    const UNIT_LETTERS: usize = 10;
    let sample = Sample { rows, rules: Rules::new(options) };
    if rows.len() < 4 || rows[1].len() < 2 || is_remark(&rows[1]) || sample.has_typed_cell(1) {
        return false;
    }
    let is_unit = |column: usize| {
        rows[1][column].chars().count() <= UNIT_LETTERS && sample.evidence(sample.below(1, column)).is_typed()
    };
    let mut words = (0..rows[1].len()).filter(|&column| sample.cell(1, column).is_text());
    words.clone().count() > 1 && words.all(is_unit)
}

fn filled(row: &[&str]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_remark(row: &[&str]) -> bool {
    row.first().is_some_and(|cell| cell.starts_with('#'))
}

struct Sample<'a> {
    rows: &'a [Vec<&'a str>],
    rules: Rules,
}

/// What a row is, if the table begins with it. The surer a header, the more may stand above it.
#[derive(Clone, Copy)]
enum Top {
    /// The table has one column, or is said to have no header.
    Unknown,
    Data,
    /// Text above text.
    LikelyHeader,
    /// Text above numbers or dates.
    SureHeader,
}

impl Sample<'_> {
    /// The first row with only titles above it, or `first` if there is none.
    fn start(&self, first: usize, header: Option<bool>) -> usize {
        let (width, row) = (self.width(), &self.rows[first]);
        if row.len() == width && filled(row) == width && !is_remark(row) && !self.has_typed_cell(first) {
            return first;
        }
        let begins = |&at: &usize| {
            let row = &self.rows[at];
            // A header may lack the column of row names, or end in a delimiter.
            let is_wide = row.len() == width || (width > 2 && row.len().abs_diff(width) == 1 && !is_remark(row));
            let is_title = |top, title: usize| filled(&self.rows[title]) == 0 || self.is_title(title, at, top, width);
            // Judging a row is slow, and on most files no answer would do.
            let is_in_reach =
                [Top::SureHeader, Top::LikelyHeader].iter().any(|&top| (first..at).all(|title| is_title(top, title)));
            is_wide && filled(row) * 2 >= width && is_in_reach && {
                let top = if header == Some(false) || width == 1 { Top::Unknown } else { self.judge(at) };
                (first..at).all(|title| is_title(top, title))
            }
        };
        (first + 1..self.rows.len()).find(begins).unwrap_or(first)
    }

    fn judge(&self, row: usize) -> Top {
        match self.is_header(row) {
            true if self.heads_typed_column(row) && !self.has_typed_cell(row) => Top::SureHeader,
            true => Top::LikelyHeader,
            false => Top::Data,
        }
    }

    /// Whether the row `title` may be passed over, if the table begins at `start`.
    fn is_title(&self, title: usize, start: usize, top: Top, width: usize) -> bool {
        let (cells, header) = (&self.rows[title], &self.rows[start]);
        let is_apart = filled(&self.rows[start - 1]) == 0;
        let is_sparse = filled(cells) < filled(header) && filled(cells) * 2 <= width + 1;
        let is_prose = cells[0].contains(' ') || cells[0].starts_with(char::is_uppercase);
        if is_remark(cells) && (cells.len() != width || (width == 1 && cells[0].starts_with("# "))) {
            return true;
        }
        match top {
            Top::Unknown => false,
            Top::Data => is_apart && cells.len() == 1,
            Top::LikelyHeader if header.len() != width => false,
            Top::LikelyHeader if is_remark(cells) => cells.iter().skip(1).any(|cell| cell.starts_with(' ')),
            Top::LikelyHeader if is_apart => is_sparse,
            Top::LikelyHeader => is_prose && (cells.len() * 2 <= width || (filled(cells) == 1 && width > 2)),
            Top::SureHeader => {
                // A setting with its value, or names over groups of columns.
                let is_detail = is_apart && (cells.len() != width || filled(cells) <= 2);
                let is_slight = is_sparse && (!cells[0].is_empty() || filled(header) == header.len());
                let is_dated = filled(cells) == 1 && cells.len() < width;
                is_remark(cells) || is_dated || ((is_detail || is_slight) && !self.cell(title, 0).is_typed())
            }
        }
    }

    /// The commonest among the later rows, which are past any title.
    fn width(&self) -> usize {
        let mut widths: Vec<_> = self.rows.iter().filter(|row| filled(row) > 0).map(Vec::len).collect();
        let later = widths.len().saturating_sub(1) / 2;
        widths[later..].sort_unstable();
        widths[later..].chunk_by(usize::eq).max_by_key(|alike| alike.len()).map_or(0, |alike| alike[0])
    }

    fn evidence<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Evidence {
        let mut evidence = Evidence::default();
        evidence.see_all(cells.map(str::as_bytes), |_| 0, &self.rules);
        evidence
    }

    fn cell(&self, row: usize, column: usize) -> Evidence {
        self.evidence([self.rows[row][column]].into_iter())
    }

    fn below(&self, row: usize, column: usize) -> impl Iterator<Item = &str> {
        let rows = self.rows[row + 1..].iter().filter(|row| !is_remark(row)).take(JUDGED_ROWS);
        rows.filter_map(move |row| row.get(column).copied())
    }

    /// A number above nothing but words is a name.
    fn has_typed_cell(&self, row: usize) -> bool {
        let is_over_words = |column| {
            let mut cells = self.below(row, column).map(|cell| self.evidence([cell].into_iter()));
            self.evidence(self.below(row, column)).is_text() && !cells.any(|cell| cell.is_typed())
        };
        (0..self.rows[row].len()).any(|column| self.cell(row, column).is_typed() && !is_over_words(column))
    }

    fn heads_typed_column(&self, row: usize) -> bool {
        let heads = |column| self.cell(row, column).is_text() && self.evidence(self.below(row, column)).is_typed();
        (0..self.rows[row].len()).any(heads)
    }

    fn is_header(&self, row: usize) -> bool {
        !self.has_typed_cell(row) || self.heads_typed_column(row) || self.is_scale(row)
    }

    /// Whether a row's numbers or dates name its columns: years, wavelengths, days, or pandas' 0, 1, 2.
    fn is_scale(&self, row: usize) -> bool {
        let cells = &self.rows[row];
        let typed: Vec<_> = (0..cells.len()).filter(|&column| self.cell(row, column).is_typed()).collect();
        let below = |column| self.evidence(self.below(row, column)).data_type();
        if typed.iter().all(|&column| self.cell(row, column).data_type().is_temporal() && below(column).is_numeric()) {
            return true;
        }
        let whole = |text: &str| text.trim().parse::<u32>().ok();
        let Some(steps) = typed.iter().map(|&column| whole(cells[column])).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let is_year = |number: u32| (1900..2100).contains(&number);
        let are_years = steps.iter().all(|&step| is_year(step))
            && typed
                .iter()
                .all(|&column| below(column).is_numeric() && !self.below(row, column).filter_map(whole).any(is_year));
        let are_over_fractions = steps.len() > 1
            && typed.iter().all(|&column| {
                below(column) == DataType::Float64 && self.below(row, column).all(|text| whole(text).is_none())
            })
            && self.rows.len() > row + 2;
        let is_count = cells[0].is_empty() && steps.iter().copied().eq(0..cells.len() as u32 - 1);
        steps.is_sorted_by(|a, b| a < b) && (are_years || are_over_fractions || is_count)
    }
}
