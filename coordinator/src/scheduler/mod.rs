//! Decides which agent runs which unit, and which attempt counts.
//!
//! A state machine with no I/O and no clock: [`Scheduler::handle`] takes an event and the time,
//! and [`Scheduler::poll_command`] gives what follows. Within it, times are seconds as `f64`.
//!
//! `allocate` cuts a stage into columns and regions. `dispatch` hands regions out as units, which
//! `size` cuts against each column's `horizon`. `rescue` frees work that is held by slow or silent agents, and
//! `settle` ends attempts and stages. `rates` learns from what finishes, and `pace` does so for a
//! speciality. `screen` and `purse` say who may take part, and `locality` who has the files.
//!
//! Every uncommitted atom is in exactly one region or in exactly one attempt that is not *spare*.
//! A spare attempt races whoever has its atoms, and is cancelled as soon as any of them commits.

mod agent;
mod allocate;
mod attempt;
mod audit;
mod axis;
mod column;
mod dispatch;
mod fairness;
mod horizon;
mod interface;
mod link;
mod locality;
mod pace;
mod place;
mod purse;
mod rates;
mod recall;
mod rescue;
mod screen;
mod settle;
#[cfg(test)]
mod simulator;
mod size;
mod stage;
mod trial;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use gleaner_protocol::{AgentId, AttemptId, Rate, StageId};

use self::{agent::Agent, fairness::Fairness, link::Link, rates::Bias, stage::Stage};
pub use self::{agent::thread_price, interface::*, recall::Rates};

/// How soon the pool is reviewed again while a thread has nothing to do.
const IDLE_TICK: Duration = Duration::from_millis(5);
/// The same, while all are busy and each finished unit brings a review anyway.
const BUSY_TICK: Duration = Duration::from_millis(50);
/// A review takes time in proportion to the pool, so a large pool gets one only after an attempt
/// has ended for every so many agents.
const AGENTS_PER_ENDING: usize = 16;

pub struct Scheduler {
    policy: Policy,
    now: f64,
    agents: BTreeMap<AgentId, Agent>,
    stages: BTreeMap<StageId, Stage>,
    /// Where each attempt that has not ended is kept.
    holders: BTreeMap<AttemptId, AgentId>,
    fairness: Fairness,
    link: Link,
    bias: Bias,
    /// By name, of agents that are not here.
    recalled: BTreeMap<String, Rates>,
    commands: VecDeque<Command>,
    next_attempt: u64,
    endings_since_review: usize,
    deadline: Option<Duration>,
}

impl Scheduler {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            now: 0.0,
            agents: BTreeMap::new(),
            stages: BTreeMap::new(),
            holders: BTreeMap::new(),
            fairness: Fairness::default(),
            link: Link::new(policy.link_bytes_per_second),
            bias: Bias::default(),
            recalled: BTreeMap::new(),
            commands: VecDeque::new(),
            next_attempt: 0,
            endings_since_review: 0,
            deadline: None,
        }
    }

    /// Events about agents, stages and attempts that it does not know are ignored.
    pub fn handle(&mut self, now: Duration, event: Event) {
        self.now = self.now.max(now.as_secs_f64());
        let review = match event {
            Event::AgentJoined(id, profile) => {
                let mut agent = Agent::new(id, profile, self.now);
                self.recall(&mut agent);
                self.agents.entry(id).or_insert(agent);
                true
            }
            Event::AgentLeft { agent, orderly } => {
                self.lose_agent(agent, orderly);
                true
            }
            Event::Heartbeat(agent) => self.hear(agent),
            Event::StageSubmitted { stage, client, shape, reads, may_stop_early } => {
                if !self.stages.contains_key(&stage) {
                    self.fairness.admit(stage, client);
                    self.stages
                        .insert(stage, Stage { may_stop_early, ..Stage::new(*shape, reads, &self.bias, self.now) });
                }
                true
            }
            Event::StageWithdrawn(stage) => {
                self.close(stage, None);
                true
            }
            Event::Started(attempt) => self.start(attempt),
            Event::Finished { attempt, usage, output } => {
                let Some(&agent) = self.holders.get(&attempt) else { return };
                self.finish(attempt, &usage, output);
                self.hear(agent) || self.refill(agent)
            }
            Event::Failed(attempt, failure) => {
                let Some(&agent) = self.holders.get(&attempt) else { return };
                self.fail(attempt, failure);
                self.hear(agent);
                true
            }
            Event::Tick => true,
        };
        if review {
            self.review(now);
        }
    }

    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// When it wants [`Event::Tick`]. `None` while only another event can change anything.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadline.filter(|_| !self.stages.is_empty())
    }

    pub fn agents(&self) -> Vec<AgentView> {
        let view = |(&id, agent): (&AgentId, &Agent)| AgentView {
            id,
            rate: Rate(agent.speed.overall() / self.bias.overall()),
            attempts: agent.attempts.len() as u32,
            stall: agent.stall(self.now),
        };
        self.agents.iter().map(view).collect()
    }

    /// The committed share of a stage that is still running, from 0 to 1.
    pub fn progress(&self, stage: StageId) -> Option<f64> {
        self.stages.get(&stage).map(|stage| stage.committed.min(1.0))
    }

    /// Notes a sign of life, and says whether it was the first after a silence.
    fn hear(&mut self, agent: AgentId) -> bool {
        self.agents.get_mut(&agent).is_some_and(|agent| agent.hear(self.now))
    }

    fn start(&mut self, attempt: AttemptId) -> bool {
        let Some(agent) = self.holders.get(&attempt).and_then(|agent| self.agents.get_mut(agent)) else { return false };
        agent.confirm_start(attempt, self.now);
        agent.hear(self.now)
    }

    /// Gives one agent more work, unless it is time to review them all: then it says so.
    fn refill(&mut self, id: AgentId) -> bool {
        self.endings_since_review += 1;
        let budgeted = self.stages.values().any(|stage| stage.purse.is_some());
        if budgeted || self.endings_since_review * AGENTS_PER_ENDING >= self.agents.len() {
            return true;
        }
        self.forecast(id);
        while self.feed(id) {}
        false
    }

    fn forecast(&mut self, id: AgentId) {
        if let Some(agent) = self.agents.get_mut(&id) {
            agent.forecast(self.now, &self.stages);
        }
    }

    fn review(&mut self, now: Duration) {
        self.endings_since_review = 0;
        self.screen();
        for agent in self.agents.values_mut() {
            agent.forecast(self.now, &self.stages);
        }
        self.deadline = None;
        if self.stages.is_empty() {
            return;
        }
        self.allocate_waiting();
        self.enforce_budgets();
        self.feed_all();
        self.rescue();
        self.give_trials();
        let has_use = |agent: &&Agent| self.stages.values().any(|stage| stage.wants(agent));
        let useful = || self.agents.values().filter(has_use);
        let idle = useful().any(|agent| !agent.stalled && agent.has_free_thread());
        if useful().any(|agent| !agent.silent) {
            self.deadline = Some(now + if idle { IDLE_TICK } else { BUSY_TICK });
        }
        if let Some(audit) = self.next_audit().map(|wait| now + wait) {
            self.deadline = Some(self.deadline.map_or(audit, |deadline| deadline.min(audit)));
        }
    }
}
