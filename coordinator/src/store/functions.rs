//! Functions, their code, and types.

pub(super) const TABLES: &str = "";
