//! TPC-H: its data, its queries and its published answers, all from the tpchgen crates.

mod answers;
mod data;
mod queries;

pub use answers::{check_published_answer, records};
pub use data::{TABLES, generate};
pub use queries::query;
