//! JSON has no NaN and no infinity. Arrow would write them as null, and these write their names.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use serde::Serialize;

#[derive(Debug)]
pub(crate) struct NamedFloats;

struct Floats<'a, T: ArrowPrimitiveType>(&'a PrimitiveArray<T>);

impl<T: ArrowPrimitiveType<Native: Into<f64> + Serialize>> Encoder for Floats<'_, T> {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        let number = self.0.value(row);
        match number.into() {
            f64::INFINITY => output.extend(b"\"Infinity\""),
            f64::NEG_INFINITY => output.extend(b"\"-Infinity\""),
            wide if wide.is_nan() => output.extend(b"\"NaN\""),
            _ => serde_json::to_writer(output, &number).expect("writing to memory cannot fail"),
        }
    }
}

impl EncoderFactory for NamedFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match (
            array.as_primitive_opt::<Float32Type>(),
            array.as_primitive_opt::<Float64Type>(),
        ) {
            (Some(floats), _) => Box::new(Floats(floats)),
            (_, Some(floats)) => Box::new(Floats(floats)),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}
