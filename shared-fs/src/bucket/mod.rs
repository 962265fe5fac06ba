//! S3-compatible stores. Nothing here runs until a bucket is first used.

mod address;
mod client;
mod direct;
mod fault;
mod objects;
mod profile;
mod upload;

pub(crate) use address::Address;
pub use address::is_url;
pub(crate) use client::{detach, wait};
pub(crate) use direct::{Direct, Outages};
pub(crate) use fault::Fault;
pub(crate) use upload::Upload;
