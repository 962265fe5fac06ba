//! The two hosts, driven as an attempt drives them. The Python tests need `python3` with pyarrow and numpy.

mod aggregates;
mod gpus;
mod machine;
mod python;
mod values;
mod wasm;
