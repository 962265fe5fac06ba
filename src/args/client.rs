//! The commands that ask something of a coordinator.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, ValueEnum};
use gleaner_protocol::transport::Role;

use crate::output::Format;

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Manage the tokens that admit machines
    #[command(subcommand)]
    Token(TokenCommand),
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
