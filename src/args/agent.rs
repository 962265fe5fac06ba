//! The commands that run, install and steer an agent.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use gleaner_agent::policy::Hours;

use super::{Given, StatusFormat, Whose, memory};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct AgentCommand {
    #[command(subcommand)]
    pub(crate) action: Option<AgentAction>,
    #[command(flatten)]
    pub(crate) given: Given<AgentArgs>,
    /// The folder of an installed agent's sockets
    #[arg(long, hide = true)]
    pub(crate) runtime: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum AgentAction {
    /// Run the agent as a service; again, to change its settings
    Install {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        given: Given<AgentArgs>,
    },
    /// Remove the service and all that it kept
    Uninstall(Whose),
    /// Stop this machine's agents from working
    Pause {
        /// Such as 2h [default: until `resume`]
        #[arg(value_parser = humantime::parse_duration)]
        duration: Option<Duration>,
    },
    /// Let them work again
    Resume,
    /// Show what they are doing, and why
    Status {
        #[arg(long, value_enum, default_value = "table")]
        format: StatusFormat,
    },
    /// Run units for the agent on standard input
    #[command(hide = true)]
    Worker,
}

#[derive(Args)]
pub(crate) struct AgentArgs {
    /// From `gleaner token create --role agent`, or - for standard input, or @FILE; needed only the first time
    #[arg(long, value_name = "TOKEN", env = "GLEANER_TOKEN", hide_env_values = true)]
    pub(crate) join: Option<String>,
    /// [default: the host's name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// How many units to run at once [default: one for each core]
    #[arg(long, value_parser = value_parser!(u16).range(1..=4096))]
    pub(crate) threads: Option<u16>,
    #[arg(long, default_value = "4GiB", value_parser = memory)]
    pub(crate) memory: ByteSize,
    /// Disk space for the parts of files that the coordinator relays
    #[arg(long, default_value = "10GiB")]
    pub(crate) cache: ByteSize,
    /// A folder of the coordinator's that this machine can read, at the same path or at LOCAL
    #[arg(long, value_name = "PATH[=LOCAL]")]
    pub(crate) mount: Vec<String>,
    /// Publish a folder, a SQLite file or a PostgreSQL database as tables of the pool
    #[arg(long, value_name = "NAME=PATH|URL")]
    pub(crate) export: Vec<String>,
    /// Run the Python functions that the pool's admins create
    #[arg(long, value_name = "INTERPRETER", num_args = 0..=1, default_missing_value = "python3")]
    pub(crate) allow_python: Option<PathBuf>,
    /// Leave this machine's GPUs alone
    #[arg(long)]
    pub(crate) no_gpu: bool,
    /// What an hour of this agent costs
    #[arg(long, default_value_t = 0.0, value_parser = amount)]
    pub(crate) price: f64,
    /// Never give up, even if refused or if no coordinator has ever answered
    #[arg(long)]
    pub(crate) wait: bool,
    /// When to work
    #[arg(long, value_enum, default_value = "desktop")]
    pub(crate) policy: Policy,
    #[command(flatten)]
    pub(crate) desktop: DesktopArgs,
}

#[derive(Args)]
pub(crate) struct DesktopArgs {
    /// On a desktop, how long the owner must have been away
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    pub(crate) idle: Duration,
    /// On a desktop, rest while other programs keep more cores than this busy
    #[arg(long, value_name = "CORES", default_value_t = 0.5, value_parser = amount)]
    pub(crate) most_load: f64,
    /// On a desktop, rest while less memory than this is free
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    pub(crate) keep_free: ByteSize,
    /// On a desktop, work only at these local times, such as 18:00-08:00 or sat-sun
    #[arg(long, value_name = "[DAYS] [FROM-TO]")]
    pub(crate) hours: Vec<Hours>,
    /// On a desktop, the terminals, or folders of them, in which typing shows that the owner is there
    #[arg(long, value_name = "PATH", value_delimiter = ',', default_value = TERMINALS)]
    pub(crate) terminals: Vec<PathBuf>,
}

const TERMINALS: &str = "/dev/pts,/dev/tty1,/dev/tty2,/dev/tty3,/dev/tty4,/dev/tty5,/dev/tty6";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Policy {
    /// At idle priority, and only while the machine's owner is away
    Desktop,
    /// Always, whatever the machine's owner is doing
    Dedicated,
}

/// A `--mount`'s path at the coordinator, if that is given apart, and its path here.
pub(crate) fn split_mount(text: &str) -> (Option<&str>, &str) {
    let mapped = text.split_once('=').filter(|_| !Path::new(text).exists());
    mapped.map_or((None, text), |(remote, local)| (Some(remote), local))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|amount| (0.0..=1e9).contains(amount)).ok_or("it is a number from 0 to a billion")
}
