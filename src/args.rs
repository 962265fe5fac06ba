//! The command line.

use std::{net::SocketAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use gleaner_protocol::transport::Role;

use crate::output::Format;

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
    Coordinator(CoordinatorArgs),
    /// Manage the tokens that admit machines
    #[command(subcommand)]
    Token(TokenCommand),
    /// Lend this machine to a pool
    Agent(AgentArgs),
    /// Make this home a client of a coordinator
    Login {
        /// From `gleaner token create --role client`
        #[arg(env = "GLEANER_TOKEN", hide_env_values = true)]
        token: String,
    },
    /// Refuse a machine from now on; the token that admitted it admits no more
    Revoke {
        /// An agent's name, or a client's USER@HOST
        name: String,
    },
    /// Run SQL; with none given, read it from standard input
    Sql(SqlArgs),
    /// Show the pool's agents and queries
    Status {
        #[arg(long, value_enum, default_value = "table")]
        format: StatusFormat,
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
    /// Switch off parts of the scheduler, to measure what they are worth
    #[arg(long, value_enum, value_delimiter = ',')]
    pub(crate) without: Vec<SchedulerPart>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum SchedulerPart {
    Lp,
    Stealing,
    Reassignment,
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token, which any number of machines may use until it expires
    Create {
        /// agent, client or admin
        #[arg(long)]
        role: Role,
        #[arg(long, default_value = "7days", value_parser = humantime::parse_duration)]
        expires: Duration,
    },
    /// Show each token's id and state
    List,
    /// Refuse a token, and every machine that it admitted
    Revoke {
        /// From `gleaner token list`
        id: i64,
    },
}

#[derive(Args)]
pub(crate) struct AgentArgs {
    /// From `gleaner token create --role agent`
    #[arg(long, value_name = "TOKEN", env = "GLEANER_TOKEN", hide_env_values = true)]
    pub(crate) join: String,
    /// [default: the host's name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// How many units to run at once [default: one for each core]
    #[arg(long)]
    pub(crate) threads: Option<NonZeroUsize>,
    #[arg(long, default_value = "4GiB", value_parser = memory)]
    pub(crate) memory: ByteSize,
    /// Disk space for the parts of files that the coordinator relays
    #[arg(long, default_value = "10GiB")]
    pub(crate) cache: ByteSize,
    /// A folder of the coordinator's that this machine can read, at the same path or at LOCAL
    #[arg(long, value_name = "PATH[=LOCAL]")]
    pub(crate) mount: Vec<String>,
    /// When to work
    #[arg(long, value_enum, default_value = "dedicated")]
    pub(crate) policy: Policy,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Policy {
    /// Always, whatever the machine's owner is doing
    Dedicated,
}

#[derive(Args)]
pub(crate) struct SqlArgs {
    /// One or more statements
    #[arg(allow_hyphen_values = true)]
    pub(crate) sql: Option<String>,
    /// Read the statements from a file
    #[arg(long, conflicts_with = "sql")]
    pub(crate) file: Option<PathBuf>,
    /// [default: by the extension of --output, or else table]
    #[arg(long, value_enum)]
    pub(crate) format: Option<Format>,
    /// Write to a file, which appears only when whole
    #[arg(long, short)]
    pub(crate) output: Option<PathBuf>,
    /// Write how the last statement ran, with every attempt's times, as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
    /// Run in this process even if a coordinator is known
    #[arg(long)]
    pub(crate) local: bool,
    /// A folder whose files and sub-folders are tables, when running in this process
    #[arg(long, value_name = "PATH")]
    pub(crate) data: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum StatusFormat {
    Table,
    Json,
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let mut found = std::net::ToSocketAddrs::to_socket_addrs(text).map_err(|error| error.to_string())?;
    found.next().ok_or_else(|| "the host has no address".to_owned())
}

fn memory(text: &str) -> Result<ByteSize, String> {
    Some(text.parse()?).filter(|&size| size >= ByteSize::mib(64)).ok_or_else(|| "the least is 64MiB".to_owned())
}
