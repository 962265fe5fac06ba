//! Shipped functions as DataFusion sees them.

use std::any::Any;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use gleaner_functions::Definition;

/// `None` for a function that every machine has built in.
pub fn shipped_scalar(function: &ScalarUDF) -> Option<&Definition> {
    (function.inner().as_ref() as &dyn Any).downcast_ref()
}

pub fn shipped_aggregate(function: &AggregateUDF) -> Option<&Definition> {
    (function.inner().as_ref() as &dyn Any).downcast_ref()
}
