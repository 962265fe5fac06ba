//! The command line.

mod agent;
mod client;
mod settings;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};

pub(crate) use self::{agent::*, client::*, settings::Given};

/// SQL over files, run on the idle machines that a lab already owns.
#[derive(Parser)]
#[command(version, after_help = "State lives in $GLEANER_HOME. $GLEANER_LOG sets what is logged.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make data, start a pool, run a join while an agent is killed, and draw what happened
    Demo(DemoArgs),
    /// Plan queries and share their work among agents
    Coordinator(CoordinatorCommand),
    /// Lend this machine to a pool
    Agent(AgentCommand),
    #[command(flatten)]
    Client(ClientCommand),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct Whose {
    /// This account's own service, not the system's [default: unless root]
    #[arg(long)]
    pub(crate) user: bool,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct CoordinatorCommand {
    #[command(subcommand)]
    pub(crate) action: Option<CoordinatorAction>,
    #[command(flatten)]
    pub(crate) given: Given<CoordinatorArgs>,
}

#[derive(Subcommand)]
pub(crate) enum CoordinatorAction {
    /// Run the coordinator as a service; again, to change its settings
    Install {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        given: Given<CoordinatorArgs>,
    },
    /// Remove the service, but keep the pool's identity, catalog and tables
    Uninstall {
        #[command(flatten)]
        whose: Whose,
        /// Delete those too
        #[arg(long)]
        purge: bool,
    },
}

#[derive(Args)]
pub(crate) struct DemoArgs {
    /// The TPC-H scale factor; 1 is about 350 MB
    #[arg(long, default_value_t = 1.0)]
    pub(crate) scale: f64,
}

#[derive(Args)]
pub(crate) struct CoordinatorArgs {
    /// The UDP address to listen on
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:7420", value_parser = socket_address)]
    pub(crate) listen: SocketAddr,
    /// A name or address by which other machines reach this one, for tokens [default: found out]
    #[arg(long, value_name = "HOST")]
    pub(crate) advertise: Vec<String>,
    /// Serve the HTTP API and the dashboard; a bare port is on loopback, and any other address has TLS
    #[arg(long, value_name = "[HOST:]PORT", value_parser = loopback_or_address)]
    pub(crate) http: Option<SocketAddr>,
    /// Serve Arrow Flight SQL likewise; it may share the address of --http
    #[arg(long, value_name = "[HOST:]PORT", value_parser = loopback_or_address)]
    pub(crate) flight: Option<SocketAddr>,
    /// A PEM chain for --http and --flight [default: one from the pool's authority]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_certificate: Option<PathBuf>,
    /// Its key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    pub(crate) tls_key: Option<PathBuf>,
    /// A folder whose files and sub-folders are tables; nothing outside these is read
    #[arg(long, value_name = "PATH")]
    pub(crate) data: Vec<PathBuf>,
    /// The folder in which COPY and CREATE TABLE write [default: in the home]
    #[arg(long, value_name = "PATH")]
    pub(crate) workspace: Option<PathBuf>,
    /// A folder for results that outgrow memory [default: in the home]
    #[arg(long, value_name = "PATH")]
    pub(crate) spool: Option<PathBuf>,
    #[arg(long, default_value = "4GiB", value_parser = memory)]
    pub(crate) memory: ByteSize,
    /// How long a certificate lasts; machines renew theirs after a twelfth of that
    #[arg(long, value_name = "TIME", default_value = "365days", value_parser = humantime::parse_duration)]
    pub(crate) certificate_life: Duration,
    /// How long a detached query's result is kept
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = humantime::parse_duration)]
    pub(crate) keep_results: Duration,
    /// Disk space for the results of detached queries
    #[arg(long, value_name = "SIZE", default_value = "20GiB")]
    pub(crate) kept_size: ByteSize,
    /// Switch off parts of the scheduler, to measure what they are worth
    #[arg(long, value_enum, value_delimiter = ',')]
    pub(crate) without: Vec<SchedulerPart>,
    /// Force where functions over an export run, to measure what choosing is worth
    #[arg(long, value_enum, value_name = "SITE")]
    pub(crate) place_functions: Option<Site>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Site {
    Source,
    Pool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum SchedulerPart {
    Lp,
    Stealing,
    Reassignment,
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let mut found = std::net::ToSocketAddrs::to_socket_addrs(text).map_err(|error| error.to_string())?;
    found.next().ok_or_else(|| "the host has no address".to_owned())
}

fn loopback_or_address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| socket_address(text))
}

fn memory(text: &str) -> Result<ByteSize, String> {
    Some(text.parse()?).filter(|&size| size >= ByteSize::mib(64)).ok_or_else(|| "the least is 64MiB".to_owned())
}
