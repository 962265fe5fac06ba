//! A shipped function of one row.

use arrow::datatypes::DataType;
use datafusion::{
    common::ScalarValue,
    error::Result,
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature},
};
use gleaner_functions::Entry;

use super::{Shipped, attempt::with_caller};

impl ScalarUDFImpl for Shipped {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.result(given)
    }

    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let array = |argument| match argument {
            ColumnarValue::Array(array) => Ok(array),
            ColumnarValue::Scalar(constant) => constant.to_array(),
        };
        let arguments = call.args.into_iter().map(array).collect::<Result<Vec<_>>>()?;
        with_caller(&self.function, |caller| caller.call(&self.function, Entry::Scalar, &arguments, call.number_rows))
            .map(ColumnarValue::Array)
    }
}
