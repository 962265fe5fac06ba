//! The `gleaner` command: arguments, output and wiring.

mod args;
mod client;
mod commands;
mod home;
mod output;
mod process;
mod progress;
mod statements;
mod sweep;

use std::{io, process::ExitCode};

use clap::Parser;

use crate::args::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    process::start_logging(if matches!(command, Command::Coordinator(_) | Command::Agent(_)) {
        "info"
    } else {
        "warn"
    });
    let Err(error) = commands::run(command) else { return ExitCode::SUCCESS };
    if error.is::<process::Interrupted>() {
        eprintln!("{error}");
        return ExitCode::from(130);
    }
    // Whoever was reading the output has all that it wants.
    if error
        .chain()
        .any(|cause| cause.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe))
    {
        return ExitCode::SUCCESS;
    }
    output::print_error(&error);
    ExitCode::FAILURE
}
