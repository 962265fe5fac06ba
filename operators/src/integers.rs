//! Keys that are whole numbers underneath, which ranges and bitmaps can hold.

use arrow::{
    array::{Array, AsArray, Int64Array},
    buffer::ScalarBuffer,
    compute::cast,
    datatypes::DataType,
    error::ArrowError,
};

pub fn is_integer(kind: &DataType) -> bool {
    use DataType::{Date32, Date64, Int8, Int16, Int32, Int64, Timestamp, UInt8, UInt16, UInt32};
    matches!(kind, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | Date32 | Date64 | Timestamp(..))
}

/// The values of an array whose type [`is_integer`], in the same order as the type's own.
pub fn as_integers(array: &dyn Array) -> Result<Int64Array, ArrowError> {
    if array.data_type().primitive_width() == Some(8) {
        let data = array.to_data();
        let values = ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
        return Int64Array::try_new(values, array.nulls().cloned());
    }
    Ok(cast(array, &DataType::Int64)?.as_primitive().clone())
}
