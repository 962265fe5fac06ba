//! Drives real `gleaner` processes, for the demo, the tests and the benchmarks.

pub mod lab;
pub mod machine;
pub mod pairs;
pub mod terminal;
pub mod tpch;
