//! What the scheduler knows of an agent: its queue, its health and when it will be free.

use std::collections::BTreeMap;

use gleaner_protocol::{Ability, AgentId, AgentProfile, AttemptId, ByteCount, HEARTBEAT, StageId};

use super::{
    Needs, WorkKind,
    attempt::{Attempt, Outlook},
    rates::Speed,
    stage::Stage,
};

const SILENCE_SECONDS: f64 = 4.0 * HEARTBEAT.as_secs_f64();

pub(super) struct Agent {
    pub(super) id: AgentId,
    pub(super) name: String,
    pub(super) threads: u32,
    pub(super) memory: ByteCount,
    abilities: Vec<Ability>,
    /// For a second of one thread.
    pub(super) price: f64,
    pub(super) speed: Speed,
    /// Its rate at each speciality, over the first guess.
    pub(super) skills: BTreeMap<String, f64>,
    /// In the order sent.
    pub(super) attempts: Vec<Attempt>,
    /// Since when it has owed a message: heartbeats for its attempts, or one for a cancellation.
    awaited_since: Option<f64>,
    /// It missed heartbeats or was outrun, and has said nothing since.
    pub(super) silent: bool,
    /// It gets no work until then, because it could not reach the spool.
    pub(super) resting_until: f64,
    pub(super) stalled: bool,
    /// It answers, and its late attempts may all be loading what their speciality needs.
    pub(super) loading: bool,
    /// When a further attempt would get a thread.
    pub(super) next_free: f64,
    /// When its threads run out of work, on average.
    pub(super) mean_free: f64,
    /// Scratch for `forecast`: when each busy thread comes free.
    thread_ends: Vec<f64>,
}

impl Agent {
    pub(super) fn new(id: AgentId, profile: AgentProfile, now: f64) -> Self {
        Self {
            id,
            price: thread_price(&profile),
            name: profile.name,
            threads: profile.threads.max(1),
            memory: profile.memory,
            abilities: profile.offer.abilities,
            speed: Speed::new(profile.rate, now),
            skills: BTreeMap::new(),
            attempts: Vec::new(),
            awaited_since: None,
            silent: false,
            resting_until: 0.0,
            stalled: false,
            loading: false,
            next_free: now,
            mean_free: now,
            thread_ends: Vec::new(),
        }
    }

    pub(super) fn meets(&self, needs: &Needs) -> bool {
        needs.admits(&self.abilities, self.memory)
    }

    pub(super) fn has(&self, ability: &Ability) -> bool {
        self.abilities.contains(ability)
    }

    pub(super) fn thread_rate(&self, kind: WorkKind) -> f64 {
        self.speed.rate(kind) / f64::from(self.threads)
    }

    pub(super) fn has_free_thread(&self) -> bool {
        self.attempts.len() < self.threads as usize
    }

    /// A short queue hides the round trip between one unit and the next.
    pub(super) fn has_room(&self) -> bool {
        !self.stalled && self.attempts.len() < self.threads as usize + self.threads.div_ceil(4) as usize
    }

    /// Whether it could take rows of the column without racing itself.
    pub(super) fn can_work_in(&self, stage: StageId, column: usize) -> bool {
        !self.stalled && !self.attempts.iter().any(|held| held.spare && held.stage == stage && held.column == column)
    }

    /// Why it is stalled. Loading is not lateness.
    pub(super) fn stall(&self, now: f64) -> Option<&'static str> {
        (self.stalled && !self.loading).then_some(match self.silent {
            true => "it is not answering",
            false if now < self.resting_until => "it cannot reach the spool",
            false => "its units are late",
        })
    }

    /// Says whether it had been silent.
    pub(super) fn hear(&mut self, now: f64) -> bool {
        self.awaited_since = (!self.attempts.is_empty()).then_some(now);
        std::mem::take(&mut self.silent)
    }

    pub(super) fn confirm_start(&mut self, id: AttemptId, now: f64) {
        if let Some(attempt) = self.attempts.iter_mut().find(|attempt| attempt.id == id) {
            attempt.started.get_or_insert(now);
            attempt.confirmed = true;
        }
    }

    pub(super) fn push(&mut self, attempt: Attempt, now: f64) {
        self.awaited_since.get_or_insert(now);
        self.attempts.push(attempt);
        self.fill_threads(now);
    }

    pub(super) fn remove(&mut self, id: AttemptId, now: f64) -> Option<Attempt> {
        let attempt = self.attempts.remove(self.attempts.iter().position(|attempt| attempt.id == id)?);
        self.fill_threads(now);
        Some(attempt)
    }

    fn fill_threads(&mut self, now: f64) {
        for attempt in self.attempts.iter_mut().take(self.threads as usize) {
            attempt.started.get_or_insert(now);
        }
    }

    /// Brings its health, its attempts' outlooks and its free times up to date.
    pub(super) fn forecast(&mut self, now: f64, stages: &BTreeMap<StageId, Stage>) {
        self.silent |= self.awaited_since.is_some_and(|since| now - since > SILENCE_SECONDS);
        let threads = self.threads as usize;
        let mut ends = std::mem::take(&mut self.thread_ends);
        ends.clear();
        let (mut late, mut loading) = (0, 0);
        for position in 0..self.attempts.len() {
            let attempt = &self.attempts[position];
            let Some(stage) = stages.get(&attempt.stage) else { continue };
            let thread_free = if ends.len() < threads { now } else { ends.swap_remove(earliest(&ends)) };
            let outlook = match attempt.started {
                _ if self.silent => Outlook { finish: f64::INFINITY, late: true },
                Some(started) => attempt.outlook(stage, self, started, now),
                None => Outlook { finish: thread_free + attempt.expected_seconds(stage, self), late: false },
            };
            late += usize::from(outlook.late);
            loading += usize::from(outlook.late && attempt.may_load);
            ends.push(outlook.finish);
            self.attempts[position].outlook = outlook;
        }
        // One late attempt among busy threads says more about its unit than about the machine.
        self.stalled = self.silent || late >= threads || now < self.resting_until;
        self.loading = !self.silent && loading > 0 && loading == late;
        self.next_free = if ends.len() < threads { now } else { ends[earliest(&ends)] };
        self.mean_free = now + ends.iter().map(|end| end - now).sum::<f64>() / threads as f64;
        self.thread_ends = ends;
    }
}

/// What a second of one of the agent's threads costs.
pub fn thread_price(profile: &AgentProfile) -> f64 {
    let price = profile.offer.price;
    if price > 0.0 { price.min(1e12) / 3600.0 / f64::from(profile.threads.max(1)) } else { 0.0 }
}

fn earliest(times: &[f64]) -> usize {
    (0..times.len()).min_by(|&a, &b| times[a].total_cmp(&times[b])).unwrap_or(0)
}
