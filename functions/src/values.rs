//! Weighs, converts and shows values of any type.

use arrow::{
    array::{Array, ArrayRef, AsArray, OffsetSizeTrait},
    compute::{CastOptions, cast_with_options},
    datatypes::DataType,
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};

/// About the most that one call is given, or gives back, unless that is a single row.
pub(crate) const CALL_BYTES: usize = 16 << 20;
const SHOWN_CHARACTERS: usize = 200;

/// The bytes of an array's own rows, however large the buffers that it is a slice of.
pub(crate) fn weigh(array: &dyn Array) -> usize {
    fn span<O: OffsetSizeTrait>(offsets: &[O]) -> (usize, usize) {
        (offsets[0].as_usize(), (offsets[offsets.len() - 1] - offsets[0]).as_usize())
    }
    let part = |items: &dyn Array, (first, count)| weigh(&items.slice(first, count));
    let contents = match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().offsets()).1,
        DataType::LargeUtf8 => span(array.as_string::<i64>().offsets()).1,
        DataType::Binary => span(array.as_binary::<i32>().offsets()).1,
        DataType::LargeBinary => span(array.as_binary::<i64>().offsets()).1,
        DataType::Utf8View => array.as_string_view().lengths().map(|length| length as usize).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|length| length as usize).sum(),
        DataType::List(_) => part(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets())),
        DataType::LargeList(_) => part(array.as_list::<i64>().values(), span(array.as_list::<i64>().offsets())),
        DataType::Map(..) => part(array.as_map().entries(), span(array.as_map().offsets())),
        DataType::FixedSizeList(..) => return weigh(array.as_fixed_size_list().values()),
        DataType::FixedSizeBinary(width) => return array.len() * *width as usize,
        DataType::Struct(_) => return array.as_struct().columns().iter().map(|column| weigh(column)).sum(),
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            return weigh(values) / values.len().max(1) * array.len();
        }
        other => return other.primitive_width().map_or(array.len().div_ceil(8), |width| width * array.len()),
    };
    contents + size_of::<i32>() * array.len()
}

pub(crate) fn weigh_all(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| weigh(array)).sum()
}

/// Fails where a value does not fit, rather than make it NULL.
pub(crate) fn convert(array: &ArrayRef, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == kind {
        return Ok(array.clone());
    }
    cast_with_options(array, kind, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The first value, briefly.
pub(crate) fn show(array: &ArrayRef) -> String {
    let value = array.slice(0, 1);
    if let Some(bytes) = value.as_binary_opt::<i32>().filter(|bytes| bytes.is_valid(0)) {
        return format!("<{} bytes>", bytes.value_length(0));
    }
    let formatter = ArrayFormatter::try_new(&value, &FormatOptions::new().with_null("NULL"));
    let text =
        shorten(&formatter.map(|formatter| formatter.value(0).to_string()).unwrap_or_default(), SHOWN_CHARACTERS);
    if value.data_type().is_string() && value.is_valid(0) { format!("'{text}'") } else { text }
}

/// One line of at most `most` characters and an ellipsis.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let mut characters = text.trim().chars().map(|character| if character.is_control() { ' ' } else { character });
    let kept: String = characters.by_ref().take(most).collect();
    if characters.next().is_some() { kept + "..." } else { kept }
}
