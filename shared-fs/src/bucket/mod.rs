//! S3-compatible stores. Nothing here runs until a bucket is first used.

mod address;
mod client;
mod direct;
mod objects;
mod profile;
mod upload;

pub(crate) use address::Address;
pub use address::is_url;
pub(crate) use client::{Fault, detach, wait};
pub(crate) use direct::{Direct, Outages};
pub(crate) use upload::Upload;
