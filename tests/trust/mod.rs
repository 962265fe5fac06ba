//! Who is let in, what each may do, and what is refused.

mod certificates;
mod limits;
mod paths;
mod secrets;
mod tokens;

use std::process::Command;

use gleaner_protocol::transport::Result;

use crate::daemon::Pool;

/// An agent on a new machine.
fn join(pool: &Pool, token: &str) -> Command {
    pool.at("newcomer", &["agent", "--policy", "dedicated", "--join", token])
}

#[track_caller]
fn assert_says<T>(refused: Result<T>, cause: &str) {
    let said = refused.err().expect("a refusal").to_string();
    assert!(said.contains(cause), "expected '{cause}' in: {said}");
}
