//! QUIC with mutual TLS. Agents and clients dial the coordinator, and each request is a stream.

mod authority;
mod dial;
mod endpoint;
mod error;
mod frame;
mod identity;
mod messages;
mod token;

pub use authority::Authority;
pub use dial::{Link, enrol};
pub use endpoint::{PROTOCOL, listen, peer_certificate};
pub use error::{Error, Result};
pub use frame::{Receiver, Sender, decode, encode};
pub use identity::{Identity, load_private, private_folder, save_private};
pub use messages::{MOST_SQL_BYTES, Reply, Request, TokenStatus, UploadPart};
pub use token::{Fingerprint, Role, Token};
