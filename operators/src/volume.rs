//! How many bytes some rows hold.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};

/// Leaves out the parts of shared buffers that the rows do not point to.
pub(crate) fn volume(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(column_volume).sum()
}

fn column_volume(column: &ArrayRef) -> usize {
    if let Some(text) = column.as_string_view_opt() {
        text.views().inner().len() + text.total_buffer_bytes_used()
    } else if let Some(bytes) = column.as_binary_view_opt() {
        bytes.views().inner().len() + bytes.total_buffer_bytes_used()
    } else if let Some(lists) = column.as_list_opt::<i32>() {
        let (first, end) = (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
        4 * lists.len() + column_volume(&lists.values().slice(first, end - first))
    } else if let Some(structs) = column.as_struct_opt() {
        structs.columns().iter().map(column_volume).sum()
    } else if let Some(width) = column.data_type().primitive_width() {
        width * column.len()
    } else {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
    }
}

/// The batch in even slices of about `most` bytes at most, each with its bytes.
pub(crate) fn slices(batch: RecordBatch, most: usize) -> impl Iterator<Item = (RecordBatch, usize)> + use<> {
    let (rows, bytes) = (batch.num_rows(), volume(&batch));
    let step = rows.div_ceil(bytes.div_ceil(most).max(1)).max(1);
    (0..rows).step_by(step).map(move |start| {
        let length = step.min(rows - start);
        (batch.slice(start, length), bytes / rows * length)
    })
}
