//! What lets one plan answer many queries. Each row has a column with the set of queries that it
//! belongs to, and these functions make and use such sets. All else in the plan is DataFusion's.

mod aggregate;
mod cells;
mod entries;
mod first;
mod ladder;
mod patterns;
mod scalar;
mod sets;
mod test;

use datafusion::{
    error::Result,
    logical_expr::{AggregateUDF, ScalarUDF},
};
use rkyv::{rancor::Error, util::AlignedVec};

use self::{aggregate::CellFunction, scalar::SetFunction};
pub use self::{
    aggregate::{ByCell, Part},
    ladder::{Key, Ladder, Rungs, keys},
    patterns::Patterns,
    scalar::{Operation, pick},
    sets::{MOST_QUERIES, QuerySet, rows_by_query},
    test::Test,
};
use crate::external;

/// No function that a user makes can have it.
pub(crate) const NAME: &str = "by query";

/// Each leaves `bytes` alone if the function is not one of these.
pub(crate) fn encode_scalar(function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
    let Some(function) = function.inner().downcast_ref::<SetFunction>() else { return Ok(()) };
    bytes.extend_from_slice(&rkyv::to_bytes::<Error>(&function.spec).map_err(external)?);
    Ok(())
}

pub(crate) fn encode_aggregate(function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
    let Some(function) = function.inner().downcast_ref::<CellFunction>() else { return Ok(()) };
    bytes.extend_from_slice(&rkyv::to_bytes::<Error>(&function.spec).map_err(external)?);
    Ok(())
}

pub(crate) fn decode_scalar(bytes: &[u8]) -> Result<ScalarUDF> {
    Ok(SetFunction::new(rkyv::from_bytes::<_, Error>(&aligned(bytes)).map_err(external)?)?.into())
}

pub(crate) fn decode_aggregate(bytes: &[u8]) -> Result<AggregateUDF> {
    Ok(CellFunction::new(rkyv::from_bytes::<_, Error>(&aligned(bytes)).map_err(external)?).into())
}

fn aligned(bytes: &[u8]) -> AlignedVec {
    let mut aligned = AlignedVec::with_capacity(bytes.len());
    aligned.extend_from_slice(bytes);
    aligned
}
