//! Files in, rows out, through the crate's interface.

mod cuts;
mod delimited;
mod table;
mod types;
