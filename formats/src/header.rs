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

impl Sample<'_> {
    fn start(&self, first: usize, header: Option<bool>) -> usize {
        let width = self.width();
        let is_wide = |row: &[&str]| row.len() == width || (width > 2 && row.len().abs_diff(width) == 1);
        let mut filled_rows = (first..self.rows.len()).filter(|&at| filled(&self.rows[at]) > 0);
        let top = &self.rows[first];
        if top.len() == width && filled(top) == width && !is_remark(top) && !self.has_typed_cell(first) {
            return first;
        }
        let begins = |&at: &usize| {
            let (row, above) = (&self.rows[at], &self.rows[first..at]);
            if at == first || !is_wide(row) || filled(row) * 2 < width || (is_remark(row) && row.len() != width) {
                return false;
            }
            let is_apart = filled(&self.rows[at - 1]) == 0;
            let all = |is_title: &dyn Fn(&[&str]) -> bool| above.iter().all(|row| filled(row) == 0 || is_title(row));
            let is_comment = |title: &[&str]| {
                is_remark(title) && (title.len() != width || (width == 1 && title[0].starts_with("# ")))
            };
            let is_slight = |title: &[&str]| {
                title.len() + 1 < row.len() || (filled(title) < filled(row) && filled(title) * 2 <= width)
            };
            if all(&is_comment) {
                true
            } else if header == Some(false) || width == 1 {
                false
            } else if self.has_typed_cell(at) && !self.is_header(at) {
                is_apart && all(&|title| is_comment(title) || (filled(title) == 1 && title.len() < row.len()))
            } else if self.heads_typed_column(at) {
                // Rows of the table's own width may be its data, unless they are few and stand apart.
                let may_be_detail = |title: &[&str]| is_apart && (title.len() != width || filled(title) <= 2);
                all(&|title| {
                    is_remark(title)
                        || may_be_detail(title)
                        || (is_slight(title) && !title[0].is_empty())
                        || self.is_grouping(title, row)
                })
            } else {
                let is_prose = |text: &str| text.contains(' ') || text.starts_with(char::is_uppercase);
                let is_title = |title: &[&str]| {
                    let is_alone = filled(title) == 1 && (title.len() < width || width > 2) && is_prose(title[0]);
                    let is_prose_remark = is_remark(title) && title.iter().skip(1).any(|cell| cell.starts_with(' '));
                    is_comment(title)
                        || is_prose_remark
                        || is_alone
                        || (is_slight(title) && (is_apart || title.len() * 2 <= width))
                };
                row.len() == width && all(&is_title)
            }
        };
        filled_rows.find(begins).unwrap_or(first)
    }

    /// Names over groups of columns, as a spreadsheet saves merged cells.
    fn is_grouping(&self, title: &[&str], header: &[&str]) -> bool {
        filled(header) == header.len() && title.len() > 2 && filled(title) * 2 <= title.len() + 1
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

    fn has_typed_cell(&self, row: usize) -> bool {
        (0..self.rows[row].len()).any(|column| self.cell(row, column).is_typed())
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
