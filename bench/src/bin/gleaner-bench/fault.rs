//! Faults, and the seeded schedule that says when each hits whom.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::scenario::Case;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    #[serde(rename = "do")]
    pub(crate) action: Action,
    #[serde(default)]
    pub(crate) agent: Target,
    /// Which query of the run it hits, from 1.
    #[serde(default = "first")]
    pub(crate) query: usize,
    /// How far into that query, as a share of its undisturbed time.
    #[serde(default)]
    pub(crate) at: f64,
    /// Seconds until it happens again.
    pub(crate) every: Option<f64>,
    /// Seconds until the agent returns.
    pub(crate) lasts: Option<f64>,
}

fn first() -> usize {
    1
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Action {
    Kill,
    Freeze,
    /// To this share of its speed.
    Slow(f64),
    /// Undoes whatever was done to the agent or its link.
    Return,
    /// A new agent, as fast as the one named.
    Join,
    JoinWithoutMount,
    /// A kill and a join.
    Replace,
    /// This share of packets is dropped; 1 is a partition.
    Loss(f64),
    /// Bytes a second, both ways together.
    Bandwidth(f64),
    FillDisk,
    ChangeFile,
    RestartCoordinator,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Target {
    /// Drawn from the seed, each time.
    #[default]
    Any,
    All,
    #[serde(untagged)]
    One(usize),
}

impl Fault {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.query > 0 && (0.0..=1.0).contains(&self.at), "`query` is from 1, and `at` from 0 to 1");
        let mut spans = self.every.iter().chain(&self.lasts);
        ensure!(spans.all(|span| (0.01..1e6).contains(span)), "`every` and `lasts` are from 0.01 to 1e6 seconds");
        match self.action {
            Action::Slow(share) | Action::Loss(share) => {
                ensure!(share > 0.0 && share <= 1.0, "a share is from 0 to 1")
            }
            Action::Bandwidth(rate) => {
                ensure!(rate >= 1e3, "the least bandwidth is 1,000 bytes a second")
            }
            _ => {}
        }
        Ok(())
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Kill => write!(f, "killed"),
            Self::Freeze => write!(f, "frozen"),
            Self::Slow(share) => write!(f, "slowed to {:.0}%", share * 100.0),
            Self::Return => write!(f, "returned"),
            Self::Join => write!(f, "joined"),
            Self::JoinWithoutMount => write!(f, "joined without the mount"),
            Self::Replace => write!(f, "replaced"),
            Self::Loss(1.0) => write!(f, "cut off"),
            Self::Loss(share) => write!(f, "losing {:.0}% of packets", share * 100.0),
            Self::Bandwidth(rate) => write!(f, "limited to {:.0} kB/s", rate / 1e3),
            Self::FillDisk => write!(f, "out of disk"),
            Self::ChangeFile => write!(f, "had a file changed"),
            Self::RestartCoordinator => write!(f, "restarted"),
        }
    }
}

/// One fault hitting one place in the pool.
#[derive(Clone, Copy)]
pub(crate) struct Blow {
    /// Its index in the case.
    pub(crate) fault: usize,
    pub(crate) action: Action,
    pub(crate) place: usize,
}

pub(crate) struct Schedule<'a> {
    case: &'a Case,
    random: fastrand::Rng,
    /// Each fault that is to happen, with the place if it is the return after one.
    pending: Vec<(Instant, usize, Option<usize>)>,
}

impl<'a> Schedule<'a> {
    pub(crate) fn new(case: &'a Case, run: usize) -> Self {
        Self { case, random: fastrand::Rng::with_seed(case.seed.wrapping_add(run as u64)), pending: Vec::new() }
    }

    /// Query `number` begins at `now`, and takes `undisturbed` when left alone.
    pub(crate) fn arm(&mut self, number: usize, undisturbed: Duration, now: Instant) {
        let faults = self.case.faults.iter().enumerate().filter(|(_, fault)| fault.query == number);
        self.pending.extend(faults.map(|(index, fault)| (now + undisturbed.mul_f64(fault.at), index, None)));
    }

    /// When to wake: for the next fault, or else at `latest`.
    pub(crate) fn next(&self, latest: Instant) -> Instant {
        self.pending.iter().map(|&(due, ..)| due).fold(latest, Instant::min)
    }

    pub(crate) fn due(&mut self, now: Instant) -> Vec<Blow> {
        let mut due: Vec<_> = self.pending.extract_if(.., |(due, ..)| *due <= now).collect();
        due.sort();
        let mut blows = Vec::new();
        for (time, index, returning) in due {
            if let Some(place) = returning {
                blows.push(Blow { fault: index, action: Action::Return, place });
                continue;
            }
            let (fault, agents) = (&self.case.faults[index], self.case.agents.len());
            let places = match fault.agent {
                Target::Any => vec![self.random.usize(..agents)],
                Target::All => (0..agents).collect(),
                Target::One(place) => vec![place],
            };
            let after = |seconds| time + Duration::from_secs_f64(seconds);
            for place in places {
                blows.push(Blow { fault: index, action: fault.action, place });
                self.pending.extend(fault.lasts.map(|lasts| (after(lasts), index, Some(place))));
            }
            self.pending.extend(fault.every.map(|every| (after(every), index, None)));
        }
        blows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_replays_its_victims_and_each_returns() {
        let transcript = |seed: u64| {
            let faults = "faults = [{ do = 'freeze', at = 0.5, every = 2, lasts = 1 }]";
            let case: Case = toml::from_str(&format!("seed = {seed}\nagents = [1, 1, 1, 1]\n{faults}")).unwrap();
            let (mut schedule, began) = (Schedule::new(&case, 0), Instant::now());
            schedule.arm(1, Duration::from_secs(2), began);
            assert!(schedule.due(began).is_empty());
            let blows = (1..=20).flat_map(|second| schedule.due(began + Duration::from_secs(second)));
            blows.map(|blow| (blow.action.to_string(), blow.place)).collect::<Vec<_>>()
        };
        assert_eq!(transcript(1).len(), 20);
        assert!(transcript(1).chunks(2).all(|pair| pair[0].0 == "frozen" && pair[1] == ("returned".into(), pair[0].1)));
        assert_eq!(transcript(1), transcript(1));
        assert_ne!(transcript(1), transcript(2));
    }
}
