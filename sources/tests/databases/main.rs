//! The crate against a real PostgreSQL and real SQLite files.

mod connecting;
mod fixtures;
mod oracle;
mod postgres_types;
mod pushdown;
mod server;
mod snapshots;
mod sqlite_types;
