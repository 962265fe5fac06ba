//! The agent's end of its exchange with the coordinator, over QUIC.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gleaner_protocol::{
    AttemptId, CodeHash, Exchange, Failure, FileVersion, FromAgent, Piece, PieceRange, Upload, Usage,
    transport::{Error, Link, Receiver, Reply, Request, Sender, UploadPart},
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
        Ok(frames(receiver, count))
    }

    async fn relay(&self, file: FileVersion, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>, Failure> {
        let count = ranges.len();
        let (_, mut receiver) = self.link.request(&Request::Relay(file, ranges)).await.map_err(failure)?;
        match receiver.reply().await.map_err(failure)? {
            Reply::Unrelayed(why) => Err(why),
            _ => frames(receiver, count).try_collect().await,
        }
    }

    async fn code(&self, hash: CodeHash) -> Result<BoxStream<'static, Result<Bytes, Failure>>, Failure> {
        let (_, mut receiver) = self.link.request(&Request::Code(hash)).await.map_err(failure)?;
        receiver.reply().await.map_err(failure)?;
        Ok(frames(receiver, usize::MAX).try_take_while(|part| std::future::ready(Ok(!part.is_empty()))).boxed())
    }

    async fn upload(&self, attempt: AttemptId) -> Result<Box<dyn Upload>, Failure> {
        let (sender, _) = self.link.request(&Request::Upload(attempt)).await.map_err(failure)?;
        Ok(Box::new(RemoteUpload(sender)))
    }
}

fn frames(receiver: Receiver, count: usize) -> BoxStream<'static, Result<Bytes, Failure>> {
    let next = async |mut receiver: Receiver| Ok(Some((receiver.receive_bytes().await.map_err(failure)?, receiver)));
    stream::try_unfold(receiver, next).take(count).boxed()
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
