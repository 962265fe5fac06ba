//! One module for each command.

mod agent;
mod client;
mod coordinator;
mod demo;
mod install;

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use gleaner_agent::system::service::Daemon;
use tokio::runtime::Builder;

use crate::args::{Cli, Command, CoordinatorAction, CoordinatorCommand};

pub(crate) fn run(command: Command) -> Result<()> {
    // A client's own thread may wait for ever on whoever reads its output, so the network gets another.
    let mut builder =
        if matches!(command, Command::Client(_)) { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let network = builder.worker_threads(1).enable_all().build()?;
    let ended = network.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Coordinator(CoordinatorCommand { action, given }) => match action {
                None => coordinator::run(given.resolve(Daemon::Coordinator)?).await,
                Some(CoordinatorAction::Install { whose, given }) => install::coordinator(&whose, &given).await,
                Some(CoordinatorAction::Uninstall { whose, purge }) => {
                    install::remove(Daemon::Coordinator, &whose, purge)
                }
            },
            Command::Client(command) => client::run(command).await,
            Command::Agent(command) => agent::run(command).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "gleaner", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    });
    // A read of standard input or a name's look-up may still be blocking a thread.
    network.shutdown_background();
    ended
}
