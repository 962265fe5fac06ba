//! The mark by which the planner tells a join that only each row's nearest pairs are needed.
//!
//! It is a function in the join's filter that is always true, so a join that ignores it is right too.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{Column, ScalarValue},
    error::Result,
    logical_expr::{
        self as logical, ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
    },
    physical_expr::{ScalarFunctionExpr, expressions::Literal},
};
use gleaner_kernels::Wanted;

use super::Expr;

/// It is called volatile so that no optimiser moves it to another join.
#[derive(Debug, PartialEq, Eq, Hash)]
struct AmongNearest(Signature);

pub fn nearest_marker() -> Arc<ScalarUDF> {
    Arc::new(AmongNearest(Signature::any(6, Volatility::Volatile)).into())
}

/// A pair may be dropped if its row of `owner`'s side has `count` that come before it in `order`.
/// Without `ties`, those may be equal to it.
pub fn among_nearest(count: u64, order: logical::SortExpr, ties: bool, owner: Column) -> logical::Expr {
    let flags = [order.asc, order.nulls_first, ties].map(lit);
    nearest_marker().call([order.expr, owner.into(), lit(count)].into_iter().chain(flags).collect())
}

pub(super) struct Marker<'a> {
    pub(super) value: &'a Expr,
    pub(super) owner: &'a Expr,
    pub(super) low: bool,
    pub(super) wanted: Wanted,
}

impl<'a> Marker<'a> {
    pub(super) fn of(expr: &'a Expr) -> Option<Self> {
        use ScalarValue::{Boolean, UInt64};
        let call = ScalarFunctionExpr::try_downcast_func::<AmongNearest>(&**expr)?;
        let [value, owner, settings @ ..] = call.args() else { return None };
        let settings: Vec<_> = settings.iter().filter_map(|arg| Some(arg.downcast_ref::<Literal>()?.value())).collect();
        let [&UInt64(Some(count @ 1..)), &Boolean(Some(low)), &Boolean(Some(nulls_first)), &Boolean(Some(ties))] =
            settings[..]
        else {
            return None;
        };
        Some(Self { value, owner, low, wanted: Wanted::Best { count: count as usize, nulls_first, ties } })
    }
}

impl ScalarUDFImpl for AmongNearest {
    fn name(&self) -> &str {
        "among nearest"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ScalarValue::Boolean(Some(true)).into())
    }
}
