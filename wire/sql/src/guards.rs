//! DataFusion's memory pool does not see what a function allocates. These are the functions whose
//! result can be any size, whatever their input's, so they are checked first or left out.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// Their second argument is a count.
const COUNTED: [&str; 5] = ["repeat", "lpad", "rpad", "array_repeat", "array_resize"];
/// As table functions they stream, and stay.
const LEFT_OUT: [&str; 2] = ["range", "generate_series"];
/// Of one call's result, for a whole batch of rows.
const MAX_RESULT_BYTES: u128 = 128 << 20;

pub(crate) fn guard(function: Arc<ScalarUDF>) -> Option<Arc<ScalarUDF>> {
    match function.name() {
        name if LEFT_OUT.contains(&name) => None,
        name if COUNTED.contains(&name) => {
            Some(Arc::new(ScalarUDF::new_from_impl(Counted(function))))
        }
        _ => Some(function),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Counted(Arc<ScalarUDF>);

impl ScalarUDFImpl for Counted {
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
        if let [repeated, counts, ..] = &call.args[..] {
            let counts = cast(&counts.to_array(call.number_rows)?, &DataType::Int64)?;
            let total: u128 = counts
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .map(|count| count.max(0) as u128)
                .sum();
            let repeated = repeated.to_array(if matches!(repeated, ColumnarValue::Scalar(_)) {
                1
            } else {
                call.number_rows
            })?;
            let item_bytes = match self.name() {
                "lpad" | "rpad" => 4,
                _ => (repeated.to_data().get_slice_memory_size()? / repeated.len().max(1))
                    .saturating_sub(8)
                    .max(1),
            };
            if total * item_bytes as u128 > MAX_RESULT_BYTES {
                return resources_err!(
                    "{} would make more than {} MiB at once",
                    self.name(),
                    MAX_RESULT_BYTES >> 20
                );
            }
        }
        self.0.invoke_with_args(call)
    }
}
