//! Copies a result out of the guest's memory, trusting nothing in it.

use arrow::{
    array::{ArrayData, ArrayRef, make_array},
    buffer::Buffer,
    datatypes::{DataType, FieldRef},
    error::ArrowError,
};

use super::{COLUMN_BYTES, Column};

pub(super) fn column(memory: &[u8], address: usize, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    data(memory, address, kind).map(make_array)
}

fn data(memory: &[u8], address: usize, kind: &DataType) -> Result<ArrayData, ArrowError> {
    let bytes = |address: usize, count: usize| match memory.get(address..address + count) {
        _ if count == 0 => Ok(&[][..]),
        Some(bytes) if address > 0 => Ok(bytes),
        _ => Err(ArrowError::MemoryError(format!("there are no {count} bytes at address {address}"))),
    };
    let word =
        |address| Ok::<_, ArrowError>(bytes(address, 4)?.iter().rfold(0, |word, &byte| word << 8 | byte as usize));
    let copy = |address, count| bytes(address, count).map(Buffer::from);
    let Column { length, validity, values, offsets, children } = Column {
        length: word(address)?,
        validity: word(address + 4)?,
        values: word(address + 8)?,
        offsets: word(address + 12)?,
        children: word(address + 16)?,
    };
    let inner = |fields: &[FieldRef]| -> Result<Vec<_>, _> {
        let addresses = (children..).step_by(COLUMN_BYTES);
        fields.iter().zip(addresses).map(|(field, address)| data(memory, address, field.data_type())).collect()
    };
    let (buffers, children) = match kind {
        DataType::Boolean => (vec![copy(values, length.div_ceil(8))?], Vec::new()),
        DataType::Utf8 | DataType::Binary => {
            (vec![copy(offsets, 4 * length + 4)?, copy(values, word(offsets + 4 * length)?)?], Vec::new())
        }
        DataType::FixedSizeBinary(width) => (vec![copy(values, *width as usize * length)?], Vec::new()),
        DataType::List(item) | DataType::Map(item, _) => {
            (vec![copy(offsets, 4 * length + 4)?], inner(std::slice::from_ref(item))?)
        }
        DataType::FixedSizeList(item, _) => (Vec::new(), inner(std::slice::from_ref(item))?),
        DataType::Struct(fields) => (Vec::new(), inner(fields)?),
        _ => (vec![copy(values, kind.primitive_width().unwrap_or(0) * length)?], Vec::new()),
    };
    let nulls = (validity > 0).then(|| copy(validity, length.div_ceil(8))).transpose()?;
    ArrayData::try_new(kind.clone(), length, nulls, 0, buffers, children)
}
