//! Strikes the blows, and afterwards shows that they hit.

use std::{collections::HashMap, time::Instant};

use anyhow::Result;
use gleaner_protocol::Outcome;

use crate::{
    engine::Engine,
    fault::{Action, Blow, Schedule},
    outside::proxy::Traffic,
    results::{Asked, Ending, Evidence},
    scenario::Case,
};

/// CPU time is counted in ticks, and a quota is enforced in slices.
const SLACK_SECONDS: f64 = 0.035;
/// A packet is counted as it sets out.
const SLACK_BYTES: f64 = 65_536.0;

#[derive(Clone, Copy, Default)]
struct Meter {
    cores: f64,
    cpu_seconds: f64,
    traffic: Traffic,
}

/// Every host's meters at one time.
struct Reading {
    seconds: f64,
    meters: HashMap<String, Meter>,
}

pub(crate) struct Witness {
    pub(crate) began: Instant,
    first: Reading,
    blows: Vec<(Blow, String, Reading)>,
}

impl Reading {
    fn take(engine: &mut dyn Engine, began: Instant) -> Self {
        let meters = engine.hosts().iter().map(|host| {
            let traffic = host.proxy.as_ref().map(|proxy| proxy.traffic()).unwrap_or_default();
            (host.name.clone(), Meter { cores: host.cores, cpu_seconds: host.cpu_seconds(), traffic })
        });
        Self { meters: meters.collect(), seconds: began.elapsed().as_secs_f64() }
    }

    fn of(&self, host: &str) -> Meter {
        self.meters.get(host).copied().unwrap_or_default()
    }
}

impl Witness {
    pub(crate) fn new(engine: &mut dyn Engine) -> Self {
        Self { first: Reading::take(engine, Instant::now()), began: Instant::now(), blows: Vec::new() }
    }

    pub(crate) fn strike_due(&mut self, engine: &mut dyn Engine, schedule: &mut Schedule) -> Result<()> {
        for blow in schedule.due(Instant::now()) {
            let seconds = self.began.elapsed().as_secs_f64();
            let host = engine.inject(blow.action, blow.place)?;
            self.blows.push((blow, host, Reading { seconds, ..Reading::take(engine, self.began) }));
        }
        Ok(())
    }

    /// The CPU seconds that each host has used.
    pub(crate) fn cpu_seconds(&self, engine: &mut dyn Engine) -> Vec<f64> {
        engine.hosts().iter().map(|host| host.cpu_seconds() - self.first.of(&host.name).cpu_seconds).collect()
    }

    pub(crate) fn testify(&self, engine: &mut dyn Engine, asked: &[Asked]) -> Vec<Evidence> {
        let last = Reading::take(engine, self.began);
        let evidence = self.blows.iter().enumerate().map(|(index, (blow, host, from))| {
            let next = self.blows[index + 1..].iter().find(|(_, other, _)| other == host);
            let (hit, seen) = self.judge(blow.action, host, from, next.map_or(&last, |(.., next)| next), asked);
            let (action, returned) = (blow.action.to_string(), blow.action == Action::Return);
            Evidence { fault: blow.fault, returned, seconds: from.seconds, host: host.clone(), action, hit, seen }
        });
        evidence.collect()
    }

    /// Whether the action had its effect on `host` between two readings, and what was seen.
    fn judge(&self, action: Action, host: &str, from: &Reading, to: &Reading, asked: &[Asked]) -> (bool, String) {
        let (before, after, span) = (from.of(host), to.of(host), to.seconds - from.seconds);
        let worked = before.cpu_seconds - self.first.of(host).cpu_seconds;
        let used = (after.cpu_seconds - before.cpu_seconds).max(0.0);
        // Its attempts that ended after the blow. The two clocks agree only to within the slack.
        let attempts = || {
            let own = asked.iter().flat_map(Asked::attempts).filter(|(_, attempt)| attempt.agent == host);
            own.filter(|(began, attempt)| began + attempt.end >= from.seconds - SLACK_SECONDS)
        };
        let count = |outcome| attempts().filter(|(_, attempt)| attempt.outcome == outcome).count();
        let held_to = |share: f64| used <= 1.1 * share * before.cores * span + SLACK_SECONDS;
        let cpu = format!("it had used {worked:.2} s of CPU, and used {used:.2} s in the next {span:.2} s");
        match action {
            // A rival, or a query with no answer, gives no report.
            Action::Kill | Action::Freeze | Action::Replace if asked.iter().all(|query| query.report.is_none()) => {
                (worked > 0.0 && held_to(0.0), cpu)
            }
            Action::Kill | Action::Freeze | Action::Replace => {
                // An agent that returns in time commits what it held.
                let outlasted = |end: f64| end >= to.seconds - SLACK_SECONDS;
                let caught = attempts().filter(|(began, attempt)| {
                    let waited = attempt.start.is_some_and(|start| began + start <= from.seconds + SLACK_SECONDS)
                        && outlasted(began + attempt.end);
                    attempt.outcome != Outcome::Committed || waited
                });
                let caught = caught.count();
                (caught > 0 && held_to(0.0), format!("{cpu}; attempts lost or held up: {caught}"))
            }
            Action::Slow(share) => (worked + used > 0.0 && held_to(share), cpu),
            Action::Return | Action::Join => {
                let committed = count(Outcome::Committed);
                (committed > 0, format!("attempts committed afterwards: {committed}"))
            }
            Action::JoinWithoutMount => {
                let committed = attempts().map(|(_, attempt)| attempt).filter(|a| a.outcome == Outcome::Committed);
                let relayed = committed.filter(|a| a.file_bytes.0 > 0 && a.moved_bytes >= a.file_bytes).count();
                (relayed > 0, format!("attempts committed on relayed bytes: {relayed}"))
            }
            Action::Loss(_) => {
                let dropped = after.traffic.dropped - before.traffic.dropped;
                (dropped > 0, format!("packets dropped: {dropped}"))
            }
            Action::Bandwidth(rate) => {
                let (delayed, bytes) =
                    (after.traffic.delayed - before.traffic.delayed, after.traffic.bytes - before.traffic.bytes);
                let hit = delayed > 0 && bytes as f64 <= rate * span + SLACK_BYTES;
                (hit, format!("its link carried {bytes} bytes in {span:.2} s; packets delayed: {delayed}"))
            }
            Action::FillDisk | Action::ChangeFile | Action::RestartCoordinator => {
                match asked.last().map(|query| &query.ending) {
                    Some(Ending::Failed(why)) => (true, format!("the query failed: {why}")),
                    _ => (false, "the query did not fail".into()),
                }
            }
        }
    }
}

/// A fault that repeats, or hits every agent, must be seen to hit at least once, and so must its end.
pub(crate) fn unproven(case: &Case, evidence: &[Evidence]) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, fault) in case.faults.iter().enumerate() {
        for action in [fault.action].into_iter().chain(fault.lasts.map(|_| Action::Return)) {
            let own = |blow: &&Evidence| blow.fault == index && blow.returned == (action == Action::Return);
            if !evidence.iter().filter(own).any(|blow| blow.hit) {
                let seen = evidence.iter().find(own).map_or("the run ended first", |blow| &blow.seen);
                problems.push(format!("no proof of \"{action}\": {seen}"));
            }
        }
    }
    problems
}
