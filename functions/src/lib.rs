//! Runs users' functions over Arrow arrays, as WebAssembly or in Python workers.

mod definition;

pub use definition::{Definition, GpuUse, Language, Type};
