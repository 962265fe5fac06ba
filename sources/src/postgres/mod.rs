//! PostgreSQL 12 and later.

mod catalog;
mod decode;
mod numeric;
mod server;
mod snapshot;
mod tls;

pub(crate) use catalog::{describe, table_names};
pub(crate) use server::Server;
pub(crate) use snapshot::Snapshot;
