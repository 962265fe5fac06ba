//! The types that a database's columns are read as.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    /// A timestamp with a time zone.
    Instant,
    Interval,
    List(Box<Kind>),
}

impl Kind {
    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Text => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::List(element) => DataType::new_list(element.data_type(), true),
        }
    }

    /// The type of DataFusion's `sum`, if this one has a sum.
    pub(crate) fn sum(&self) -> Option<Self> {
        match *self {
            Self::Int16 | Self::Int32 | Self::Int64 => Some(Self::Int64),
            Self::Float32 | Self::Float64 => Some(Self::Float64),
            Self::Decimal { precision, scale } => Some(Self::Decimal { precision: (precision + 10).min(38), scale }),
            _ => None,
        }
    }

    /// The mean width of values whose own bytes, if they vary in length, were measured as `sampled`.
    pub(crate) fn bytes(&self, sampled: Option<f64>) -> f64 {
        const GUESS: f64 = 32.0;
        match self {
            Self::Boolean => 1.0,
            _ => self.data_type().primitive_width().map_or(sampled.unwrap_or(GUESS), |width| width as f64),
        }
    }
}
