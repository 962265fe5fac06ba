//! One window function over a batch of whole partitions, each sorted.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, RecordBatch, UInt32Array},
    compute::{cast, kernels::numeric::div, partition, take},
    datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, Schema},
};
use datafusion::{
    common::{ScalarValue, internal_err},
    error::Result,
    logical_expr::{WindowFrameBound, WindowFrameUnits},
    physical_expr::{
        PhysicalExpr,
        expressions::Literal,
        window::{AggregateWindowExpr, PlainAggregateWindowExpr, StandardWindowExpr, WindowExpr},
    },
    physical_plan::windows::WindowUDFExpr,
};

use super::evaluate;

pub(super) struct Kernel {
    function: Function,
    argument: Option<Arc<dyn PhysicalExpr>>,
    expr: Arc<dyn WindowExpr>,
    output: DataType,
}

enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// The value so many rows later.
    Shift(i64),
    /// Over a frame from the partition's first row.
    Running(Fold, FrameEnd),
}

#[derive(Clone, Copy, PartialEq)]
enum Fold {
    Count,
    Sum,
    Average,
    Min,
    Max,
}

enum FrameEnd {
    Row,
    LastPeer,
    Partition,
}

impl Kernel {
    pub(super) fn of(expr: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let output = expr.field().ok()?.data_type().clone();
        let (function, argument) = match expr.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
            Some(aggregate) => (running(aggregate, input)?, expr.expressions().pop()),
            None => {
                let standard = expr.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
                let call = standard
                    .as_any()
                    .downcast_ref::<WindowUDFExpr>()
                    .filter(|c| !c.is_reversed() && !c.ignore_nulls())?;
                (positional(call)?, call.args().first().cloned())
            }
        };
        Some(Self { function, argument, expr: expr.clone(), output })
    }

    pub(super) fn run(&self, rows: &RecordBatch, partitions: &[Range<usize>]) -> Result<ArrayRef> {
        let argument = evaluate(&self.argument, rows)?.pop();
        let peers = || -> Result<_> {
            let order = self.expr.order_by().iter().map(|key| &key.expr);
            Ok(partition(&evaluate(self.expr.partition_by().iter().chain(order), rows)?)?.ranges())
        };
        let each_row = || partitions.iter().flat_map(|partition| partition.clone().map(move |row| (row, partition)));
        let values: ArrayRef = match (&self.function, argument) {
            (Function::RowNumber, _) => {
                Arc::new(Int64Array::from_iter_values(each_row().map(|(row, of)| (row - of.start + 1) as i64)))
            }
            (Function::Rank | Function::DenseRank, _) => {
                let (mut starts, mut start, mut dense) =
                    (partitions.iter().map(|partition| partition.start).peekable(), 0, 0);
                let ranks = peers()?.into_iter().flat_map(|peers| {
                    (start, dense) = starts.next_if_eq(&peers.start).map_or((start, dense + 1), |start| (start, 1));
                    let rank = if matches!(self.function, Function::Rank) { peers.start - start + 1 } else { dense };
                    std::iter::repeat_n(rank as i64, peers.len())
                });
                Arc::new(Int64Array::from(ranks.collect::<Vec<_>>()))
            }
            (Function::Shift(by), Some(values)) => {
                let source = |(row, of): (usize, &Range<usize>)| {
                    row.checked_add_signed(*by as isize).filter(|row| of.contains(row))
                };
                take(&values, &each_row().map(|row| Some(source(row)? as u32)).collect::<UInt32Array>(), None)?
            }
            (Function::Running(fold, end), Some(values)) => {
                let so_far = accumulate(*fold, &values, partitions, &self.output)?;
                let last_of_each = |runs: &[Range<usize>]| {
                    UInt32Array::from(
                        runs.iter()
                            .flat_map(|run| std::iter::repeat_n(run.end as u32 - 1, run.len()))
                            .collect::<Vec<_>>(),
                    )
                };
                match end {
                    FrameEnd::Row => so_far,
                    FrameEnd::LastPeer => take(&so_far, &last_of_each(&peers()?), None)?,
                    FrameEnd::Partition => take(&so_far, &last_of_each(partitions), None)?,
                }
            }
            (_, None) => return internal_err!("{} has no argument", self.expr.name()),
        };
        Ok(cast(&values, &self.output)?)
    }
}

fn positional(call: &WindowUDFExpr) -> Option<Function> {
    let distance = || match call.args() {
        [_] => Some(1),
        [_, distance] => match distance.downcast_ref::<Literal>()?.value() {
            &ScalarValue::Int64(Some(distance @ 0..)) => Some(distance),
            _ => None,
        },
        _ => None,
    };
    Some(match call.fun().name() {
        "row_number" => Function::RowNumber,
        "rank" => Function::Rank,
        "dense_rank" => Function::DenseRank,
        "lag" => Function::Shift(-distance()?),
        "lead" => Function::Shift(distance()?),
        _ => return None,
    })
}

fn running(window: &PlainAggregateWindowExpr, input: &Schema) -> Option<Function> {
    use DataType::{Date32, Decimal128, Float64, Int32, Int64};
    let (call, frame) = (window.get_aggregate_expr(), window.get_window_frame());
    let [argument] = &call.expressions()[..] else { return None };
    let fold = match (call.fun().name(), argument.data_type(input).ok()?) {
        ("count", _) => Fold::Count,
        ("sum", Int64 | Float64 | Decimal128(..)) => Fold::Sum,
        ("avg", Float64) => Fold::Average,
        ("min", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Fold::Min,
        ("max", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Fold::Max,
        _ => return None,
    };
    let end = match (&frame.end_bound, frame.units) {
        (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => FrameEnd::Row,
        (WindowFrameBound::CurrentRow, _) => FrameEnd::LastPeer,
        (bound @ WindowFrameBound::Following(_), _) if bound.is_unbounded() => FrameEnd::Partition,
        _ => return None,
    };
    let plain = !call.is_distinct() && window.filter_expr().is_none() && frame.start_bound.is_unbounded();
    plain.then_some(Function::Running(fold, end))
}

/// For each row, the fold of its partition's values up to and including its own.
fn accumulate(fold: Fold, values: &ArrayRef, partitions: &[Range<usize>], output: &DataType) -> Result<ArrayRef> {
    Ok(match (fold, values.data_type()) {
        (Fold::Count, _) => {
            let nulls = values.logical_nulls();
            let present =
                (0..values.len()).map(|row| i64::from(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))));
            scan::<Int64Type>(Fold::Sum, &Int64Array::from_iter_values(present), partitions, &DataType::Int64)
        }
        (Fold::Average, _) => {
            let counts = cast(&accumulate(Fold::Count, values, partitions, output)?, output)?;
            div(&accumulate(Fold::Sum, values, partitions, output)?, &counts)?
        }
        (_, DataType::Int32) => scan::<Int32Type>(fold, values, partitions, output),
        (_, DataType::Int64) => scan::<Int64Type>(fold, values, partitions, output),
        (_, DataType::Date32) => scan::<Date32Type>(fold, values, partitions, output),
        (_, DataType::Float64) => scan::<Float64Type>(fold, values, partitions, output),
        (_, DataType::Decimal128(..)) => scan::<Decimal128Type>(fold, values, partitions, output),
        (_, other) => return internal_err!("no window kernel takes {other}"),
    })
}

fn scan<T: ArrowPrimitiveType>(
    fold: Fold,
    values: &dyn Array,
    partitions: &[Range<usize>],
    output: &DataType,
) -> ArrayRef {
    let values = values.as_primitive::<T>();
    let combine = |so_far: T::Native, value: T::Native| match fold {
        Fold::Min | Fold::Max if value.is_lt(so_far) == (fold == Fold::Min) => value,
        Fold::Min | Fold::Max => so_far,
        _ => so_far.add_wrapping(value),
    };
    let mut folded = PrimitiveArray::<T>::builder(values.len());
    for partition in partitions {
        let mut so_far = None;
        for row in partition.clone() {
            if values.is_valid(row) {
                so_far = Some(so_far.map_or(values.value(row), |so_far| combine(so_far, values.value(row))));
            }
            folded.append_option(so_far);
        }
    }
    Arc::new(folded.finish().with_data_type(output.clone()))
}
