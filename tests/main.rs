//! All integration tests, in one binary so that DataFusion is linked once.

mod api;
mod bad_input;
mod batches;
mod command_line;
mod daemon;
mod faults;
mod files;
mod fixtures;
mod functions;
mod install;
mod memory;
mod owner;
mod pairs;
mod parquet_scan;
mod placement;
mod relay;
mod round_trip;
mod s3;
mod shell;
mod sources;
mod sql;
mod tiling;
mod tpch;
mod trust;
mod unlike;
mod writes;
