//! Puts together the columns of pairs: for the kernel, for the join's filter and for its output.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Float64Array, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array},
    compute::{cast, take},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::{
    common::{JoinSide, JoinType},
    error::Result,
    physical_expr::{expressions::Column, utils::collect_columns},
    physical_plan::{
        ExecutionPlan,
        joins::{
            NestedLoopJoinExec,
            utils::{ColumnIndex, JoinFilter, build_join_schema},
        },
    },
};
use gleaner_kernels::{Pair, Side};

use super::Expr;

pub(super) struct Layout {
    pub(super) kind: JoinType,
    inputs: [Vec<(Expr, Columns)>; 2],
    test: Option<(Expr, Columns)>,
    output: Columns,
}

/// Each column's source, or `None` for one that is not read.
struct Columns {
    schema: SchemaRef,
    sources: Vec<Option<ColumnIndex>>,
}

/// Some rows of a side, or `None` where it is to be NULL.
type Picked<'a> = Option<(&'a RecordBatch, UInt32Array)>;

impl Layout {
    pub(super) fn new(
        join: &NestedLoopJoinExec,
        filter: &JoinFilter,
        inputs: [Vec<Expr>; 2],
        test: Option<Expr>,
    ) -> Self {
        let (_, all) = build_join_schema(&join.left().schema(), &join.right().schema(), join.join_type());
        let sources = match join.projection() {
            Some(projection) => projection.iter().map(|&column| Some(all[column].clone())).collect(),
            None => all.into_iter().map(Some).collect(),
        };
        let with_columns = |expr: Expr| (expr.clone(), Columns::read_by(&expr, filter));
        Self {
            kind: *join.join_type(),
            inputs: inputs.map(|inputs| inputs.into_iter().map(with_columns).collect()),
            test: test.map(with_columns),
            output: Columns { schema: join.schema(), sources },
        }
    }

    /// The side's column, for each of its inputs that is nothing more than one.
    pub(super) fn bare_inputs(&self, side: Side) -> impl Iterator<Item = Option<usize>> {
        let bare = |(expr, columns): &(Expr, Columns)| {
            Some(columns.sources[expr.downcast_ref::<Column>()?.index()].as_ref()?.index)
        };
        self.inputs[side as usize].iter().map(bare)
    }

    pub(super) fn inputs(&self, side: Side, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let rows = batch.num_rows();
        let input = |((expr, columns), bare): (&(Expr, Columns), Option<usize>)| {
            if let Some(column) = bare {
                return Ok(batch.column(column).clone());
            }
            let read = columns.gather(rows, |source| Ok(Some(batch.column(source.index).clone())))?;
            match expr.evaluate(&read).and_then(|values| values.into_array(rows)) {
                // Another condition may guard it. NaN leaves each pair to the filter.
                Err(_) if !expr.data_type(&columns.schema)?.is_nested() => {
                    Ok(Arc::new(Float64Array::from_value(f64::NAN, rows)) as ArrayRef)
                }
                values => values,
            }
        };
        self.inputs[side as usize].iter().zip(self.bare_inputs(side)).map(input).collect()
    }

    /// Keeps the candidates that pass.
    pub(super) fn test(&self, sides: [&RecordBatch; 2], pairs: &mut Vec<Pair>) -> Result<()> {
        let Some((test, columns)) = self.test.as_ref().filter(|_| !pairs.is_empty()) else { return Ok(()) };
        let passed = test.evaluate(&columns.pick(picked(sides, pairs), None)?)?.into_array(pairs.len())?;
        let mut passed = passed.as_boolean().iter();
        pairs.retain(|_| passed.next() == Some(Some(true)));
        Ok(())
    }

    pub(super) fn pairs(&self, sides: [&RecordBatch; 2], pairs: &[Pair]) -> Result<RecordBatch> {
        self.output.pick(picked(sides, pairs), None)
    }

    /// Rows of one side that go out with no partner.
    pub(super) fn alone(&self, side: Side, batch: &RecordBatch, rows: &[u32], marks: ArrayRef) -> Result<RecordBatch> {
        let mut sides = [None, None];
        sides[side as usize] = Some((batch, rows.to_vec().into()));
        self.output.pick(sides, Some(marks))
    }
}

fn picked<'a>([build, probe]: [&'a RecordBatch; 2], pairs: &[Pair]) -> [Picked<'a>; 2] {
    let rows = |row: fn(&Pair) -> u32| UInt32Array::from_iter_values(pairs.iter().map(row));
    [Some((build, rows(|pair| pair.build))), Some((probe, rows(|pair| pair.probe)))]
}

impl Columns {
    /// The filter's columns, with a placeholder for each that `expr` does not read.
    fn read_by(expr: &Expr, filter: &JoinFilter) -> Self {
        let read: Vec<_> = collect_columns(expr).iter().map(Column::index).collect();
        let columns = filter.schema().fields().iter().zip(filter.column_indices()).enumerate();
        let column = |(position, (field, source)): (usize, (&Arc<Field>, &ColumnIndex))| match read.contains(&position)
        {
            true => (field.clone(), Some(source.clone())),
            false => (Arc::new(Field::new(field.name(), DataType::Null, true)), None),
        };
        let (fields, sources): (Vec<_>, _) = columns.map(column).unzip();
        Self { schema: Arc::new(Schema::new(fields)), sources }
    }

    fn pick(&self, sides: [Picked; 2], marks: Option<ArrayRef>) -> Result<RecordBatch> {
        let count = sides.iter().flatten().next().map_or(0, |(_, rows)| rows.len());
        self.gather(count, |source| {
            let side = match source.side {
                JoinSide::Left => &sides[0],
                JoinSide::Right => &sides[1],
                JoinSide::None => return Ok(marks.clone()),
            };
            Ok(side.as_ref().map(|(batch, rows)| take(batch.column(source.index), rows, None)).transpose()?)
        })
    }

    fn gather(&self, rows: usize, values: impl Fn(&ColumnIndex) -> Result<Option<ArrayRef>>) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (source, field) in self.sources.iter().zip(self.schema.fields()) {
            columns.push(match source.as_ref().map(&values).transpose()?.flatten() {
                None => new_null_array(field.data_type(), rows),
                Some(values) if values.data_type() == field.data_type() => values,
                // The build side keeps its vectors as they were read.
                Some(values) => cast(&values, field.data_type())?,
            });
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?)
    }
}
