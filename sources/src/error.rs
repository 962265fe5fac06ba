//! What can go wrong with a database. No message holds a user name or a password.

use gleaner_protocol::Failure;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Target(String),
    #[error("cannot connect to PostgreSQL: {0}")]
    Connect(String),
    #[error("PostgreSQL: {0}")]
    Postgres(String),
    #[error("SQLite: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("column {column} of {table} holds {value}, which does not fit its type, {kind}")]
    Misfit { table: String, column: String, value: String, kind: String },
    #[error("{0} was altered or truncated after the query began")]
    Changed(String),
    #[error("the database cannot run this part of the query on {0}")]
    NotPushable(String),
    #[error("cannot start reading the database: {0}")]
    Thread(#[from] std::io::Error),
    #[error("the database's reader stopped early")]
    Stopped,
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

impl Error {
    /// Only one agent has the database, so no other could do better.
    pub fn failure(&self) -> Failure {
        Failure::Query(self.to_string())
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(one_line(&error))
    }
}

pub(crate) fn one_line(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().replace('\n', " "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// The start of a value, for a message.
pub(crate) fn excerpt(value: &str) -> String {
    let mut characters = value.chars();
    let start: String = characters.by_ref().take(60).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if characters.next().is_some() { start + "..." } else { start }
}
