//! What an agent asks: to work or rest, and for the bytes that its units read and write.

use std::{ops::Range, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use gleaner_protocol::{
    AgentProfile, AttemptId, CodeHash, Exchange, FileVersion, FromAgent, Piece, PieceRange, RestingAgent,
    transport::{self, Receiver, Reply, Sender, UploadPart},
};
use quinn::ConnectionError;
use tokio::sync::watch;

use super::{Known, Result, Session, refuse};
use crate::server::AgentLink;

impl Session {
    pub(super) async fn work(
        &self,
        known: &Known,
        profile: AgentProfile,
        sender: &mut Sender,
        receiver: &mut Receiver,
    ) -> Result {
        if profile.threads == 0 || !profile.rate.0.is_normal() || profile.rate.0 < 0.0 {
            return refuse("an agent needs a thread and a rate");
        }
        if !(0.0..f64::INFINITY).contains(&profile.offer.price) {
            return refuse("a price is a number, and not below zero");
        }
        let name = &known.peer.name;
        tracing::info!(name, threads = profile.threads, rate = profile.rate.0, "an agent joined");
        let mut attached = self.shared.engine.attach(AgentProfile { name: name.clone(), ..profile });
        let link = attached.link.clone();
        *self.link.lock() = Arc::downgrade(&link);
        sender.prioritise();
        let telling = async {
            sender.send(&Reply::Ready).await?;
            let mut orders = attached.orders();
            while let Some(order) = orders.next().await {
                sender.send(&order).await?;
            }
            Ok(())
        };
        let hearing = async {
            loop {
                link.tell(receiver.receive::<FromAgent>().await?);
            }
        };
        let _: transport::Result<()> = tokio::select! {
            ended = telling => ended,
            ended = hearing => ended,
            elsewhere = self.superseded(&known.member.working) => {
                if elsewhere {
                    self.connection.close(0u32.into(), b"this agent has connected again");
                }
                Ok(())
            }
        };
        let why = self.connection.close_reason();
        attached.orderly =
            matches!(why, None | Some(ConnectionError::ApplicationClosed(_))) || known.member.revoked.is_cancelled();
        tracing::info!(name, why = why.map(|why| why.to_string()), "an agent left");
        Ok(())
    }

    pub(super) async fn rest(
        &self,
        known: &Known,
        first: RestingAgent,
        sender: &mut Sender,
        receiver: &mut Receiver,
    ) -> Result {
        // Its worker may have had no time to say goodbye.
        known.member.working.send_replace(None);
        let named = |agent| RestingAgent { name: known.peer.name.clone(), ..agent };
        let listed = self.shared.engine.rest(named(first));
        let hearing = async {
            sender.send(&Reply::Ready).await?;
            loop {
                let news = receiver.receive().await?;
                *listed.lock() = named(news);
            }
        };
        tokio::select! {
            ended = hearing => ended,
            _ = self.superseded(&known.member.resting) => Ok(()),
        }
    }

    /// Ends when the agent begins the same again, and says whether that was on another connection.
    /// One that restarts after a crash is back before its old connection times out.
    fn superseded(&self, latest: &watch::Sender<Option<usize>>) -> impl Future<Output = bool> + use<> {
        let here = self.connection.stable_id();
        latest.send_replace(Some(here));
        let mut latest = latest.subscribe();
        async move { latest.changed().await.is_ok() && latest.borrow().is_some_and(|there| there != here) }
    }
}

pub(super) async fn fetch(link: &AgentLink, range: PieceRange, sender: &mut Sender) -> Result {
    let mut pieces = link.fetch(range).await?;
    sender.send(&Reply::Ready).await?;
    while let Some(piece) = pieces.try_next().await? {
        sender.send_bytes(piece).await?;
    }
    Ok(())
}

pub(super) async fn code(link: &AgentLink, hash: CodeHash, sender: &mut Sender) -> Result {
    let mut parts = link.code(hash).await?.try_filter(|part| std::future::ready(!part.is_empty()));
    sender.send(&Reply::Ready).await?;
    while let Some(part) = parts.try_next().await? {
        sender.send_bytes(part).await?;
    }
    Ok(sender.send_bytes(Default::default()).await?)
}

pub(super) async fn relay(link: &AgentLink, file: FileVersion, ranges: Vec<Range<u64>>, sender: &mut Sender) -> Result {
    let contents = match link.relay(file, ranges).await {
        Ok(contents) => contents,
        Err(why) => return Ok(sender.send(&Reply::Unrelayed(why)).await?),
    };
    sender.send(&Reply::Ready).await?;
    for bytes in contents {
        sender.send_bytes(bytes).await?;
    }
    Ok(())
}

pub(super) async fn upload(link: &AgentLink, attempt: AttemptId, receiver: &mut Receiver) -> Result {
    let mut upload = link.upload(attempt).await?;
    let stored = loop {
        match receiver.receive().await? {
            UploadPart::End(usage) => break upload.finish(usage).await,
            UploadPart::Piece { bucket, rows } => {
                if let failed @ Err(_) = upload.put(Piece { bucket, rows, data: receiver.receive_bytes().await? }).await
                {
                    break failed;
                }
            }
        }
    };
    if let Err(failure) = stored {
        link.tell(FromAgent::Failed(attempt, failure));
    }
    Ok(())
}
