//! Runs units: the DataFusion extensions that the coordinator and the agents share.

mod buckets;
mod coalesce;
mod codec;
mod executor;
mod export;
mod failure;
pub mod faster;
pub mod function;
mod hash;
mod input;
mod integers;
mod key_set;
mod meter;
mod output;
pub mod scan;
pub mod shared;
pub mod survey;
mod unit;
mod volume;
mod worker;

pub use buckets::order_keys;
pub use codec::encode_plan;
pub use executor::Executor;
pub use export::{Selection, receive_survey};
pub use failure::{Place, classify, external};
pub use hash::is_hashable;
pub use input::{InputExec, Source};
pub use integers::{as_integers, is_integer};
pub use key_set::key_set;
pub use meter::is_metered;
pub use unit::{PreparedStage, run_unit};
pub use worker::{Equipment, Worker};
