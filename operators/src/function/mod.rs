//! Shipped functions as DataFusion sees them.

mod aggregate;
mod attempt;
mod scalar;

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::datatypes::DataType;
use datafusion::{
    common::plan_err,
    error::Result,
    logical_expr::{AggregateUDF, ScalarUDF, Signature, Volatility},
};
use gleaner_functions::{Definition, Function, Type, accepts, held};

pub(crate) use self::attempt::{Calls, spawn_shared};
use crate::external;

/// A function whose code goes to the agents. Its arguments are cast call by call, not by the plan.
#[derive(Debug, PartialEq, Eq)]
pub struct Shipped {
    function: Arc<Function>,
    signature: Signature,
}

impl Shipped {
    pub fn new(function: Arc<Function>) -> Self {
        let volatility = if function.volatile { Volatility::Volatile } else { Volatility::Immutable };
        Self { function, signature: Signature::user_defined(volatility) }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self::new(Function::new(serde_json::from_slice(bytes).map_err(external)?)))
    }

    /// Writes nothing for a function that is built in.
    pub(crate) fn encode(definition: Option<&Definition>, bytes: &mut Vec<u8>) -> Result<()> {
        definition.map_or(Ok(()), |definition| serde_json::to_writer(bytes, definition).map_err(external))
    }

    fn result(&self, given: &[DataType]) -> Result<DataType> {
        check_arguments(&self.function.name, &self.function.arguments, given).map(|()| held(&self.function.returns.0))
    }
}

impl Hash for Shipped {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
    }
}

pub fn check_arguments(name: &str, wanted: &[Type], given: &[DataType]) -> Result<()> {
    if wanted.len() == given.len() && wanted.iter().zip(given).all(|(wanted, given)| accepts(&wanted.0, given)) {
        return Ok(());
    }
    let wanted: Vec<_> = wanted.iter().map(|kind| kind.0.to_string()).collect();
    let given: Vec<_> = given.iter().map(DataType::to_string).collect();
    plan_err!("function {name} takes ({}), not ({})", wanted.join(", "), given.join(", "))
}

/// `None` for a function that every machine has built in.
pub fn shipped_scalar(function: &ScalarUDF) -> Option<&Definition> {
    function.inner().downcast_ref::<Shipped>().map(|shipped| &**shipped.function)
}

pub fn shipped_aggregate(function: &AggregateUDF) -> Option<&Definition> {
    function.inner().downcast_ref::<Shipped>().map(|shipped| &**shipped.function)
}
