//! The agent's end of its exchange with the coordinator, over QUIC.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{
    AttemptId, Exchange, Failure, FromAgent, Piece, PieceRange, Upload, Usage,
    transport::{Error, Link, Request, Sender, UploadPart},
};
use tokio::sync::mpsc;

pub(crate) struct Remote {
    pub(crate) link: Link,
    pub(crate) news: mpsc::UnboundedSender<FromAgent>,
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Oversized { .. } => Failure::Query(error.to_string()),
        _ => Failure::Link(error.to_string()),
    }
}

#[async_trait]
impl Exchange for Remote {
    fn tell(&self, news: FromAgent) {
        _ = self.news.send(news);
    }

    async fn fetch(&self, range: PieceRange) -> Result<BoxStream<'static, Result<Bytes, Failure>>, Failure> {
        let count = range.pieces.len();
        let (_, mut receiver) = self.link.request(&Request::Fetch(range)).await.map_err(failure)?;
        receiver.reply().await.map_err(failure)?;
        let pieces = stream::try_unfold(receiver, async |mut receiver| {
            Ok(Some((receiver.receive_bytes().await.map_err(failure)?, receiver)))
        });
        Ok(pieces.take(count).boxed())
    }

    async fn upload(&self, attempt: AttemptId) -> Result<Box<dyn Upload>, Failure> {
        let (sender, _) = self.link.request(&Request::Upload(attempt)).await.map_err(failure)?;
        Ok(Box::new(RemoteUpload(sender)))
    }
}

struct RemoteUpload(Sender);

#[async_trait]
impl Upload for RemoteUpload {
    async fn put(&mut self, piece: Piece) -> Result<(), Failure> {
        self.0.send(&UploadPart::Piece { bucket: piece.bucket, rows: piece.rows }).await.map_err(failure)?;
        self.0.send_bytes(piece.data).await.map_err(failure)
    }

    async fn finish(mut self: Box<Self>, usage: Usage) -> Result<(), Failure> {
        self.0.send(&UploadPart::End(usage)).await.map_err(failure)
    }
}
