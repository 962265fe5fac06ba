//! `gleaner put`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gleaner_protocol::{
    ByteCount,
    transport::{Link, MOST_PART_BYTES, Request, Sender},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::{fs::File, io::AsyncReadExt};

use super::results::interruptible;
use crate::{client::connect, home::Home, output::printable};

pub(super) async fn run(path: &Path, name: Option<String>, overwrite: bool) -> Result<()> {
    let file = File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let name = name.or_else(|| Some(path.file_name()?.to_str()?.to_owned())).context("name the file with --as")?;
    let link = connect(&Home::find()?).await?;
    let sent = interruptible(put(&link, path, file, Request::Put { name: name.clone(), overwrite })).await;
    link.close().await;
    eprintln!("put {} in the workspace as {}", sent?, printable(&name));
    Ok(())
}

async fn put(link: &Link, path: &Path, file: File, request: Request) -> Result<ByteCount> {
    let (mut sender, mut receiver) = link.request(&request).await?;
    let sent = send(file, &mut sender).await.with_context(|| format!("cannot read {}", path.display()))?;
    drop(sender);
    receiver.reply().await?;
    Ok(sent)
}

/// Stops early if the coordinator stops listening, whose reply then says why.
async fn send(mut file: File, sender: &mut Sender) -> Result<ByteCount> {
    let before = file.metadata().await?;
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {bytes} at {bytes_per_sec}")?;
    let bar = ProgressBar::new(before.len()).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        let mut part = Vec::with_capacity(MOST_PART_BYTES);
        let size = (&mut file).take(MOST_PART_BYTES as u64).read_to_end(&mut part).await?;
        bar.inc(size as u64);
        if size == 0 && before.is_file() {
            let after = file.metadata().await?;
            ensure!(
                (before.len(), before.modified()?) == (after.len(), after.modified()?),
                "it changed while it was sent"
            );
        }
        if sender.send_bytes(part.into()).await.is_err() || size == 0 {
            return Ok(ByteCount(bar.position()));
        }
    }
}
