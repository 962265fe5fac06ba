//! The first message of each stream, and the replies to it.

use std::{ops::Range, time::Duration};

use rkyv::{Archive, Deserialize, Serialize};

use super::{QueryRecord, Role};
use crate::{
    AgentProfile, AttemptId, CodeHash, Failure, FileVersion, PieceRange, PoolStatus, Progress, QueryId, QueryReport,
    RestingAgent, Usage,
};

pub const MOST_SQL_BYTES: usize = 1 << 20;
/// Of a frame that follows [`Request::Put`].
pub const MOST_PART_BYTES: usize = 1 << 20;

#[derive(Archive, Serialize, Deserialize)]
pub enum Request {
    /// The only request open to a peer with no certificate.
    Enrol {
        secret: [u8; 16],
        name: String,
        as_agent: bool,
        public_key: Vec<u8>,
    },
    /// For a fresh certificate with the same key.
    Renew,
    /// After `Ready`, the stream carries `ToAgent` one way and `FromAgent` the other.
    Work(AgentProfile),
    /// After `Ready`, the agent is listed as resting until the stream ends. Each further
    /// [`RestingAgent`] on it replaces the last.
    Rest(RestingAgent),
    /// After `Ready`, frames of bytes, of which the last is empty.
    Code(CodeHash),
    /// After `Ready`, one frame of bytes for each piece.
    Fetch(PieceRange),
    /// After `Ready`, one frame of bytes for each range; or `Unrelayed`.
    Relay(FileVersion, Vec<Range<u64>>),
    /// Followed by [`UploadPart`]s.
    Upload(AttemptId),
    /// One statement. Leaving the stream cancels it.
    Sql {
        sql: String,
        budget: Option<f64>,
    },
    /// Statements that share what work they can. They are answered in turn, until one fails.
    Batch {
        statements: Vec<String>,
        wanted: BatchUse,
        budget: Option<f64>,
    },
    /// Statements that run in order, whether or not the client stays. Answered by `Accepted`.
    Detach {
        statements: Vec<String>,
        budget: Option<f64>,
    },
    /// At most this many of the latest queries.
    History(u32),
    /// Answered by `Progress` while the query runs, and then by `Ended`.
    Follow(QueryId),
    /// What one statement of a detached query gave: its `Rows`, then `Done`.
    Kept(QueryId, u32),
    /// Answered by `Ended`.
    Cancel(QueryId),
    /// Deletes a detached query's result.
    Discard(QueryId),
    /// Followed by frames of bytes, of which the last is empty. `Ready` says that the file is in place.
    Put {
        name: String,
        overwrite: bool,
    },
    Status,
    /// The authority's, by which other programs may know the coordinator.
    Certificate,
    CreateToken {
        role: Role,
        lifetime: Duration,
    },
    ListTokens,
    /// Also revokes every machine that the token admitted.
    RevokeToken(i64),
    /// Every machine of this name. The tokens that admitted them admit no more.
    Revoke(String),
}

/// All but `Run` give one answer for the whole batch.
#[derive(Clone, Copy, PartialEq, Archive, Serialize, Deserialize)]
pub enum BatchUse {
    Run,
    Explain,
    Analyze,
    /// As one statement of standard SQL.
    Rewrite,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct TokenStatus {
    pub id: i64,
    pub role: Role,
    /// Until it expires; zero if it has.
    pub left: Duration,
    pub revoked: bool,
    /// The machines that it admitted and that are not revoked.
    pub machines: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub enum UploadPart {
    /// Followed by a frame with the piece's bytes.
    Piece {
        bucket: u32,
        rows: u64,
    },
    End(Usage),
}

#[derive(Archive, Serialize, Deserialize)]
pub enum Reply {
    Refused(String),
    /// A refusal that will pass.
    Busy(String),
    Ready,
    Enrolled {
        certificate: String,
        role: Role,
        renew_in: Duration,
    },
    Token(String),
    /// As PEM.
    Certificate(String),
    Tokens(Vec<TokenStatus>),
    /// How many machines lost their place.
    Revoked(u32),
    Unrelayed(Failure),
    Status(PoolStatus),
    Accepted(QueryId),
    Progress(Progress),
    /// Followed by a frame with an Arrow IPC stream.
    Rows,
    Done(QueryReport),
    Failed(String),
    History(Vec<QueryRecord>),
    Ended(QueryRecord),
}
