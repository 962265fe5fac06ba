//! Files in, rows out, through the crate's interface.

mod binary;
mod cuts;
mod delimited;
mod json;
mod table;
mod types;
mod xml;
