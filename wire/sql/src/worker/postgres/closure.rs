//! A scalar function that belongs to one statement, and so can hold what that statement knows.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};

pub(super) struct Call<'a> {
    /// Each has `rows` values.
    pub(super) arguments: &'a [ArrayRef],
    pub(super) fields: &'a [FieldRef],
    pub(super) result: &'a FieldRef,
    pub(super) rows: usize,
}

type Describe = dyn Fn(ReturnFieldArgs<'_>) -> Result<FieldRef> + Send + Sync;
type Run = dyn Fn(Call<'_>) -> Result<ArrayRef> + Send + Sync;

struct Closure {
    name: String,
    signature: Signature,
    result: Box<Describe>,
    run: Box<Run>,
}

/// Two of one name must do the same.
pub(super) fn function(
    name: &str,
    volatility: Volatility,
    result: impl Fn(ReturnFieldArgs<'_>) -> Result<FieldRef> + Send + Sync + 'static,
    run: impl Fn(Call<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let signature =
        Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], volatility);
    let closure =
        Closure { name: name.to_owned(), signature, result: Box::new(result), run: Box::new(run) };
    Arc::new(ScalarUDF::new_from_impl(closure))
}

impl std::fmt::Debug for Closure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Closure) -> bool {
        self.name == other.name
    }
}

impl Eq for Closure {}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl ScalarUDFImpl for Closure {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} has a field, and not only a type", self.name)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        (self.result)(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = self.signature.volatility != Volatility::Volatile
            && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { call.number_rows };
        let arguments: Vec<_> =
            call.args.iter().map(|argument| argument.to_array(rows)).collect::<Result<_>>()?;
        let result = (self.run)(Call {
            arguments: &arguments,
            fields: &call.arg_fields,
            result: &call.return_field,
            rows,
        })?;
        match is_constant {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}
