//! All integration tests, in one binary so that DataFusion is linked once.

mod bad_input;
mod command_line;
mod faults;
mod fixtures;
mod memory;
mod parquet_scan;
mod sql;
mod tiling;
mod tpch;
mod writes;
