//! Carries what a client is told of a query over a stream.

use futures::StreamExt;
use gleaner_protocol::{
    QueryId,
    transport::{Reply, Sender},
};

use super::Result;
use crate::server::{Answering, Client, Stop, Told};

/// Each answer is followed by its own `Done`.
pub(super) async fn tell(Answering { id, events }: Answering, sender: &mut Sender) -> Result {
    let mut events = events.take_until(Box::pin(sender.abandoned()));
    while let Some(told) = events.next().await {
        match told {
            Ok(Told::Accepted) => sender.send(&Reply::Accepted(id)).await?,
            Ok(Told::Progress(progress)) => sender.send(&Reply::Progress(progress)).await?,
            Ok(Told::Rows(rows)) => {
                sender.send(&Reply::Rows).await?;
                sender.send_bytes(rows).await?;
            }
            Ok(Told::Done(report)) => sender.send(&Reply::Done(report)).await?,
            Err(Stop::Failed(why)) => sender.send(&Reply::Failed(why)).await?,
            Err(Stop::Cancelled) => sender.cancel(),
            // The connection is about to close, which says why.
            Err(Stop::Revoked | Stop::Shutdown) => {
                drop(events);
                sender.abandoned().await;
                return Ok(());
            }
        }
    }
    sender.finish().await;
    Ok(())
}

pub(super) async fn follow(client: &Client, id: QueryId, sender: &mut Sender) -> Result<Reply> {
    // Most that are followed end before there is anything to show.
    let mut moments = client.follow(id).await?.skip(1);
    while let Some(progress) = moments.next().await {
        sender.send(&Reply::Progress(progress)).await?;
    }
    Ok(Reply::Ended(client.find(id).await?))
}
