//! Files as every machine sees them: storage, splits with statistics, and the spool.

mod bounds;
pub mod csv;
mod error;
mod footer;
mod listing;
mod roots;
pub mod spool;
mod storage;

pub use bounds::Bounds;
pub use error::{Error, Result};
pub use footer::Footer;
pub use listing::Format;
pub use roots::{Mount, Roots};
pub use storage::{OpenFile, Storage};
