//! Answers a select from the whole table, with the Arrow kernels that DataFusion uses.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::*,
    compute::{kernels::cmp, *},
    datatypes::*,
};
use gleaner_sources::{Aggregate, Comparison, Literal, Predicate, Select};

use crate::fixtures::lines;

pub(crate) fn expected(table: &RecordBatch, select: &Select) -> Vec<String> {
    let passed = |rows: RecordBatch, filter| filter_record_batch(&rows, &test(&rows, filter)).unwrap();
    let rows = select.filters.iter().fold(table.clone(), passed);
    let keys = rows.project(&select.columns).unwrap();
    let Some(aggregates) = &select.aggregates else { return comparable(&keys) };

    let mut groups = BTreeMap::<String, Vec<u32>>::new();
    if select.columns.is_empty() {
        groups.insert(String::new(), Vec::new());
    }
    for (key, row) in lines(&keys).into_iter().zip(0..) {
        groups.entry(key).or_default().push(row);
    }
    let summary = |members: Vec<u32>| {
        let group = take_record_batch(&rows, &UInt32Array::from(members)).unwrap();
        let keys = select.columns.iter().map(|&key| group.column(key).slice(0, 1));
        let columns = keys.chain(aggregates.iter().map(|&call| aggregate(&group, call))).collect();
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        RecordBatch::try_new_with_options(Arc::new(select.schema()), columns, &one_row).unwrap()
    };
    let summaries: Vec<_> = groups.into_values().map(summary).collect();
    comparable(&concat_batches(&Arc::new(select.schema()), &summaries).unwrap())
}

/// The rows in order, with both zeros alike.
pub(crate) fn comparable(batch: &RecordBatch) -> Vec<String> {
    let columns = batch.columns().iter().map(normal).collect();
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let mut lines = lines(&RecordBatch::try_new_with_options(batch.schema(), columns, &rows).unwrap());
    lines.sort();
    lines
}

/// DataFusion makes -0 into 0 before it compares.
fn normal(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| x + 0.0)),
        DataType::Float64 => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|x| x + 0.0)),
        _ => array.clone(),
    }
}

fn test(rows: &RecordBatch, predicate: &Predicate) -> BooleanArray {
    let column = |index: &usize| normal(rows.column(*index));
    let against = |index: &usize, comparison, literal| {
        compare(&column(index), comparison, &Scalar::new(normal(&array(literal, column(index).data_type()))))
    };
    match predicate {
        Predicate::Compare(index, comparison, literal) => against(index, *comparison, literal),
        Predicate::CompareColumns(left, comparison, right) => compare(&column(left), *comparison, &column(right)),
        Predicate::In(index, list) => {
            let equals = list.iter().map(|literal| against(index, Comparison::Eq, literal));
            equals.reduce(|left, right| or_kleene(&left, &right).unwrap()).unwrap()
        }
        Predicate::IsNull(index) => is_null(&column(index)).unwrap(),
        Predicate::Like(index, pattern) => like(&column(index), &StringViewArray::new_scalar(pattern)).unwrap(),
        Predicate::IsTrue(index) => column(index).as_boolean().clone(),
        Predicate::Not(operand) => not(&test(rows, operand)).unwrap(),
        Predicate::And(left, right) => and_kleene(&test(rows, left), &test(rows, right)).unwrap(),
        Predicate::Or(left, right) => or_kleene(&test(rows, left), &test(rows, right)).unwrap(),
    }
}

fn compare(left: &dyn Datum, comparison: Comparison, right: &dyn Datum) -> BooleanArray {
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
    };
    kernel(left, right).unwrap()
}

fn array(literal: &Literal, data_type: &DataType) -> ArrayRef {
    let array: ArrayRef = match literal {
        Literal::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
        Literal::Integer(value) | Literal::Timestamp(value) => Arc::new(Int64Array::from(vec![*value])),
        Literal::Float(value) => Arc::new(Float64Array::from(vec![*value])),
        Literal::Decimal(value, _) => Arc::new(Decimal128Array::from(vec![*value]).with_data_type(data_type.clone())),
        Literal::Text(value) => Arc::new(StringViewArray::from(vec![value.as_str()])),
        Literal::Date(value) => Arc::new(Date32Array::from(vec![*value])),
    };
    cast(&array, data_type).unwrap()
}

fn aggregate(rows: &RecordBatch, call: Aggregate) -> ArrayRef {
    let count = |count: usize| Arc::new(Int64Array::from(vec![count as i64]));
    let first = |index, descending| match rows.column(index) {
        column if column.is_empty() => new_null_array(column.data_type(), 1),
        column => sort(column, Some(SortOptions { descending, nulls_first: false })).unwrap().slice(0, 1),
    };
    match call {
        Aggregate::CountRows => count(rows.num_rows()),
        Aggregate::Count(index) => count(rows.num_rows() - rows.column(index).null_count()),
        Aggregate::Min(index) => first(index, false),
        Aggregate::Max(index) => first(index, true),
        Aggregate::Sum(index) => match *rows.column(index).data_type() {
            DataType::Decimal128(precision, scale) => {
                total::<Decimal128Type>(rows.column(index), DataType::Decimal128((precision + 10).min(38), scale))
            }
            DataType::Float32 | DataType::Float64 => total::<Float64Type>(rows.column(index), DataType::Float64),
            _ => total::<Int64Type>(rows.column(index), DataType::Int64),
        },
    }
}

/// It wraps round.
fn total<T: ArrowPrimitiveType>(column: &ArrayRef, data_type: DataType) -> ArrayRef {
    let total = sum(cast(column, &data_type).unwrap().as_primitive::<T>());
    Arc::new(PrimitiveArray::<T>::from_iter([total]).with_data_type(data_type))
}
