//! The crate against a real PostgreSQL and real SQLite files.
