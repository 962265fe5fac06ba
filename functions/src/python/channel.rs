//! A worker process, and the messages to and from it: a tag, a length and that many bytes.

use std::{
    fs::File,
    io::{self, ErrorKind, IoSlice, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::FileExt, net::UnixStream},
    },
    process::{Child, Command},
    time::Instant,
};

use arrow::buffer::{Buffer, MutableBuffer};
use rustix::net::sockopt::set_socket_send_buffer_size;

use crate::{
    instance::Fault,
    watch::{TICK, Watch},
};

const SOCKET_BYTES: usize = 4 << 20;
const MOST_MESSAGE_BYTES: u64 = 1 << 31;

pub(super) struct Channel {
    child: Child,
    socket: UnixStream,
    /// When this closes, even by the agent's death, the kernel kills the worker's process group.
    _lifeline: PipeWriter,
    pages: File,
    measured: Instant,
}

/// Has the kernel kill a worker's process group when the other end of a pipe that it holds closes.
fn kill_on_close(held: &PipeReader, worker: &Child) -> io::Result<()> {
    /// From `asm-generic/fcntl.h`.
    const F_SETSIG: libc::c_int = 10;
    let group = -(worker.id() as libc::c_int);
    for (command, value) in [(libc::F_SETOWN, group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)] {
        // SAFETY: the descriptor is open, and each of these commands takes an integer.
        if unsafe { libc::fcntl(held.as_raw_fd(), command, value) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

impl Channel {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let ((socket, theirs), (held, lifeline)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        for end in [&socket, &theirs] {
            set_socket_send_buffer_size(end, SOCKET_BYTES)?;
        }
        let child = command.stdin(OwnedFd::from(theirs)).stdout(held.try_clone()?).spawn()?;
        kill_on_close(&held, &child)?;
        let pages = File::open(format!("/proc/{}/statm", child.id()))?;
        Ok(Self { child, socket, _lifeline: lifeline, pages, measured: Instant::now() })
    }

    pub(super) fn send(&mut self, tag: u64, body: &[u8], watch: &mut Watch) -> Result<(), Fault> {
        let header = [tag, body.len() as u64].map(u64::to_le_bytes);
        let mut parts = &mut [IoSlice::new(header.as_flattened()), IoSlice::new(body)][..];
        while !parts.is_empty() {
            let sent = self.transfer(watch, |socket| socket.write_vectored(parts))?;
            IoSlice::advance_slices(&mut parts, sent);
        }
        Ok(())
    }

    pub(super) fn receive(&mut self, watch: &mut Watch) -> Result<(u64, Buffer), Fault> {
        let mut header = [[0; 8]; 2];
        self.fill(header.as_flattened_mut(), watch)?;
        let [tag, length] = header.map(u64::from_le_bytes);
        if length > MOST_MESSAGE_BYTES {
            return Err(Fault::Raised("its result is larger than 2 GiB".into()));
        }
        let mut body = MutableBuffer::from_len_zeroed(length as usize);
        self.fill(&mut body, watch)?;
        Ok((tag, body.into()))
    }

    /// Counts what the worker holds alone: not libraries, nor mapped files.
    pub(super) fn measure(&mut self, watch: &Watch) -> Result<(), Fault> {
        let mut text = [0; 128];
        let count = self.pages.read_at(&mut text, 0).unwrap_or(0);
        let pages: Vec<u64> = String::from_utf8_lossy(&text[..count]).split(' ').flat_map(str::parse).collect();
        let [_, resident, shared, ..] = pages[..] else { return Ok(()) };
        self.measured = Instant::now();
        watch.seat.hold(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
    }

    fn fill(&mut self, mut bytes: &mut [u8], watch: &mut Watch) -> Result<(), Fault> {
        while !bytes.is_empty() {
            let count = self.transfer(watch, |socket| socket.read(bytes))?;
            bytes = &mut bytes[count..];
        }
        Ok(())
    }

    /// Waits until some bytes have moved.
    fn transfer(
        &mut self,
        watch: &mut Watch,
        mut attempt: impl FnMut(&mut UnixStream) -> io::Result<usize>,
    ) -> Result<usize, Fault> {
        loop {
            watch.check()?;
            if self.measured.elapsed() >= TICK {
                self.measure(watch)?;
            }
            match attempt(&mut self.socket) {
                Ok(count @ 1..) => return Ok(count),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                // The socket closes a moment before the worker's status is known.
                _ => std::thread::sleep(TICK / 20),
            }
            if let Some(status) = self.child.try_wait().map_err(Fault::machine)? {
                return Err(Fault::Raised(format!("its worker died ({status})")));
            }
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
