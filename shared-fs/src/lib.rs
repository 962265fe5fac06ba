//! Files as every machine sees them: storage, splits with statistics, and the spool.

mod ahead;
mod bounds;
mod bucket;
mod cache;
mod error;
mod footer;
mod listing;
mod new_file;
mod open_file;
pub mod parts;
mod roots;
mod source;
pub mod spool;
mod storage;
mod workspace;
pub mod write;

pub use ahead::read_ahead;
pub use bounds::Bounds;
pub use bucket::is_url;
pub use cache::Cache;
pub use error::{Error, Result};
pub use footer::Footer;
pub use listing::{Format, Found, Listed, Search, is_note};
pub use new_file::NewFile;
pub use open_file::{OpenFile, Relay};
pub use roots::{Mount, Roots};
pub use source::Fetched;
pub use storage::Storage;
pub use workspace::Workspace;
