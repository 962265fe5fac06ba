//! Lays a call's columns out in one block of the guest's memory.

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    buffer::{Buffer, NullBuffer, OffsetBuffer},
    datatypes::DataType,
};

use super::{COLUMN_BYTES, Column};

/// From the start of the block.
type Place = Option<usize>;

/// The arguments' columns come first, and then the result's.
#[derive(Default)]
pub(super) struct Block {
    pub(super) size: usize,
    columns: Vec<(usize, Column<Place>)>,
    buffers: Vec<(usize, Buffer)>,
}

impl Block {
    pub(super) fn new(arguments: &RecordBatch, result: &DataType) -> Self {
        let (mut block, length) = (Self::default(), arguments.num_rows());
        block.add_columns(arguments.columns(), 1);
        let nulls = arguments.columns().iter().fold(None, |all, next| NullBuffer::union(all.as_ref(), next.nulls()));
        let validity = block.add_validity(nulls.as_ref());
        let values = match result {
            DataType::Boolean => block.add(Buffer::from_vec(vec![0u8; length.div_ceil(8)])),
            _ => result.primitive_width().map(|width| block.reserve(width * length)),
        };
        block
            .columns
            .push((COLUMN_BYTES * arguments.num_columns(), Column { length, validity, values, ..Column::default() }));
        block
    }

    /// `base` is the guest's address of `memory`.
    pub(super) fn write(&self, memory: &mut [u8], base: usize) {
        for (place, buffer) in &self.buffers {
            memory[*place..][..buffer.len()].copy_from_slice(buffer);
        }
        for &(place, Column { length, validity, values, offsets, children }) in &self.columns {
            let address = |place: Place| place.map_or(0, |place| base + place);
            let words = [length, address(validity), address(values), address(offsets), address(children)];
            memory[place..][..COLUMN_BYTES]
                .copy_from_slice(words.map(|word| (word as u32).to_le_bytes()).as_flattened());
        }
    }

    fn reserve(&mut self, bytes: usize) -> usize {
        let place = self.size;
        self.size += bytes.next_multiple_of(16);
        place
    }

    fn add(&mut self, buffer: Buffer) -> Place {
        let place = self.reserve(buffer.len());
        self.buffers.push((place, buffer));
        Some(place)
    }

    fn add_validity(&mut self, nulls: Option<&NullBuffer>) -> Place {
        self.add(nulls.filter(|nulls| nulls.null_count() > 0)?.inner().sliced())
    }

    /// Adds offsets that begin at zero, and gives the start and length of what they span.
    fn add_offsets(&mut self, offsets: &OffsetBuffer<i32>, column: &mut Column<Place>) -> (usize, usize) {
        let first = offsets[0];
        column.offsets = self.add(Buffer::from_vec(offsets.iter().map(|offset| offset - first).collect()));
        (first as usize, (offsets[column.length] - first) as usize)
    }

    fn add_columns(&mut self, arrays: &[ArrayRef], spare: usize) -> Place {
        let first = self.reserve(COLUMN_BYTES * (arrays.len() + spare));
        for (index, array) in arrays.iter().enumerate() {
            let column = self.add_column(array);
            self.columns.push((first + COLUMN_BYTES * index, column));
        }
        Some(first)
    }

    fn add_column(&mut self, array: &ArrayRef) -> Column<Place> {
        let mut column =
            Column { length: array.len(), validity: self.add_validity(array.nulls()), ..Column::default() };
        let mut add_bytes = |offsets, bytes: &Buffer| {
            let (first, count) = self.add_offsets(offsets, &mut column);
            column.values = self.add(bytes.slice_with_length(first, count));
        };
        match array.data_type() {
            DataType::Utf8 => add_bytes(array.as_string::<i32>().offsets(), array.as_string::<i32>().values()),
            DataType::Binary => add_bytes(array.as_binary::<i32>().offsets(), array.as_binary::<i32>().values()),
            DataType::Boolean => column.values = self.add(array.as_boolean().values().sliced()),
            DataType::FixedSizeBinary(_) => column.values = self.add(array.as_fixed_size_binary().values().clone()),
            DataType::List(_) => {
                let (first, count) = self.add_offsets(array.as_list::<i32>().offsets(), &mut column);
                column.children = self.add_columns(&[array.as_list::<i32>().values().slice(first, count)], 0);
            }
            DataType::Map(..) => {
                let (first, count) = self.add_offsets(array.as_map().offsets(), &mut column);
                column.children = self.add_columns(&[Array::slice(array.as_map().entries(), first, count)], 0);
            }
            DataType::FixedSizeList(..) => {
                column.children = self.add_columns(std::slice::from_ref(array.as_fixed_size_list().values()), 0);
            }
            DataType::Struct(_) => column.children = self.add_columns(array.as_struct().columns(), 0),
            _ => column.values = array.to_data().buffers().first().and_then(|values| self.add(values.clone())),
        }
        column
    }
}
