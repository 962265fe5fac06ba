//! Runs users' functions over Arrow arrays, as WebAssembly or in Python workers.
//!
//! A machine has one [`Host`], which keeps code and running instances. Each attempt has a
//! [`Caller`], which cuts batches into calls and finds the row at fault when one fails.

mod caller;
mod code;
mod definition;
mod function;
mod groups;
mod host;
mod instance;
mod pool;
mod python;
mod types;
mod values;
mod wasm;
mod watch;

pub use caller::{Caller, CodeSource, Tally};
pub use code::CodeFolder;
pub use definition::{Definition, GpuUse, Language, Type};
pub use function::{Entry, Function};
pub use groups::Groups;
pub use host::{Host, Settings};
pub use types::{accepts, held};
pub use wasm::check_module;
