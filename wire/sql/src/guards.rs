//! DataFusion's memory pool does not see what a function allocates. These are the functions whose
//! result can be any size, whatever their input's, so they are checked first or left out.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// Their second argument is a count.
const COUNTED: [&str; 5] = ["repeat", "lpad", "rpad", "array_repeat", "array_resize"];
/// Their third argument replaces parts of the first, or their second is put between its parts.
const MULTIPLYING: [&str; 3] = ["replace", "regexp_replace", "array_to_string"];
/// As table functions they stream, and stay.
const LEFT_OUT: [&str; 2] = ["range", "generate_series"];
/// Of one call's result, for a whole batch of rows.
const MAX_RESULT_BYTES: u128 = 256 << 20;

pub(crate) fn guard(function: Arc<ScalarUDF>) -> Option<Arc<ScalarUDF>> {
    match function.name() {
        name if LEFT_OUT.contains(&name) => None,
        name if COUNTED.contains(&name) || MULTIPLYING.contains(&name) => {
            Some(Arc::new(ScalarUDF::new_from_impl(Guarded(function))))
        }
        _ => Some(function),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded(Arc<ScalarUDF>);

impl ScalarUDFImpl for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows as u128;
        let result_bytes = match (self.name(), &call.args[..]) {
            ("replace" | "regexp_replace", [text, pattern, replacement, ..]) => {
                rows * (mean_bytes(text)? * mean_bytes(replacement)? / mean_bytes(pattern)?)
            }
            ("array_to_string", [items, separator, ..]) => {
                rows * (mean_bytes(items)? * mean_bytes(separator)? / 4)
            }
            ("lpad" | "rpad", [_, counts, ..]) => 4 * total(counts, call.number_rows)?,
            (_, [repeated, counts, ..]) => mean_bytes(repeated)? * total(counts, call.number_rows)?,
            _ => 0,
        };
        if result_bytes > MAX_RESULT_BYTES {
            return resources_err!(
                "{} could make more than {} MiB at once",
                self.name(),
                MAX_RESULT_BYTES >> 20
            );
        }
        self.0.invoke_with_args(call)
    }
}

fn total(counts: &ColumnarValue, rows: usize) -> Result<u128> {
    let counts = cast(&counts.to_array(rows)?, &DataType::Int64)?;
    Ok(counts.as_primitive::<Int64Type>().iter().flatten().map(|count| count.max(0) as u128).sum())
}

/// At least 1.
fn mean_bytes(argument: &ColumnarValue) -> Result<u128> {
    let array = match argument {
        ColumnarValue::Array(array) => array.clone(),
        ColumnarValue::Scalar(scalar) => scalar.to_array()?,
    };
    let total_bytes = match length(&array).and_then(|lengths| cast(&lengths, &DataType::Int64)) {
        Ok(lengths) if !array.data_type().is_nested() => {
            lengths.as_primitive::<Int64Type>().iter().flatten().sum::<i64>() as usize
        }
        _ => array.to_data().get_slice_memory_size()?,
    };
    Ok((total_bytes / array.len().max(1)).max(1) as u128)
}
