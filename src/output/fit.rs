//! Fits a table to the terminal's width.

use arrow::datatypes::{DataType, Fields};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width};

/// Text wraps, but not to less than this.
const LEAST_TEXT_WIDTH: u16 = 14;
const MOST_CELL_LINES: usize = 12;
/// A space on each side, and a rule.
const COLUMN_MARGIN: usize = 3;

/// Wraps text, and hides the columns for which there is still no room. Gives their number.
pub(super) fn fit(table: &mut Table, fields: &Fields) -> usize {
    let Some(width) = table.width().filter(|&width| width > 0) else { return 0 };
    let widths = table.column_max_content_widths();
    let widest_value = |column| table.column_cells_iter(column).flatten().map(|cell| cell.content().len()).max();
    let least = fields.iter().zip(widths).enumerate().map(|(column, (field, natural))| {
        let is_whole = field.data_type().is_primitive() || *field.data_type() == DataType::Boolean;
        let value = if is_whole { widest_value(column).unwrap_or(0) as u16 } else { 0 };
        natural.min(value.max(LEAST_TEXT_WIDTH))
    });
    let least: Vec<_> = least.collect();
    let (mut used, mut hidden) = (1, 0);
    for (column, least) in table.column_iter_mut().zip(least) {
        used += usize::from(least) + COLUMN_MARGIN;
        if used > width.into() && column.index > 0 {
            hidden += 1;
            column.set_constraint(ColumnConstraint::Hidden);
        } else {
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(least + column.padding_width())));
        }
    }
    if fields.len() > 1 {
        table.row_iter_mut().for_each(|row| _ = row.max_height(MOST_CELL_LINES));
    }
    table.set_content_arrangement(ContentArrangement::Dynamic).set_truncation_indicator("…");
    hidden
}
