//! TPC-H: its data, its queries and its published answers, all from the tpchgen crates.

mod answers;
mod data;
mod instances;
mod queries;

pub use answers::{check_published_answer, records};
pub use data::{TABLES, generate};
pub use instances::instances;
pub use queries::query;
