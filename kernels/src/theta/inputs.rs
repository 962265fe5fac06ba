//! Reads one side's inputs as doubles, and picks out the rows that kernels leave alone.

use arrow::{
    array::{Array, ArrayRef, Float64Array},
    error::ArrowError,
};

use super::{Condition, bounds::is_regular, condition::numbers};
use crate::kernel::{Class, Side};

pub(super) struct Inputs {
    columns: Vec<Float64Array>,
    pub(super) classes: Vec<Class>,
}

impl Inputs {
    pub(super) fn read(condition: &Condition, side: Side, arrays: &[ArrayRef]) -> Result<Self, ArrowError> {
        let columns = arrays.iter().map(|array| numbers(array)).collect::<Result<Vec<_>, _>>()?;
        let mut classes = vec![Class::Regular; columns.first().map_or(0, Array::len)];
        for column in &columns {
            for (row, class) in classes.iter_mut().enumerate() {
                if column.is_null(row) || !is_regular(column.value(row)) {
                    let fails = condition.fails_on(&|of, input| of == side && columns[input].is_null(row));
                    *class = if fails { Class::Null } else { Class::Odd };
                }
            }
        }
        Ok(Self { columns, classes })
    }

    pub(super) fn by_column(&self) -> Vec<&[f64]> {
        self.columns.iter().map(|column| &column.values()[..]).collect()
    }

    /// A row that is not regular begins with NaN.
    pub(super) fn by_row(&self) -> Vec<f64> {
        let (columns, mut values) = (self.by_column(), Vec::with_capacity(self.columns.len() * self.classes.len()));
        for (row, &class) in self.classes.iter().enumerate() {
            values.extend(columns.iter().map(|column| if class == Class::Regular { column[row] } else { f64::NAN }));
        }
        values
    }
}
