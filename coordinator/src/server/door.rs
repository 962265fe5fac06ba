//! Limits on those who are not yet known. A whole room may enrol at once from behind one address.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use quinn::Incoming;

const MOST_CONNECTIONS: usize = 16_384;
const MOST_STRANGERS: usize = 4096;
/// A machine dials each of the coordinator's addresses, so it may count several times.
const MOST_STRANGERS_OF_AN_ADDRESS: usize = 1024;
/// Beyond this, a stranger must first show that it can be reached at its address.
const MOST_UNPROVEN: usize = 64;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_ENROLMENTS: u32 = 1000;
const MOST_GUESSES: u32 = 20;

/// Held by a connection for as long as it has no valid identity.
pub(super) type Stranger = Arc<IpAddr>;

#[derive(Default)]
pub(super) struct Door(Vec<Weak<IpAddr>>);

impl Door {
    pub(super) fn answer(&mut self, incoming: Incoming, connections: usize) -> Option<(Incoming, Stranger)> {
        self.0.retain(|stranger| stranger.strong_count() > 0);
        if self.0.len() >= MOST_UNPROVEN && !incoming.remote_address_validated() {
            _ = incoming.retry();
            return None;
        }
        let Some(stranger) = self.enter(incoming.remote_address().ip(), connections) else {
            incoming.refuse();
            return None;
        };
        Some((incoming, stranger))
    }

    fn enter(&mut self, from: IpAddr, connections: usize) -> Option<Stranger> {
        let alike = self.0.iter().filter_map(Weak::upgrade).filter(|other| **other == from).count();
        let fits =
            connections < MOST_CONNECTIONS && self.0.len() < MOST_STRANGERS && alike < MOST_STRANGERS_OF_AN_ADDRESS;
        fits.then(|| Arc::new(from)).inspect(|stranger| self.0.push(Arc::downgrade(stranger)))
    }
}

/// What each address has tried this minute.
pub(super) struct Attempts {
    since: Instant,
    by_address: HashMap<IpAddr, Tally>,
}

/// An expired or revoked token is no guess, so machines left with one shut nobody out.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) enrolments: u32,
    pub(super) guesses: u32,
}

impl Attempts {
    pub(super) fn new(now: Instant) -> Self {
        Self { since: now, by_address: HashMap::new() }
    }

    /// `None` if the address must wait.
    pub(super) fn of(&mut self, address: IpAddr, now: Instant) -> Option<&mut Tally> {
        if now - self.since >= WINDOW {
            *self = Self::new(now);
        }
        Some(self.by_address.entry(address).or_default())
            .filter(|tally| tally.enrolments < MOST_ENROLMENTS && tally.guesses < MOST_GUESSES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        [127, 0, 0, last].into()
    }

    #[test]
    fn one_address_cannot_take_every_place() {
        let mut door = Door::default();
        let mut crowd = |from| (0..2000).filter_map(|_| door.enter(address(from), 0)).collect::<Vec<_>>();
        let crowds = [1, 2, 3, 4, 5].map(&mut crowd);
        assert_eq!(crowds.each_ref().map(Vec::len), [1024, 1024, 1024, 1024, 0]);
        assert!(Door::default().enter(address(1), 16_384).is_none());
    }

    #[test]
    fn an_address_waits_out_the_minute_and_others_do_not() {
        let now = Instant::now();
        let mut attempts = Attempts::new(now);
        let admitted = (0..2000).filter_map(|_| attempts.of(address(1), now).map(|tally| tally.enrolments += 1));
        assert_eq!(admitted.count(), 1000);
        assert!(attempts.of(address(2), now).is_some());
        assert!(attempts.of(address(1), now + Duration::from_secs(59)).is_none());
        assert!(attempts.of(address(1), now + Duration::from_secs(60)).is_some());
    }
}
