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
        /// From `gleaner token create --role client`; - reads it from standard input, and @FILE from a file
        #[arg(env = "GLEANER_TOKEN", hide_env_values = true)]
        token: String,
    },
    /// Refuse a machine from now on; the token that admitted it admits no more
    Revoke {
        /// An agent's name, or a client's USER@HOST
        name: String,
    },
    /// Print the pool's certificate, by which HTTP and Flight clients know the coordinator
    Certificate,
    /// Run SQL; with none given, read it from standard input
    Sql(SqlArgs),
    /// Show the latest queries: this client's, or everyone's to an admin
    History {
        /// How many
        #[arg(long, value_name = "COUNT", default_value_t = 20)]
        last: u32,
        #[arg(long, value_enum, default_value = "table")]
        format: StatusFormat,
    },
    /// Wait for a query to end, showing its progress; leaving does not stop it
    Follow { query: u64 },
    /// Wait for a detached query, and write its result
    Fetch {
        query: u64,
        #[command(flatten)]
        result: ResultArgs,
    },
    /// Stop a query: one of this client's, or anyone's for an admin
    Cancel { query: u64 },
    /// Delete a detached query's result before it expires
    Discard { query: u64 },
    /// Copy a file into the coordinator's workspace, where it is a table or a function's file
    Put {
        file: PathBuf,
        /// Its path in the workspace [default: the file's name]
        #[arg(long = "as", value_name = "NAME")]
        name: Option<String>,
        /// Replace a file of that name
        #[arg(long)]
        overwrite: bool,
    },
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
    #[command(flatten)]
    pub(crate) result: ResultArgs,
    /// Leave it running on the coordinator, and print its id for `gleaner fetch`
    #[arg(long, conflicts_with_all = ["format", "output", "report", "local", "data"])]
    pub(crate) detach: bool,
    /// Send the statements together, so that similar queries share their work
    #[arg(long, conflicts_with = "detach")]
    pub(crate) batch: bool,
    /// Run the statements as a batch for each row of a file, with $NAME standing for its column NAME
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    pub(crate) sweep: Option<PathBuf>,
    /// Print the queries as one statement of standard SQL that reads each table once, and run nothing
    #[arg(long, conflicts_with_all = ["detach", "format", "report", "budget"])]
    pub(crate) rewrite: bool,
    /// The most that each statement may cost, at the agents' prices
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    pub(crate) budget: Option<f64>,
    /// Run in this process even if a coordinator is known
    #[arg(long)]
    pub(crate) local: bool,
    /// A folder whose files and sub-folders are tables, when running in this process [default: the current one]
    #[arg(long, value_name = "PATH")]
    pub(crate) data: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ResultArgs {
    /// [default: by the extension of --output, or else table]
    #[arg(long, value_enum)]
    pub(crate) format: Option<Format>,
    /// Write to a file, which appears only when whole
    #[arg(long, short)]
    pub(crate) output: Option<PathBuf>,
    /// Write how the last statement ran, with every attempt's times, as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|amount| (0.0..f64::INFINITY).contains(amount)).ok_or("it is a number, and not below zero")
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum StatusFormat {
    Table,
    Json,
}
