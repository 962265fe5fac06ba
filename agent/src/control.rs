//! The local socket through which a machine's owner pauses its agent and asks what it is doing.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use crate::{Status, lines, system::ShortPath};

/// Of the sockets in an agent's home.
pub const EXTENSION: &str = "sock";
const MOST_ORDER_BYTES: u64 = 256;
const MOST_CALLERS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pause {
    UntilResumed,
    Until(SystemTime),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    Status,
    Pause(Pause),
    Resume,
}

/// `None` if no agent listens at `socket`.
pub async fn ask(socket: &Path, order: Order) -> io::Result<Option<Status>> {
    let asking = async {
        let mut stream = UnixStream::connect(&ShortPath::to(socket)?).await?;
        lines::send(&mut stream, &order).await?;
        lines::receive(&mut BufReader::new(stream).lines()).await
    };
    match timeout(PATIENCE, asking).await? {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => Ok(None),
        answer => answer.map(Some),
    }
}

pub(crate) struct Control {
    listener: UnixListener,
    path: PathBuf,
}

impl Control {
    /// Whoever can enter the socket's folder may use it.
    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        _ = fs::remove_file(path);
        let listener = UnixListener::bind(&ShortPath::to(path)?)?;
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        Ok(Self { listener, path: path.to_owned() })
    }

    pub(crate) async fn serve(&self, obey: impl Fn(Order) -> Status) {
        let answer = async |mut stream: UnixStream| {
            let order = lines::receive(&mut BufReader::new((&mut stream).take(MOST_ORDER_BYTES)).lines()).await?;
            lines::send(&mut stream, &obey(order)).await
        };
        let callers = stream::poll_fn(|context| self.listener.poll_accept(context).map(Some));
        let serve = async |caller: io::Result<(UnixStream, _)>| match caller {
            Ok((stream, _)) => _ = timeout(PATIENCE, answer(stream)).await,
            // Out of descriptors, for now.
            Err(_) => sleep(PATIENCE).await,
        };
        callers.for_each_concurrent(MOST_CALLERS, &serve).await;
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
