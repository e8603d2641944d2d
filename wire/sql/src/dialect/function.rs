//! A scalar function that is nothing but a name and two plain functions.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

#[derive(Debug)]
pub(super) struct Function {
    name: &'static str,
    signature: Signature,
    /// Checks the arguments' types, and gives the result's.
    result_type: fn(&[DataType]) -> Result<DataType>,
    run: fn(&ScalarFunctionArgs) -> Result<ArrayRef>,
    /// Whether it gives null only for a null.
    is_total: bool,
}

impl Function {
    pub(super) fn new(
        name: &'static str,
        result_type: fn(&[DataType]) -> Result<DataType>,
        run: fn(&ScalarFunctionArgs) -> Result<ArrayRef>,
    ) -> Function {
        Function {
            name,
            signature: Signature::variadic_any(Volatility::Immutable),
            result_type,
            run,
            is_total: false,
        }
    }

    /// For one that takes the place of an operator, and so must keep what is known of nulls.
    pub(super) fn total(self) -> Function {
        Function { is_total: true, ..self }
    }

    pub(super) fn build(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }
}

/// Each argument with a value for each row.
pub(super) fn arrays(call: &ScalarFunctionArgs) -> Result<Vec<ArrayRef>> {
    ColumnarValue::values_to_arrays(&call.args)
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        (self.result_type)(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let types: Vec<_> =
            arguments.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable =
            !self.is_total || arguments.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name, self.return_type(&types)?, is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = (self.run)(&call)?;
        match call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}
