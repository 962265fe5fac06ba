//! Messages on a local socket, as lines of JSON.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, Lines};

pub(crate) async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

/// Nothing is lost if the future is dropped.
pub(crate) async fn receive<T: DeserializeOwned>(from: &mut Lines<impl AsyncBufRead + Unpin>) -> io::Result<T> {
    Ok(serde_json::from_str(&from.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?)?)
}
