//! The coordinator: it knows the tables, cuts queries into stages and shares them among agents.

pub mod batch;
pub mod catalog;
pub mod planner;
pub mod scheduler;
pub mod server;
pub mod sql;
pub mod store;
