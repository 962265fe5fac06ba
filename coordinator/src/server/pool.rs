//! Carries events to the scheduler and its commands to the agents, and keeps what they commit.

mod attempt;
mod draft;
mod holdings;
mod recent;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use gleaner_protocol::{
    Ability, AgentId, AgentProfile, AgentStatus, AttemptId, ByteCount, ClientId, FileVersion, FromAgent, Origin,
    Outcome, StageId, StageReport, StageSpec, ToAgent, Unit, Usage,
};
use gleaner_shared_fs::spool::{Object, Spool};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

pub(super) use self::draft::Draft;
use self::{attempt::Attempt, holdings::Holdings, recent::Recent};
use super::exporters::{Exporter, Questions};
use crate::{
    planner::{Spooled, Stage},
    scheduler::{Command, Event, Policy, Preview, Rates, Scheduler, Shape, thread_price},
};

pub(super) struct Pool {
    pub(super) spool: Arc<Spool>,
    pub(super) questions: Questions,
    recent: Recent,
    epoch: Instant,
    stage_ids: AtomicU64,
    state: Mutex<State>,
    outputs: Mutex<HashMap<StageId, Weak<Spooled>>>,
    deadline_moved: Notify,
}

struct State {
    scheduler: Scheduler,
    next_agent: u64,
    agents: BTreeMap<AgentId, Agent>,
    stages: HashMap<StageId, Running>,
    attempts: HashMap<AttemptId, Attempt>,
    holdings: Holdings,
    /// When the clock will next be looked at.
    alarm: Option<Duration>,
}

struct Agent {
    profile: AgentProfile,
    orders: mpsc::UnboundedSender<ToAgent>,
    /// The stages that it has been sent.
    stages: HashSet<StageId>,
    relayed: ByteCount,
}

struct Running {
    stage: Arc<Stage>,
    spec: StageSpec,
    draft: Arc<Draft>,
    files: OnceCell<HashSet<FileVersion>>,
    rows: u64,
    finished: Finished,
    waiter: oneshot::Sender<Result<Finished, String>>,
}

/// Of the attempts that were committed.
#[derive(Default)]
pub(super) struct Finished {
    pub(super) objects: Vec<(Unit, Object)>,
    pub(super) usages: Vec<Usage>,
}

impl Pool {
    pub(super) fn new(spool: Arc<Spool>, policy: Policy) -> Self {
        let state = State {
            scheduler: Scheduler::new(policy),
            next_agent: 0,
            agents: BTreeMap::new(),
            stages: HashMap::new(),
            attempts: HashMap::new(),
            holdings: Holdings::default(),
            alarm: None,
        };
        Self {
            spool,
            questions: Questions::default(),
            recent: Recent::default(),
            epoch: Instant::now(),
            stage_ids: AtomicU64::new(1),
            state: Mutex::new(state),
            outputs: Mutex::default(),
            deadline_moved: Notify::new(),
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// Gives the scheduler its ticks, for ever.
    pub(super) async fn keep_time(&self) {
        loop {
            let alarm = {
                let mut state = self.state.lock();
                state.alarm = state.scheduler.next_deadline();
                state.alarm
            };
            let due = tokio::time::sleep_until((self.epoch + alarm.unwrap_or_default()).into());
            tokio::select! {
                () = due, if alarm.is_some() => self.handle(&mut self.state.lock(), Event::Tick),
                () = self.deadline_moved.notified() => {}
            }
        }
    }

    fn handle(&self, state: &mut State, event: Event) {
        let now = self.now();
        state.scheduler.handle(now, event);
        while let Some(command) = state.scheduler.poll_command() {
            match command {
                Command::Run { agent, attempt, stage, unit, origin } => state.run(agent, attempt, stage, unit, origin),
                Command::End { attempt, outcome } => state.end(now, attempt, outcome),
                Command::StageDone(stage) => state.retire(stage, Ok(())),
                Command::StageFailed(stage, why) => state.retire(stage, Err(why)),
            }
        }
        let has_enough = |running: &Running| running.stage.enough_rows.is_some_and(|enough| running.rows >= enough);
        if let Some(stage) = state.stages.values().find(|running| has_enough(running)).map(|running| running.spec.id) {
            return self.withdraw(state, stage);
        }
        if state.scheduler.next_deadline().is_some_and(|deadline| state.alarm.is_none_or(|alarm| deadline < alarm)) {
            self.deadline_moved.notify_one();
        }
    }

    /// The attempts end first, so that they are in the stage's report and its cost.
    fn withdraw(&self, state: &mut State, stage: StageId) {
        let open = state.attempts.iter().filter(|(_, attempt)| attempt.stage == stage).map(|(&id, _)| id);
        for id in open.collect::<Vec<_>>() {
            state.end(self.now(), id, Outcome::Cancelled);
        }
        state.retire(stage, Ok(()));
        self.handle(state, Event::StageWithdrawn(stage));
    }

    pub(super) fn join(&self, profile: AgentProfile) -> (AgentId, mpsc::UnboundedReceiver<ToAgent>) {
        let mut state = self.state.lock();
        state.next_agent += 1;
        let id = AgentId(state.next_agent);
        let (orders, receiver) = mpsc::unbounded_channel();
        state
            .agents
            .insert(id, Agent { profile: profile.clone(), orders, stages: HashSet::new(), relayed: ByteCount(0) });
        self.handle(&mut state, Event::AgentJoined(id, profile));
        (id, receiver)
    }

    pub(super) fn leave(&self, agent: AgentId, orderly: bool) {
        let mut state = self.state.lock();
        state.agents.remove(&agent);
        self.questions.forget(agent);
        self.handle(&mut state, Event::AgentLeft { agent, orderly });
    }

    pub(super) fn hear(&self, agent: AgentId, news: FromAgent) {
        let mut state = self.state.lock();
        let event = match news {
            FromAgent::Started(id) if let Some(attempt) = state.held_by(agent, id) => {
                attempt.started = Some(self.now());
                Event::Started(id)
            }
            FromAgent::Failed(id, failure) if state.held_by(agent, id).is_some() => Event::Failed(id, failure),
            FromAgent::Answer(id, answer) => return self.questions.hear(agent, id, answer),
            FromAgent::Notes(notes) if let Some(member) = state.agents.get_mut(&agent) => {
                member.profile.offer.notes = notes;
                return;
            }
            _ => Event::Heartbeat(agent),
        };
        self.handle(&mut state, event);
    }

    pub(super) fn deliver(&self, agent: AgentId, id: AttemptId, object: Object, usage: Usage) {
        let mut state = self.state.lock();
        let Some(attempt) = state.held_by(agent, id) else { return self.handle(&mut state, Event::Heartbeat(agent)) };
        let output = object.size();
        attempt.started.get_or_insert(self.now().saturating_sub(usage.wall));
        attempt.output = Some((object, usage.clone()));
        self.handle(&mut state, Event::Finished { attempt: id, usage, output });
    }

    /// Whether a stage that the agent is working on reads the file. If so, the ranges count as relayed.
    pub(super) fn admit_relay(&self, agent: AgentId, file: &FileVersion, ranges: &[Range<u64>]) -> bool {
        let State { agents, stages, holdings, .. } = &mut *self.state.lock();
        let Some(agent) = agents.get_mut(&agent) else { return false };
        let reads =
            |running: &Running| running.files.get_or_init(|| running.stage.files().cloned().collect()).contains(file);
        let works_on = agent.stages.iter().filter_map(|id| stages.get(id)).any(reads);
        if works_on {
            holdings.note_relay(&agent.profile.name, file);
            agent.relayed += ranges.iter().map(|range| ByteCount(range.end.saturating_sub(range.start))).sum();
        }
        works_on
    }

    pub(super) fn stage_of(&self, attempt: AttemptId) -> Option<Arc<Stage>> {
        let state = self.state.lock();
        Some(state.stages.get(&state.attempts.get(&attempt)?.stage)?.stage.clone())
    }

    pub(super) fn exporters(&self, export: &str) -> Vec<Exporter> {
        let (state, ability) = (self.state.lock(), Ability::Export(export.to_owned()));
        let able = state.agents.iter().filter(|(_, agent)| agent.profile.offer.abilities.contains(&ability));
        let exporter = |(&agent, Agent { profile, orders, .. }): (&AgentId, &Agent)| Exporter {
            agent,
            name: profile.name.clone(),
            export: export.to_owned(),
            orders: orders.clone(),
        };
        able.map(exporter).collect()
    }

    pub(super) fn next_stage(&self) -> StageId {
        StageId(self.stage_ids.fetch_add(1, Relaxed))
    }

    /// Runs a stage on the agents. Dropping the future withdraws it.
    pub(super) async fn run(
        &self,
        stage: Arc<Stage>,
        spec: StageSpec,
        draft: Arc<Draft>,
        client: ClientId,
    ) -> Result<Finished, String> {
        struct Withdraw<'a>(&'a Pool, StageId);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                if state.stages.contains_key(&self.1) {
                    self.0.withdraw(&mut state, self.1);
                }
            }
        }
        let (id, shape) = (spec.id, Box::new(stage.shape.clone()));
        let may_stop_early = stage.enough_rows.is_some();
        let is_relayed = !self.state.lock().holdings.is_empty();
        let parts = if is_relayed { holdings::parts(&stage, &spec.inputs) } else { Vec::new() };
        let (waiter, finished) = oneshot::channel();
        let _withdraw = Withdraw(self, id);
        {
            let mut state = self.state.lock();
            state.stages.insert(
                id,
                Running { stage, spec, draft, files: OnceCell::new(), rows: 0, finished: Finished::default(), waiter },
            );
            let present = state.agents.iter().map(|(&id, agent)| (id, agent.profile.name.as_str()));
            let reads = state.holdings.reads(parts, present);
            self.handle(&mut state, Event::StageSubmitted { stage: id, client, shape, reads, may_stop_early });
        }
        finished.await.unwrap_or_else(|_| Err("the coordinator is stopping".into()))
    }

    /// Lets units read a stage's output for as long as its query holds it.
    pub(super) fn publish(&self, output: Spooled) -> Arc<Spooled> {
        let output = Arc::new(output);
        let mut outputs = self.outputs.lock();
        outputs.retain(|_, output| output.strong_count() > 0);
        outputs.insert(output.id, Arc::downgrade(&output));
        output
    }

    pub(super) fn output(&self, stage: StageId) -> Option<Arc<Spooled>> {
        self.outputs.lock().get(&stage)?.upgrade()
    }

    pub(super) fn progress(&self, stage: StageId) -> Option<f64> {
        self.state.lock().scheduler.progress(stage)
    }

    /// A stage's report at this moment, with the attempts that have not ended.
    fn so_far(&self, draft: &Draft) -> StageReport {
        let (state, now) = (self.state.lock(), self.now());
        let open = state.stages.get(&draft.id).into_iter().flat_map(|running| {
            let attempts = state.attempts.values().filter(|attempt| attempt.stage == draft.id);
            attempts.map(|attempt| attempt.report(&running.stage, Outcome::Running, now))
        });
        draft.so_far(open, now)
    }

    /// With each agent's name in place of its id.
    pub(super) fn preview(&self, shape: &Shape) -> (Preview, Vec<String>) {
        let state = self.state.lock();
        let preview = state.scheduler.preview(shape);
        let name = |(agent, _): &(AgentId, f64)| state.agents.get(agent).map(|agent| agent.profile.name.clone());
        let names = preview.shares.iter().map(|share| name(share).unwrap_or_default()).collect();
        (preview, names)
    }

    /// What has been learnt of each agent, here or gone, by name.
    pub(super) fn rates(&self) -> BTreeMap<String, Rates> {
        self.state.lock().scheduler.rates()
    }

    /// For agents that join from now on.
    pub(super) fn seed_rates(&self, rates: BTreeMap<String, Rates>) {
        self.state.lock().scheduler.seed_rates(rates);
    }

    pub(super) fn agents(&self) -> Vec<AgentStatus> {
        let state = self.state.lock();
        let status = state.scheduler.agents().into_iter().filter_map(|view| {
            let agent = state.agents.get(&view.id)?;
            let AgentProfile { name, threads, memory, offer, .. } = agent.profile.clone();
            Some(AgentStatus {
                name,
                threads,
                memory,
                rate: view.rate,
                attempts: view.attempts,
                stalled: view.stall.is_some(),
                reason: view.stall.map(str::to_owned),
                relayed: agent.relayed,
                offer,
            })
        });
        status.collect()
    }
}

impl State {
    fn held_by(&mut self, agent: AgentId, attempt: AttemptId) -> Option<&mut Attempt> {
        self.attempts.get_mut(&attempt).filter(|attempt| attempt.agent == agent)
    }

    fn run(&mut self, id: AgentId, attempt: AttemptId, stage: StageId, unit: Unit, origin: Origin) {
        let (Some(agent), Some(running)) = (self.agents.get_mut(&id), self.stages.get(&stage)) else { return };
        tracing::debug!(%stage, %unit, %attempt, agent = agent.profile.name, ?origin, "handed out");
        // A send fails only when the agent is leaving, which the scheduler is about to hear.
        if agent.stages.insert(stage) {
            _ = agent.orders.send(ToAgent::Stage(running.spec.clone()));
        }
        _ = agent.orders.send(ToAgent::Run { attempt, stage, unit: running.stage.unit(unit.clone()) });
        let (agent_name, price) = (agent.profile.name.clone(), thread_price(&agent.profile));
        self.attempts.insert(
            attempt,
            Attempt { agent: id, agent_name, price, stage, unit, origin, started: None, output: None },
        );
    }

    fn end(&mut self, now: Duration, id: AttemptId, outcome: Outcome) {
        let Some(attempt) = self.attempts.remove(&id) else { return };
        if let Some(agent) = self.agents.get(&attempt.agent).filter(|_| outcome == Outcome::Cancelled) {
            _ = agent.orders.send(ToAgent::Cancel(id));
        }
        let Some(running) = self.stages.get_mut(&attempt.stage) else { return };
        running.draft.add(attempt.report(&running.stage, outcome, now));
        if let Some((object, usage)) = attempt.output.filter(|_| outcome == Outcome::Committed) {
            self.holdings.note_commit(&attempt.agent_name, &running.stage, &running.spec.inputs, &attempt.unit);
            running.rows += object.rows();
            running.finished.usages.push(usage);
            running.finished.objects.push((attempt.unit, object));
        }
    }

    fn retire(&mut self, stage: StageId, result: Result<(), String>) {
        for agent in self.agents.values_mut() {
            if agent.stages.remove(&stage) {
                _ = agent.orders.send(ToAgent::Forget(stage));
            }
        }
        if let Some(running) = self.stages.remove(&stage) {
            _ = running.waiter.send(result.map(|()| running.finished));
        }
    }
}
