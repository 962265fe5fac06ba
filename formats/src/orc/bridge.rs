//! Between Gleaner and the ORC library, which has its own way to read files and an older Arrow.

use std::{cell::Cell, io, mem::transmute};

use arrow::{
    array::{ArrayRef, make_array},
    datatypes::Schema,
    error::ArrowError,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi},
};
use arrow_of_orc::ffi as theirs;
use bytes::{Buf, Bytes};
use orc_rust::{error::OrcError, reader::ChunkReader};

use crate::{Error, Result, Source, typed::damaged};

pub(super) struct File<'a> {
    source: &'a dyn Source,
    failure: Cell<Option<Error>>,
}

impl<'a> File<'a> {
    /// Tells a failure of the source from damage to the file.
    pub(super) fn with<T>(source: &'a dyn Source, read: impl FnOnce(&mut Self) -> Result<T, OrcError>) -> Result<T> {
        let mut file = Self { source, failure: Cell::default() };
        read(&mut file).map_err(|cause| file.failure.take().unwrap_or_else(|| damaged(source, cause)))
    }
}

impl ChunkReader for File<'_> {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.source.size()
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start))?.reader())
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|&end| end <= self.len()).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.source.read(start..end).map_err(|failure| {
            self.failure.set(Some(failure));
            io::ErrorKind::Other.into()
        })
    }
}

fn foreign(cause: arrow_of_orc::error::ArrowError) -> ArrowError {
    ArrowError::ExternalError(Box::new(cause))
}

fn cross(schema: theirs::FFI_ArrowSchema) -> FFI_ArrowSchema {
    // SAFETY: both are the `ArrowSchema` of the C data interface, which may be moved by copying its bits.
    unsafe { transmute(schema) }
}

pub(super) fn schema(schema: &arrow_of_orc::datatypes::Schema) -> Result<Schema, ArrowError> {
    Schema::try_from(&cross(schema.try_into().map_err(foreign)?))
}

/// The values are not copied.
pub(super) fn array(values: &dyn arrow_of_orc::array::Array) -> Result<ArrayRef, ArrowError> {
    let (array, schema) = theirs::to_ffi(&values.to_data()).map_err(foreign)?;
    // SAFETY: both are the `ArrowArray` of the C data interface, and a valid array has just been
    // exported as this one, with this schema.
    let data = unsafe { from_ffi(transmute::<theirs::FFI_ArrowArray, FFI_ArrowArray>(array), &cross(schema)) }?;
    Ok(make_array(data))
}
