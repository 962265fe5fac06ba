//! One module for each command.

mod agent;
mod client;
mod coordinator;
mod demo;

use anyhow::Result;
use tokio::runtime::Builder;

use crate::args::Command;

pub(crate) fn run(command: Command) -> Result<()> {
    // A client's own thread may wait for ever on whoever reads its output, so the network gets another.
    let mut builder =
        if matches!(command, Command::Client(_)) { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let network = builder.worker_threads(1).enable_all().build()?;
    let ended = network.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Coordinator(args) => coordinator::run(args).await,
            Command::Client(command) => client::run(command).await,
            Command::Agent(args) => agent::run(args).await,
        }
    });
    // A read of standard input or a name's look-up may still be blocking a thread.
    network.shutdown_background();
    ended
}
