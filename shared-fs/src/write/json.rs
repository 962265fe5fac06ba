//! JSON that keeps the numbers for which it has no notation.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, Float64Array},
    compute::cast,
    datatypes::{DataType, FieldRef, Float64Type},
    json::{
        WriterBuilder,
        writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder},
    },
};

use super::Result;

pub(super) fn writer() -> WriterBuilder {
    WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(KeepNonFinite))
}

pub(super) fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(KeepNonFinite))
}

/// The library would write NaN and the infinities as null.
#[derive(Debug)]
struct KeepNonFinite;

struct Floats<'a> {
    values: Float64Array,
    finite: NullableEncoder<'a>,
}

impl EncoderFactory for KeepNonFinite {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>> {
        static PLAIN: std::sync::LazyLock<EncoderOptions> = std::sync::LazyLock::new(EncoderOptions::default);
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let values = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
        let floats = Floats { values, finite: make_encoder(field, array, &PLAIN)? };
        Ok(Some(NullableEncoder::new(Box::new(floats), array.logical_nulls())))
    }
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.values.value(row) {
            value if value.is_finite() => self.finite.encode(row, out),
            f64::INFINITY => out.extend(b"\"Infinity\""),
            f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
            _ => out.extend(b"\"NaN\""),
        }
    }
}
