//! Reads the PostgreSQL databases and SQLite files that agents export.
//!
//! A [`TableInfo`] says which filters and aggregates mean in the database just what they mean in
//! DataFusion. A [`Select`] made of those is plain data, with no SQL and no credentials in it, and
//! a [`Snapshot`] runs it. Each connection has a thread of its own, so the caller's runtime needs
//! neither a network driver nor room for blocking.

mod batch;
mod database;
mod error;
mod kind;
mod outlet;
mod postgres;
mod pushdown;
mod select;
mod sql;
mod sqlite;
mod table;

pub use database::{Database, Snapshot};
pub use error::Error;
pub use select::{Aggregate, Comparison, Literal, Predicate, Select};
pub use table::{ColumnInfo, TableInfo};
