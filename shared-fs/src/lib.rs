//! Files as every machine sees them: storage, splits with statistics, and the spool.

mod bounds;
pub mod csv;
mod error;
mod footer;
mod listing;
pub mod parts;
mod roots;
pub mod spool;
mod storage;
mod workspace;

pub use bounds::Bounds;
pub use error::{Error, Result};
pub use footer::Footer;
pub use listing::Format;
pub use roots::{Mount, Roots};
pub use storage::{OpenFile, Storage};
pub use workspace::Workspace;
