//! Arithmetic that fails where DataFusion's wraps around, or passes a decimal's precision.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Datum, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF};

use crate::columns::type_name;
use crate::dialect::function::{Function, arrays};

fn as_first(types: &[DataType]) -> Result<DataType> {
    Ok(types[0].clone())
}

fn apply(
    call: &ScalarFunctionArgs,
    kernel: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef> {
    let datum = |argument: &ColumnarValue| -> Result<Box<dyn Datum>> {
        Ok(match argument {
            ColumnarValue::Array(array) => Box::new(array.clone()),
            ColumnarValue::Scalar(value) => Box::new(Scalar::new(value.to_array()?)),
        })
    };
    kernel(&*datum(&call.args[0])?, &*datum(&call.args[1])?).map_err(|error| match error {
        ArrowError::ArithmeticOverflow(detail) => {
            let operation = detail.rsplit(": ").next().unwrap_or_default();
            exec_datafusion_err!(
                "integer overflow: {operation} is out of range for {}",
                type_name(call.return_type())
            )
        }
        other => other.into(),
    })
}

/// For two integers of one type.
pub(super) fn checked(operator: Operator) -> Option<Arc<ScalarUDF>> {
    let function = match operator {
        Operator::Plus => Function::new("add", as_first, |call| apply(call, numeric::add)),
        Operator::Minus => Function::new("subtract", as_first, |call| apply(call, numeric::sub)),
        Operator::Multiply => Function::new("multiply", as_first, |call| apply(call, numeric::mul)),
        _ => return None,
    };
    Some(function.total().build())
}

/// Gives its decimal as it is, unless that has more digits than its type.
pub(super) static WITHIN_PRECISION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let decimals = arrays(call)?.remove(0);
        let typed = decimals.as_primitive::<Decimal128Type>();
        match typed.validate_decimal_precision(typed.precision()) {
            Ok(()) => Ok(decimals),
            Err(_) => Err(exec_datafusion_err!(
                "decimal overflow: a result is out of range for {}",
                type_name(call.return_type())
            )),
        }
    };
    Function::new("within_precision", as_first, run).total().build()
});

/// To the nearest whole number, and a half to the even one.
pub(super) static ROUND_TO_EVEN: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let floats = cast(&arrays(call)?[0], &DataType::Float64)?;
        Ok(Arc::new(
            floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
        ) as _)
    };
    Function::new("round_to_even", |_| Ok(DataType::Float64), run).total().build()
});

/// Gives its argument, and hides it from the optimiser.
pub(super) static SAME: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Function::new("same", as_first, |call| Ok(arrays(call)?.remove(0))).total().build()
});
