//! Stands before an S3 server on loopback, notes each request, and spoils some of the answers.

use std::{collections::VecDeque, io, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The server carries out the request, and the connection ends after this much of its answer.
    Cut(usize),
    /// No answer comes, and the connection stays open.
    Silence,
    SlowDown,
    /// To this proxy, which would note the request.
    Redirect,
}

#[derive(Clone)]
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<String>,
    faults: VecDeque<Fault>,
}

impl Proxy {
    /// It runs until the caller's runtime ends.
    pub(crate) async fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let serving = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(client, server));
            }
        });
        proxy
    }

    /// Each of the next requests meets one of these.
    pub(crate) fn spoil(&self, faults: &[Fault]) {
        self.state.lock().faults.extend(faults);
    }

    /// The first lines of the requests since the last call, by which every fault must have fired.
    pub(crate) fn requests(&self) -> Vec<String> {
        let mut state = self.state.lock();
        assert!(state.faults.is_empty(), "{:?} did not fire", state.faults);
        std::mem::take(&mut state.requests)
    }

    async fn serve(self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        let (mut request, mut answer, mut allowed) = (vec![0; 1 << 16], vec![0; 1 << 16], usize::MAX);
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        loop {
            tokio::select! {
                length = client.read(&mut request) => {
                    let request = &request[..length?];
                    match self.note(request) {
                        _ if request.is_empty() => return Ok(()),
                        Some(Fault::Silence) => continue,
                        Some(Fault::SlowDown) => {
                            return client.write_all(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await;
                        }
                        Some(Fault::Redirect) => {
                            return client.write_all(b"HTTP/1.1 307 Moved\r\nLocation: /\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await;
                        }
                        Some(Fault::Cut(bytes)) => allowed = bytes,
                        None => {}
                    }
                    server.write_all(request).await?;
                }
                length = server.read(&mut answer) => {
                    let length = length?.min(allowed);
                    client.write_all(&answer[..length]).await?;
                    allowed -= length;
                    if length == 0 || allowed == 0 {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn note(&self, bytes: &[u8]) -> Option<Fault> {
        let line = str::from_utf8(bytes.split(|&byte| byte == b'\r').next()?).ok()?.strip_suffix(" HTTP/1.1")?;
        let mut state = self.state.lock();
        state.requests.push(line.to_owned());
        state.faults.pop_front()
    }
}
