//! QUIC with mutual TLS. Agents and clients dial the coordinator, and each request is a stream.

mod authority;
mod dial;
mod endpoint;
mod error;
mod frame;
mod history;
mod identity;
mod messages;
mod token;

pub use authority::{Authority, Credential, ServerKey};
pub use dial::{Link, enrol};
pub use endpoint::{PROTOCOL, https_config, listen, peer_credential, server_config, welcome};
pub use error::{EXPIRED, Error, Result};
pub use frame::{Receiver, Sender, decode, encode};
pub use history::{QueryRecord, QueryState};
pub use identity::{Identity, load_private, private_folder, save_private};
pub use messages::{BatchUse, MOST_PART_BYTES, MOST_SQL_BYTES, Reply, Request, TokenStatus, UploadPart};
pub use token::{Fingerprint, Role, Token};
