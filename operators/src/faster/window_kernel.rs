//! One window function over a batch of whole partitions, each sorted.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, UInt32Array},
    compute::{cast, partition, take},
    datatypes::{DataType, Schema},
};
use datafusion::{
    common::{ScalarValue, internal_err},
    error::Result,
    logical_expr::{WindowFrameBound, WindowFrameUnits},
    physical_expr::{
        PhysicalExpr,
        aggregate::AggregateFunctionExpr,
        expressions::Literal,
        window::{
            AggregateWindowExpr, PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
        },
    },
    physical_plan::windows::WindowUDFExpr,
};

use super::{
    evaluate,
    window_fold::{Fold, Reach},
};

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
    Fold(Fold, Reach),
    /// From the partition's first row to the row's last peer.
    FoldOfPeers(Fold),
}

const RUNNING: Reach = Reach { before: usize::MAX, after: 0 };

impl Kernel {
    pub(super) fn of(expr: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let output = expr.field().ok()?.data_type().clone();
        let plain = expr.as_any().downcast_ref::<PlainAggregateWindowExpr>();
        let (function, argument) = match (plain, expr.as_any().downcast_ref::<SlidingAggregateWindowExpr>()) {
            (Some(plain), _) => (folding(plain, plain.get_aggregate_expr(), input)?, expr.expressions().pop()),
            (_, Some(sliding)) => (folding(sliding, sliding.get_aggregate_expr(), input)?, expr.expressions().pop()),
            (None, None) => {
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
            runs(&evaluate(self.expr.partition_by().iter().chain(order), rows)?, rows.num_rows())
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
            (Function::Fold(fold, reach), Some(values)) => fold.over(*reach, &values, partitions, &self.output)?,
            (Function::FoldOfPeers(fold), Some(values)) => {
                let last = peers()?.into_iter().flat_map(|run| std::iter::repeat_n(run.end as u32 - 1, run.len()));
                let so_far = fold.over(RUNNING, &values, partitions, &self.output)?;
                take(&so_far, &UInt32Array::from(last.collect::<Vec<_>>()), None)?
            }
            (_, None) => return internal_err!("{} has no argument", self.expr.name()),
        };
        Ok(cast(&values, &self.output)?)
    }
}

/// The runs of rows whose keys are equal.
pub(super) fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() { Vec::from_iter((rows > 0).then_some(0..rows)) } else { partition(keys)?.ranges() })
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

fn folding(window: &impl AggregateWindowExpr, call: &AggregateFunctionExpr, input: &Schema) -> Option<Function> {
    let ([argument], frame) = (&call.expressions()[..], window.get_window_frame()) else { return None };
    let fold = Fold::named(call.fun().name(), &argument.data_type(input).ok()?)?;
    let rows = |bound: &WindowFrameBound, is_start| match (bound, frame.units, is_start) {
        _ if bound.is_unbounded() => Some(usize::MAX),
        (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows, _) => Some(0),
        (WindowFrameBound::Preceding(ScalarValue::UInt64(rows)), WindowFrameUnits::Rows, true)
        | (WindowFrameBound::Following(ScalarValue::UInt64(rows)), WindowFrameUnits::Rows, false) => {
            usize::try_from((*rows)?).ok()
        }
        _ => None,
    };
    match (rows(&frame.start_bound, true)?, rows(&frame.end_bound, false)) {
        _ if call.is_distinct() || window.filter_expr().is_some() => None,
        (before, Some(after)) => Some(Function::Fold(fold, Reach { before, after })),
        (usize::MAX, None) if frame.end_bound == WindowFrameBound::CurrentRow => Some(Function::FoldOfPeers(fold)),
        _ => None,
    }
}
