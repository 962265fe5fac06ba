//! Gathers a database's values into Arrow batches of a bounded size.

use std::{borrow::Cow, mem, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BinaryViewBuilder, Decimal128Builder, Float64Builder, Int64Builder, IntervalMonthDayNanoBuilder,
        ListArray, NullBufferBuilder, RecordBatch, RecordBatchOptions, StringViewBuilder,
    },
    buffer::OffsetBuffer,
    compute::cast,
    datatypes::{DataType, IntervalMonthDayNano, SchemaRef},
};

use crate::{Select, error::Result, kind::Kind};

const BATCH_ROWS: usize = 8192;
/// A batch ends with the row that takes it past this.
const BATCH_BYTES: usize = 4 << 20;

pub(crate) enum Value<'a> {
    Null,
    /// An integer, or a boolean, date or time as Arrow counts it.
    Whole(i64),
    Float(f64),
    Decimal(i128),
    Text(Cow<'a, str>),
    Binary(&'a [u8]),
    Interval(IntervalMonthDayNano),
    List(Vec<Value<'a>>),
}

pub(crate) struct Batcher {
    schema: SchemaRef,
    columns: Vec<Builder>,
    rows: usize,
    bytes: usize,
}

impl Batcher {
    pub(crate) fn new(select: &Select) -> Self {
        let columns = select.outputs().iter().map(|output| Builder::new(&output.kind)).collect();
        Self { schema: Arc::new(select.schema()), columns, rows: 0, bytes: 0 }
    }

    /// Adds a row, given each column's value in turn, and gives a batch if that fills one.
    pub(crate) fn push<'a>(
        &mut self,
        mut value: impl FnMut(usize) -> Result<Value<'a>>,
    ) -> Result<Option<RecordBatch>> {
        for (index, column) in self.columns.iter_mut().enumerate() {
            self.bytes += column.push(value(index)?);
        }
        self.rows += 1;
        if self.rows < BATCH_ROWS && self.bytes < BATCH_BYTES { Ok(None) } else { self.take() }
    }

    /// The rows since the last batch, if there are any.
    pub(crate) fn take(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows == 0 {
            return Ok(None);
        }
        self.bytes = 0;
        let options = RecordBatchOptions::new().with_row_count(Some(mem::take(&mut self.rows)));
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = columns.map(|(column, field)| column.take(field.data_type())).collect::<Result<_>>()?;
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?))
    }
}

enum Builder {
    Whole(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    Text(StringViewBuilder),
    Binary(BinaryViewBuilder),
    Interval(IntervalMonthDayNanoBuilder),
    List { lengths: Vec<usize>, valid: NullBufferBuilder, elements: Box<Builder> },
}

impl Builder {
    fn new(kind: &Kind) -> Self {
        match kind {
            Kind::Boolean | Kind::Int16 | Kind::Int32 | Kind::Int64 => Self::Whole(Int64Builder::new()),
            Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant => Self::Whole(Int64Builder::new()),
            Kind::Float32 | Kind::Float64 => Self::Float(Float64Builder::new()),
            Kind::Decimal { .. } => Self::Decimal(Decimal128Builder::new().with_data_type(kind.data_type())),
            Kind::Text => Self::Text(StringViewBuilder::new().with_fixed_block_size(64 << 10)),
            Kind::Binary => Self::Binary(BinaryViewBuilder::new().with_fixed_block_size(64 << 10)),
            Kind::Interval => Self::Interval(IntervalMonthDayNanoBuilder::new()),
            Kind::List(element) => Self::List {
                lengths: Vec::new(),
                valid: NullBufferBuilder::new(0),
                elements: Box::new(Self::new(element)),
            },
        }
    }

    /// Returns about how many bytes the value takes.
    fn push(&mut self, value: Value) -> usize {
        let mut bytes = match &value {
            Value::Text(text) => 16 + text.len(),
            Value::Binary(binary) => 16 + binary.len(),
            _ => 8,
        };
        match (self, value) {
            (Self::Whole(builder), Value::Whole(value)) => builder.append_value(value),
            (Self::Float(builder), Value::Float(value)) => builder.append_value(value),
            (Self::Decimal(builder), Value::Decimal(value)) => builder.append_value(value),
            (Self::Text(builder), Value::Text(value)) => builder.append_value(value),
            (Self::Binary(builder), Value::Binary(value)) => builder.append_value(value),
            (Self::Interval(builder), Value::Interval(value)) => builder.append_value(value),
            (Self::List { lengths, valid, elements }, Value::List(values)) => {
                lengths.push(values.len());
                valid.append_non_null();
                bytes += values.into_iter().map(|value| elements.push(value)).sum::<usize>();
            }
            (Self::Whole(builder), Value::Null) => builder.append_null(),
            (Self::Float(builder), Value::Null) => builder.append_null(),
            (Self::Decimal(builder), Value::Null) => builder.append_null(),
            (Self::Text(builder), Value::Null) => builder.append_null(),
            (Self::Binary(builder), Value::Null) => builder.append_null(),
            (Self::Interval(builder), Value::Null) => builder.append_null(),
            (Self::List { lengths, valid, .. }, Value::Null) => {
                lengths.push(0);
                valid.append_null();
            }
            _ => unreachable!("a value is decoded as its column's kind"),
        }
        bytes
    }

    fn take(&mut self, data_type: &DataType) -> Result<ArrayRef> {
        Ok(match (self, data_type) {
            (Self::Whole(builder), _) => cast(&builder.finish(), data_type)?,
            (Self::Float(builder), _) => cast(&builder.finish(), data_type)?,
            (Self::Decimal(builder), _) => Arc::new(builder.finish()),
            (Self::Text(builder), _) => Arc::new(builder.finish()),
            (Self::Binary(builder), _) => Arc::new(builder.finish()),
            (Self::Interval(builder), _) => Arc::new(builder.finish()),
            (Self::List { lengths, valid, elements }, DataType::List(field)) => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::try_new(field.clone(), offsets, elements.take(field.data_type())?, valid.finish())?)
            }
            (Self::List { .. }, _) => unreachable!("the schema is made from the same kinds"),
        })
    }
}
