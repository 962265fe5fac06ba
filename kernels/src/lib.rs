//! Filters and joins with no equality, on a GPU or on its CPU twin.
//!
//! A kernel never decides a result. It gives candidates: every pair that passes or would raise an
//! error, and few others. The caller tests those with the query's own expression, so the answer is
//! the same wherever the kernel ran.

mod gpu;
mod join;
mod kernel;
mod simd;
mod similar;
mod theta;

pub use gpu::{Gpus, Preference, compile};
pub use join::{Block, Join, Probe, Search};
pub use kernel::{Kernel, Pair, Side};
pub use similar::{Metric, Nearest, Similarity, Wanted};
pub use theta::{Condition, Filter, Form, Function, Kind, Operator, Theta, Value};
