//! A UDP proxy on loopback that stands for one agent's link, and drops or delays packets as told.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::{SocketAddr, UdpSocket},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

/// How soon the threads notice that the proxy is gone.
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub(crate) loss: f64,
    pub(crate) bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub(crate) dropped: u64,
    pub(crate) delayed: u64,
    pub(crate) bytes: u64,
}

struct Link {
    conditions: Conditions,
    traffic: Traffic,
    random: fastrand::Rng,
    busy_until: Instant,
}

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    link: Arc<Mutex<Link>>,
}

impl Proxy {
    pub(crate) fn start(server: SocketAddr, seed: u64) -> Result<Self> {
        let (random, busy_until) = (fastrand::Rng::with_seed(seed), Instant::now());
        let link = Link { conditions: Conditions::default(), traffic: Traffic::default(), random, busy_until };
        let (link, front) = (Arc::new(Mutex::new(link)), bind()?);
        let (address, weak) = (front.local_addr()?, Arc::downgrade(&link));
        // An agent dials from a new port each time, and the server must see that too.
        let mut backs = HashMap::new();
        relay(front.clone(), weak.clone(), move |packet, client| {
            let back = match backs.entry(client) {
                Entry::Occupied(back) => back.into_mut(),
                Entry::Vacant(vacant) => {
                    let (back, front) = (vacant.insert(bind()?), front.clone());
                    relay(back.clone(), weak.clone(), move |packet, _| front.send_to(packet, client));
                    back
                }
            };
            back.send_to(packet, server)
        });
        Ok(Self { address, link })
    }

    pub(crate) fn impose(&self, conditions: Conditions) {
        lock(&self.link).conditions = conditions;
    }

    pub(crate) fn traffic(&self) -> Traffic {
        lock(&self.link).traffic
    }
}

impl Link {
    /// How long a packet takes to cross, unless it is dropped.
    fn admit(&mut self, bytes: usize) -> Option<Duration> {
        if self.random.f64() < self.conditions.loss {
            self.traffic.dropped += 1;
            return None;
        }
        self.traffic.bytes += bytes as u64;
        let Some(rate) = self.conditions.bytes_per_second else {
            return Some(Duration::ZERO);
        };
        let now = Instant::now();
        self.traffic.delayed += 1;
        self.busy_until = self.busy_until.max(now) + Duration::from_secs_f64(bytes as f64 / rate);
        Some(self.busy_until - now)
    }
}

fn lock(link: &Mutex<Link>) -> MutexGuard<'_, Link> {
    link.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bind() -> std::io::Result<Arc<UdpSocket>> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(POLL))?;
    Ok(Arc::new(socket))
}

/// Passes on what `socket` receives. Its buffer is the link's queue, and overflows as a router's does.
fn relay(
    socket: Arc<UdpSocket>,
    link: Weak<Mutex<Link>>,
    mut send: impl FnMut(&[u8], SocketAddr) -> std::io::Result<usize> + Send + 'static,
) {
    thread::spawn(move || {
        let mut packet = vec![0; 1 << 16];
        while link.strong_count() > 0 {
            let Ok((length, from)) = socket.recv_from(&mut packet) else {
                continue;
            };
            if let Some(delay) = link.upgrade().and_then(|link| lock(&link).admit(length)) {
                thread::sleep(delay);
                _ = send(&packet[..length], from);
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_are_carried_dropped_and_delayed_as_told() {
        let (server, client) = (bind().unwrap(), bind().unwrap());
        for socket in [&server, &client] {
            socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        }
        let proxy = Proxy::start(server.local_addr().unwrap(), 1).unwrap();
        let echo = |mark: u8| {
            let mut packet = [mark; 1000];
            client.send_to(&packet, proxy.address).unwrap();
            let (_, from) = server.recv_from(&mut packet).unwrap();
            server.send_to(&packet, from).unwrap();
            client.recv(&mut packet).unwrap();
            assert_eq!(packet, [mark; 1000]);
        };
        echo(1);

        proxy.impose(Conditions { loss: 1.0, bytes_per_second: None });
        client.send_to(&[2; 1000], proxy.address).unwrap();
        gleaner_bench::lab::wait_for("the drop", || Ok((proxy.traffic().dropped == 1).then_some(()))).unwrap();

        proxy.impose(Conditions { loss: 0.0, bytes_per_second: Some(20_000.0) });
        let began = Instant::now();
        echo(3);
        assert!(began.elapsed() >= Duration::from_millis(100));
        assert_eq!((proxy.traffic().bytes, proxy.traffic().delayed), (4000, 2));
    }

    #[test]
    fn the_share_dropped_is_the_share_asked_for() {
        let proxy = Proxy::start(bind().unwrap().local_addr().unwrap(), 1).unwrap();
        proxy.impose(Conditions { loss: 0.2, bytes_per_second: None });
        let dropped = (0..10_000).filter(|_| lock(&proxy.link).admit(1).is_none()).count();
        assert!((1800..2200).contains(&dropped), "{dropped}");
    }
}
