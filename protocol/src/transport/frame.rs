//! Frames on a stream: a length, then a validated rkyv message or some raw bytes.

use std::time::Duration;

use bytes::Bytes;
use quinn::{RecvStream, SendStream, VarInt};
use rkyv::{
    Archive, Deserialize, Serialize,
    api::high::{HighDeserializer, HighSerializer, HighValidator},
    bytecheck::CheckBytes,
    rancor::Error as Rancor,
    ser::allocator::ArenaHandle,
    util::AlignedVec,
};

use super::{Error, Reply, Result};

const MOST_FRAME_BYTES: usize = 1 << 30;
/// Beyond this, memory is taken only as bytes really arrive.
const TRUSTED_LENGTH: usize = 32 << 20;
pub(super) const CANCELLED: VarInt = VarInt::from_u32(1);

pub fn encode<T>(message: &T) -> Result<Bytes>
where
    T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Rancor>>,
{
    rkyv::to_bytes(message).map(Bytes::from_owner).map_err(|cause: Rancor| Error::Malformed(cause.to_string()))
}

pub fn decode<T>(bytes: &[u8]) -> Result<T>
where
    T: Archive<Archived: for<'a> CheckBytes<HighValidator<'a, Rancor>> + Deserialize<T, HighDeserializer<Rancor>>>,
{
    let mut aligned = AlignedVec::<16>::with_capacity(bytes.len());
    aligned.extend_from_slice(bytes);
    rkyv::from_bytes(&aligned).map_err(|cause: Rancor| Error::Malformed(cause.to_string()))
}

/// Dropping it ends the stream, and what was sent is still delivered.
pub struct Sender(SendStream);

impl Sender {
    pub fn new(stream: SendStream) -> Self {
        Self(stream)
    }

    /// Puts this stream's bytes ahead of bulk data.
    pub fn prioritise(&self) {
        _ = self.0.set_priority(1);
    }

    pub async fn send<T>(&mut self, message: &T) -> Result<()>
    where
        T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Rancor>>,
    {
        self.send_bytes(encode(message)?).await
    }

    pub fn check_size(frame: &[u8]) -> Result<()> {
        if frame.len() > MOST_FRAME_BYTES {
            return Err(Error::Oversized { size: frame.len(), limit: MOST_FRAME_BYTES });
        }
        Ok(())
    }

    pub async fn send_bytes(&mut self, bytes: Bytes) -> Result<()> {
        Self::check_size(&bytes)?;
        let length = Bytes::copy_from_slice(&(bytes.len() as u32).to_le_bytes());
        Ok(self.0.write_all_chunks(&mut [length, bytes]).await?)
    }

    /// Ends the stream, and waits a moment for the other side to have all of it.
    pub async fn finish(&mut self) {
        _ = self.0.finish();
        _ = tokio::time::timeout(Duration::from_secs(1), self.abandoned()).await;
    }

    /// Breaks the stream off, even within a frame. The other side reads [`Error::Cancelled`].
    pub fn cancel(&mut self) {
        _ = self.0.reset(CANCELLED);
    }

    /// Ends when the other side no longer listens.
    pub fn abandoned(&self) -> impl Future<Output = ()> + use<> {
        let stopped = self.0.stopped();
        async { _ = stopped.await }
    }
}

pub struct Receiver {
    stream: RecvStream,
    limit: usize,
}

impl Receiver {
    pub fn new(stream: RecvStream) -> Self {
        Self { stream, limit: MOST_FRAME_BYTES }
    }

    /// Refuses longer frames from now on.
    pub fn limit(&mut self, bytes: usize) -> &mut Self {
        self.limit = bytes;
        self
    }

    pub fn lift_limit(&mut self) -> &mut Self {
        self.limit(MOST_FRAME_BYTES)
    }

    pub async fn receive<T>(&mut self) -> Result<T>
    where
        T: Archive<Archived: for<'a> CheckBytes<HighValidator<'a, Rancor>> + Deserialize<T, HighDeserializer<Rancor>>>,
    {
        decode(&self.receive_bytes().await?)
    }

    /// The next reply, with a refusal as an error.
    pub async fn reply(&mut self) -> Result<Reply> {
        match self.receive().await? {
            Reply::Refused(why) => Err(Error::Refused(why)),
            Reply::Busy(why) => Err(Error::Busy(why)),
            reply => Ok(reply),
        }
    }

    pub async fn receive_bytes(&mut self) -> Result<Bytes> {
        let length = self.exactly(4).await?.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > self.limit {
            return Err(Error::Oversized { size: length, limit: self.limit });
        }
        self.exactly(length).await.map(Bytes::from)
    }

    async fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(TRUSTED_LENGTH));
        while bytes.len() < length {
            let chunk = self.stream.read_chunk(length - bytes.len(), true).await?;
            bytes.extend_from_slice(&chunk.ok_or_else(|| Error::Lost("a stream ended early".into()))?.bytes);
        }
        Ok(bytes)
    }
}
